"""The part of `wavestub gdbinit` that knows the usual views of arrays, and short vectors.

It prints them tidily, and has their accessors, of which a compiler often leaves no copy to call.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator
from typing import Callable, NamedTuple

import gdb
import gdb.xmethod

RECORDS = (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION)
DYNAMIC_EXTENT = (1 << 64) - 1
MAX_RANK = 8
# What reading a view raises if that is not built as expected.
MISREADINGS = (StopIteration, IndexError, TypeError, gdb.error)
EXTENTS = r"^([\w:]+::)?extents<"


class View(NamedTuple):
    data: gdb.Value
    extents: list[int]
    # In elements.
    strides: list[int]

    def element(self, *indices: int) -> gdb.Value:
        """With fewer indices than dimensions, an array in which the others can be given."""
        if len(indices) > len(self.extents):
            raise gdb.GdbError(f"This has only {len(self.extents)} dimensions.")
        for index, extent in zip(indices, self.extents):
            if not 0 <= index < extent:
                raise gdb.GdbError(f"Index {index} is outside an extent of {extent}.")
        start = self.data + sum(index * step for index, step in zip(indices, self.strides))
        rest, of_type = self.strides[len(indices) :], self.data.type.target()
        if rest and (rest[-1] != 1 or any(not b or a % b for a, b in zip(rest, rest[1:]))):
            raise gdb.GdbError("These strides need all indices at once: use .operator()(I, J).")
        lengths = [a // b for a, b in zip(rest, rest[1:])]
        for length in reversed(self.extents[len(indices) :][:1] + lengths):
            of_type = of_type.array(length - 1)
        return start.cast(of_type.pointer()).dereference()


def plain_type(value: gdb.Value | gdb.Type) -> gdb.Type:
    stated = value if isinstance(value, gdb.Type) else value.type
    return stated.strip_typedefs().unqualified()


def parts_of(value: gdb.Value, apart_from: str = "") -> Iterator[tuple[str, gdb.Value]]:
    """Every member and element within a value, with its name. A whole comes before its parts.

    The parts whose types' names match `apart_from` are left out.
    """
    of_type = plain_type(value)
    parts: list[tuple[str, gdb.Value]] = []
    if of_type.code in RECORDS:
        fields = [it for it in of_type.fields() if getattr(it, "bitpos", None) is not None]
        parts = [(field.name or "", value[field]) for field in fields]
    elif of_type.code == gdb.TYPE_CODE_ARRAY and of_type.range()[1] < MAX_RANK:
        parts = [("", value[index]) for index in range(of_type.range()[1] + 1)]
    for name, part in parts:
        if not (apart_from and re.search(apart_from, type_name(part))):
            yield name, part
            yield from parts_of(part, apart_from)


def type_name(value: gdb.Value | gdb.Type) -> str:
    return plain_type(value).name or ""


def template_arguments(name: str) -> list[str]:
    """The arguments of the last template in a name, with theirs left out."""
    while re.search("<[^<>]*<", name):
        name = re.sub(r"(<[^<>]*)<[^<>]*>", r"\1", name)
    return [it.strip() for it in re.findall("<([^<>]*)>", name)[-1].split(",")]


def part_named(value: gdb.Value, *names: str) -> gdb.Value:
    return next(part for name, part in parts_of(value) if name in names)


def part_of_type(value: gdb.Value, pattern: str) -> gdb.Value:
    found = (it for _, it in parts_of(value) if re.search(pattern, type_name(it)))
    return next(found)


def first_pointer(value: gdb.Value) -> gdb.Value:
    parts = itertools.chain([value], (part for _, part in parts_of(value)))
    return next(it.cast(plain_type(it)) for it in parts if plain_type(it).code == gdb.TYPE_CODE_PTR)


def counts_in(value: gdb.Value, apart_from: str = "") -> list[gdb.Value]:
    """The integers in a value. One byte is only what an empty class takes."""
    types = ((part, plain_type(part)) for _, part in parts_of(value, apart_from))
    return [part for part, it in types if it.code == gdb.TYPE_CODE_INT and it.sizeof > 1]


def template_numbers(name: str, template: str) -> list[int]:
    """The numbers among the arguments of a template that a type's name has."""
    match = re.search(rf"\b{template}<([^<>]*)>", name)
    if match is None:
        raise StopIteration
    return [int(digits) for digits in re.findall(r"\b(\d+)[UuLl]*\b", match[1])]


def with_dynamic(static: list[int], dynamic: list[gdb.Value], mark: int) -> list[int]:
    if static.count(mark) != len(dynamic):
        raise StopIteration
    values = iter(dynamic)
    return [int(next(values)) if extent == mark else extent for extent in static]


def dense_strides(extents: list[int], is_left: bool, padded: int | None = None) -> list[int]:
    """The strides if the first index or else the last changes fastest, in rows of some length."""
    lengths = list(extents if is_left else reversed(extents))
    if padded is not None:
        lengths[:1] = [padded]
    strides = [math.prod(lengths[:axis]) for axis in range(len(extents))]
    return strides if is_left else strides[::-1]


def mapped_view(data: gdb.Value, holder: gdb.Value, layout: str) -> View:
    """A view whose mapping is as `mdspan`'s, and within `holder`."""
    # nvcc names a template's argument by its typedef, so only the member is sure to show these.
    own = next((it for _, it in parts_of(holder) if re.search(EXTENTS, type_name(it))), None)
    static = template_numbers(layout if own is None else type_name(own), "extents")
    dynamic, others = [] if own is None else counts_in(own), counts_in(holder, EXTENTS)
    extents, numbers = with_dynamic(static, dynamic, DYNAMIC_EXTENT), [int(it) for it in others]
    kind = re.search(r"\blayout_(left|right|stride)(_padded)?\b", layout)
    if kind and kind[1] == "stride" and len(numbers) == len(extents):
        return View(data, extents, numbers)
    if kind and kind[1] != "stride" and len(numbers) == (bool(kind[2]) and len(extents) > 1):
        return View(data, extents, dense_strides(extents, kind[1] == "left", *numbers))
    raise StopIteration


def mdspan_view(value: gdb.Value) -> View:
    name = type_name(value)
    if "default_accessor<" not in name:
        raise StopIteration
    return mapped_view(first_pointer(value), value, name)


def kokkos_view(value: gdb.Value) -> View:
    mapping = part_named(value, "m_map")
    if not any(name == "m_impl_offset" for name, _ in parts_of(mapping)):
        # From version 4.7 on, a view is built like an `mdspan`.
        base = type_name(part_of_type(value, r"\bBasicView<"))
        return mapped_view(first_pointer(part_named(value, "m_ptr")), mapping, base)
    offset, data = part_named(mapping, "m_impl_offset"), part_named(mapping, "m_impl_handle")
    dimensions = part_named(offset, "m_dim")
    static = template_numbers(type_name(dimensions), "ViewDimension")
    extents = with_dynamic(static, counts_in(dimensions), 0)
    others = [int(it) for it in counts_in(offset)[static.count(0) :]]
    layout = kokkos_layout(value, offset) if len(extents) > 1 or others else "Left"
    if layout == "Stride":
        return View(first_pointer(data), extents, others[: len(extents)])
    strides = dense_strides(extents, layout == "Left", *others[: layout == "Left"])
    # With rows last, the stride that is kept is the first index's.
    if layout == "Right" and others:
        strides[0] = others[0]
    return View(first_pointer(data), extents, strides)


def kokkos_layout(view: gdb.Value, offset: gdb.Value) -> str:
    """nvcc gives a typedef's name for the layout of the offset."""
    arguments = template_arguments(type_name(view))[1:]
    named = re.search(r"\bLayout(Left|Right|Stride)\b", " ".join([type_name(offset), *arguments]))
    if named:
        return named[1]
    if any("ViewStride<" in type_name(part) for _, part in parts_of(offset)):
        return "Stride"
    # This is the default in CUDA's memory.
    if "array_layout" in type_name(offset) and all(
        re.fullmatch(r"(Kokkos::)?(MemoryTraits|Cuda|CudaSpace|CudaUVMSpace)", it)
        for it in arguments
    ):
        return "Left"
    raise StopIteration


def accessor_view(value: gdb.Value) -> View:
    rank = int(re.findall(r"\b(\d+)[UuLl]*\b", " ".join(template_arguments(type_name(value))))[0])
    sizes, strides = part_named(value, "sizes_"), part_named(value, "strides_")
    extents, steps = ([int(it[axis]) for axis in range(rank)] for it in (sizes, strides))
    return View(first_pointer(part_named(value, "data_")), extents, steps)


def thrust_view(value: gdb.Value) -> View:
    # The storage has a size of its own, which is the capacity.
    size = [part for name, part in parts_of(value) if name == "m_size"][-1]
    return View(first_pointer(part_named(value, "m_begin")), [int(size)], [1])


def span_view(value: gdb.Value) -> View:
    static = [int(re.findall(r"(\d+)[UuLl]*\s*>$", type_name(value))[0])]
    return View(first_pointer(value), with_dynamic(static, counts_in(value), DYNAMIC_EXTENT), [1])


# nvcc leaves out the namespace of a class that has no method in the code.
VIEWS: list[tuple[re.Pattern[str], Callable[[gdb.Value], View]]] = [
    (re.compile(r"(Kokkos::)?View<"), kokkos_view),
    (re.compile(r"([\w:]+::)?mdspan<"), mdspan_view),
    (re.compile(r"(cuda::std::[\w:]*)span<"), span_view),
    (re.compile(r"([\w:]+::)?(GenericPacked)?TensorAccessor<"), accessor_view),
    (re.compile(r"(thrust::[\w:]*)?(device|host|universal)_vector<"), thrust_view),
]
# What each kind has, unlike a class of the program's own with the same name.
MARKS = {kokkos_view: "m_map", accessor_view: "strides_", thrust_view: "m_storage"}


def has_member(of_type: gdb.Type, name: str) -> bool:
    fields = plain_type(of_type).fields()
    bases = (it.type for it in fields if it.is_base_class and it.type is not None)
    return any(it.name == name for it in fields) or any(has_member(it, name) for it in bases)


def view_reader(stated: gdb.Type) -> Callable[[gdb.Value], View] | None:
    of_type = plain_type(stated)
    if of_type.code != gdb.TYPE_CODE_STRUCT:
        return None
    read = next((read for pattern, read in VIEWS if pattern.match(of_type.name or "")), None)
    return read if read not in MARKS or has_member(of_type, MARKS[read]) else None


def view_in(value: gdb.Value) -> View | None:
    """`None` unless the value is a view whose layout is understood, and can be read."""
    read = view_reader(value.type)
    try:
        return read(value) if read else None
    except MISREADINGS:
        return None


def has_known_layout(of_type: gdb.Type) -> bool:
    read = view_reader(of_type)
    try:
        return read is not None and bool(read(gdb.Value(bytes(of_type.sizeof), of_type)))
    except gdb.MemoryError:
        # Its sizes are behind a pointer.
        return True
    except MISREADINGS:
        return False


class ViewPrinter:
    def __init__(self, view: View) -> None:
        self._view = view

    def to_string(self) -> str:
        shape = "".join(f"[{extent}]" for extent in self._view.extents)
        return (
            f"{self._view.data.type.target().strip_typedefs()}{shape} at {int(self._view.data):#x}"
        )

    def children(self) -> Iterator[tuple[str, gdb.Value]]:
        extents = self._view.extents
        for count in range(math.prod(extents) if self._view.data else 0):
            indices = [count // math.prod(extents[n + 1 :]) % it for n, it in enumerate(extents)]
            yield f"[{','.join(map(str, indices))}]", self._view.element(*indices)

    def display_hint(self) -> str | None:
        return "array" if len(self._view.extents) < 2 else None


def vector_components(stated: gdb.Type) -> tuple[gdb.Type, int] | None:
    """The type and the count of the numbers in a `float4` or its kin."""
    of_type = plain_type(stated)
    name = (of_type.name or "") if of_type.code == gdb.TYPE_CODE_STRUCT else ""
    match = re.fullmatch(r"HIP_vector_type<.*, ([1-4])[Uu]?>", name)
    if match:
        return of_type.template_argument(0), int(match[1])
    match = re.fullmatch(r"(?:u?(?:char|short|int|long|longlong)|float|double)([1-4])", name)
    fields = of_type.fields() if match else []
    first = fields[0].type if fields and fields[0].name == "x" else None
    return (first, int(match[1])) if match and first is not None else None


class VectorPrinter:
    def __init__(self, value: gdb.Value, count: int) -> None:
        self._value, self._count = value, count

    def children(self) -> Iterator[tuple[str, gdb.Value]]:
        return ((name, self._value[name]) for name in "xyzw"[: self._count])


def find_view_printer(value: gdb.Value) -> ViewPrinter | VectorPrinter | None:
    if type_name(value).startswith("HIP_vector_type<"):
        components = vector_components(value.type) if plain_type(value).sizeof else None
        return VectorPrinter(value, components[1]) if components else None
    view = view_in(value)
    return ViewPrinter(view) if view else None


def at_axis(numbers: list[int], axis: int, beyond: int) -> int:
    return numbers[axis] if -len(numbers) <= axis < len(numbers) else beyond


def whole_element(view: View, *indices: int) -> gdb.Value:
    if len(indices) != len(view.extents):
        raise gdb.GdbError(f"This takes {len(view.extents)} indices.")
    return view.element(*indices)


# By its name, how many integers a method may take, and what it does.
METHODS: dict[str, tuple[range, Callable[..., gdb.Value | int]]] = {
    "operator()": (range(MAX_RANK + 1), whole_element),
    "operator[]": (range(1, 2), View.element),
    "data": (range(1), lambda view: view.data),
    "rank": (range(1), lambda view: len(view.extents)),
    "extent": (range(1, 2), lambda view, axis: at_axis(view.extents, axis, 1)),
    "extent_int": (range(1, 2), lambda view, axis: at_axis(view.extents, axis, 1)),
    "stride": (range(1, 2), lambda view, axis: at_axis(view.strides, axis, 0)),
    "size": (
        range(2),
        lambda view, *axis: at_axis(view.extents, axis[0], 1) if axis else math.prod(view.extents),
    ),
}


class ViewMethod(gdb.xmethod.XMethodWorker):
    def __init__(self, name: str, index_type: str, count: int) -> None:
        self.name, self.index_type, self.count = name, index_type, count

    def get_arg_types(self) -> list[gdb.Type]:
        return [gdb.lookup_type(self.index_type)] * self.count

    def get_result_type(self, *arguments: gdb.Value) -> gdb.Type:
        # gdb gives zeros for the object where it wants only the type.
        view = view_in(arguments[0].dereference())
        if view is None or self.name not in ("operator()", "operator[]", "data"):
            return gdb.lookup_type("long")
        return view.data.type if self.name == "data" else view.data.type.target()

    def __call__(self, *arguments: gdb.Value) -> gdb.Value:
        view = view_in(arguments[0].dereference())
        if view is None:
            raise gdb.GdbError("This view cannot be read, or has a layout that is not known.")
        return gdb.Value(METHODS[self.name][1](view, *map(int, arguments[1:])))


class ViewMethods(gdb.xmethod.XMethodMatcher):
    def match(self, class_type: gdb.Type, method_name: str) -> list[ViewMethod]:
        # With a layout that is not known here, the program's own method may do.
        if method_name not in METHODS or not has_known_layout(class_type):
            return []
        # gdb would prefer a method of the class that fits better, even if it has no code.
        index_types = ("int", "unsigned int", "long", "unsigned long")
        counts = METHODS[method_name][0]
        return [ViewMethod(method_name, it, count) for it in index_types for count in counts]


gdb.pretty_printers.append(find_view_printer)  # type: ignore[arg-type]
gdb.xmethod.register_xmethod_matcher(None, ViewMethods("wavestub"), replace=True)
