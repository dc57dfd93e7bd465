"""Shows half, bfloat16 and 8-bit floats as numbers where the host's debug information types them.

In a wave the shadow does that: `src/shadow/dwarf/float_names.rs` has the same names.
"""

from __future__ import annotations

import math
import re
from typing import NamedTuple

import gdb


class FloatFormat(NamedTuple):
    exponent_bits: int
    fraction_bits: int
    bias: int
    # Which codes are not finite: "ieee", "highest", "negative zero" or "none".
    specials: str
    sign_bits: int = 1
    padding_bits: int = 0

    @property
    def bits(self) -> int:
        return self.sign_bits + self.exponent_bits + self.fraction_bits + self.padding_bits

    def decode(self, stored: int) -> float:
        """The number in the low bits of `stored`."""
        one, limit = 1 << self.fraction_bits, 1 << (self.exponent_bits + self.fraction_bits)
        high, magnitude = divmod(stored >> self.padding_bits, limit)
        sign = -1.0 if high & self.sign_bits else 1.0
        exponent, fraction = divmod(magnitude, one)
        if self.specials == "ieee" and magnitude >= limit - one:
            return math.nan if fraction else sign * math.inf
        if self.specials == "highest" and magnitude == limit - 1:
            return math.nan
        if self.specials == "negative zero" and sign < 0 and magnitude == 0:
            return math.nan
        if exponent == 0 and self.fraction_bits:
            return sign * math.ldexp(fraction, 1 - self.bias - self.fraction_bits)
        return sign * math.ldexp(one + fraction, exponent - self.bias - self.fraction_bits)


def narrow_float_names(runtime: str, library: str, cutlass: str) -> str:
    """A pattern for the names of one encoding, given as each family of libraries spells it."""
    return rf"__\w+_fp(6|[84](x(?P<count>[24]))?)_{runtime}|[Ff]loat8_{library}|float_{cutlass}_t"


FLOAT_NAMES = [
    (re.compile(pattern), FloatFormat(*fields))
    for pattern, fields in [
        (
            (
                r"__half(?P<count>2)?|rocblas_half|MLFloat16|(c10|torch|cutlass|Eigen|sycl|phi"
                r"|paddle|mshadow|half_float|tensorflow)::(Half|half|half_t|float16|float16_t)"
            ),
            (5, 10, 15, "ieee", 1, 0),
        ),
        (r"__bf16|BFloat16|bfloat16(_t)?|\w*_bfloat16(?P<count>2)?", (8, 7, 127, "ieee", 1, 0)),
        (r"tfloat32_t", (8, 10, 127, "ieee", 1, 13)),
        (narrow_float_names("e4m3", "e4m3fn", "e4m3"), (4, 3, 7, "highest", 1, 0)),
        (narrow_float_names("e5m2", "e5m2", "e5m2"), (5, 2, 15, "ieee", 1, 0)),
        (narrow_float_names("e8m0", "e8m0fnu", "ue8m0"), (8, 0, 127, "highest", 0, 0)),
        (narrow_float_names("e4m3_fnuz", "e4m3fnuz", "e4m3fnuz"), (4, 3, 8, "negative zero", 1, 0)),
        (
            narrow_float_names("e5m2_fnuz", "e5m2fnuz", "e5m2fnuz"),
            (5, 2, 16, "negative zero", 1, 0),
        ),
        (r"float_ue4m3_t", (4, 3, 7, "highest", 0, 0)),
        (narrow_float_names("e3m2", "e3m2", "e3m2"), (3, 2, 3, "none", 1, 0)),
        (narrow_float_names("e2m3", "e2m3", "e2m3"), (2, 3, 1, "none", 1, 0)),
        (narrow_float_names("e2m1", "e2m1", "e2m1"), (2, 1, 1, "none", 1, 0)),
        (r"Float4_e2m1fn_x(?P<count>2)", (2, 1, 1, "none", 1, 0)),
    ]
]


def small_float_kind(stated: gdb.Type) -> tuple[FloatFormat, int] | None:
    """The format and the count of the numbers in a type, if it holds small floats."""
    plain = stated.strip_typedefs()
    is_float = plain.code in (gdb.TYPE_CODE_FLT, gdb.TYPE_CODE_DECFLOAT)
    if not (is_float or plain.code == gdb.TYPE_CODE_STRUCT) or not 0 < plain.sizeof <= 4:
        return None
    name = plain.name
    # A structure without a name goes by that of its typedef.
    while not plain.name and stated.code == gdb.TYPE_CODE_TYPEDEF:
        name, stated = stated.name, stated.target()
    wrapper = re.fullmatch(r"[\w:]*floating_point_wrapper<(.*)>", name or "")
    scopes = re.sub("(_raw)?( as numbers)?$", "", wrapper[1] if wrapper else name or "").split("::")
    for pattern, form in FLOAT_NAMES:
        match = pattern.fullmatch(scopes[-1]) or pattern.fullmatch(f"{scopes[0]}::{scopes[-1]}")
        count = int(match.groupdict().get("count") or 1) if match else 0
        if plain.sizeof == math.ceil(count * form.bits / 8):
            return form, count
    return None


class SmallFloatPrinter:
    def __init__(self, bits: gdb.Value, form: FloatFormat, count: int) -> None:
        width = bits.type.sizeof * 8 // count
        self._bits = bits
        self._numbers = [form.decode(int(bits) >> index * width) for index in range(count)]

    def only_number(self) -> float | None:
        return self._numbers[0] if len(self._numbers) == 1 else None

    def to_string(self) -> gdb.Value | str:
        # From version 13, gdb tells of a format such as that of `print/x`.
        if hasattr(gdb, "print_options") and "format" in gdb.print_options():
            return self._bits
        if len(self._numbers) == 1:
            return f"{self._numbers[0]:.9g}"
        members = (f"{name} = {number:.9g}" for name, number in zip("xyzw", self._numbers))
        return "{" + ", ".join(members) + "}"


def find_small_float_printer(value: gdb.Value) -> SmallFloatPrinter | None:
    """A printer for a value that holds small floats, unless gdb knows its type itself."""
    kind = small_float_kind(value.type)
    if kind is None:
        return None
    plain = value.type.strip_typedefs()
    try:
        word = gdb.lookup_type(
            {1: "unsigned char", 2: "unsigned short"}.get(plain.sizeof, "unsigned int")
        )
        if plain.code == gdb.TYPE_CODE_STRUCT:
            return SmallFloatPrinter(value.cast(word), *kind)
        # Such a gdb has no bfloat16.
        if value.address is not None and int(re.findall(r"\d+", gdb.VERSION)[0]) < 11:
            return SmallFloatPrinter(value.address.cast(word.pointer()).dereference(), *kind)
    except gdb.error:
        # gdb says itself why the value cannot be read.
        pass
    return None


class AsFloatFunction(gdb.Function):
    """Return the number in a half, a bfloat16 or an 8-bit float, whatever class wraps it.
    Usage: $as_float(VALUE)
    A cast would take the bytes of such a class for those of a float."""

    def __init__(self) -> None:
        super().__init__("as_float")

    def invoke(self, *values: gdb.Value) -> gdb.Value:
        if len(values) != 1:
            raise gdb.GdbError("Usage: $as_float(VALUE)")
        value, single = values[0], gdb.lookup_type("float")
        if value.type.strip_typedefs().code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
            value = value.referenced_value()
        printer = find_small_float_printer(value)
        number = printer.only_number() if printer else None
        if number is not None:
            return gdb.Value(number).cast(single)
        if value.type.strip_typedefs().code != gdb.TYPE_CODE_FLT:
            raise gdb.GdbError(f"A value of type {value.type} is not one readable number.")
        return value.cast(single)


# The type stubs do not know that `to_string` may return a value.
gdb.pretty_printers.append(find_small_float_printer)  # type: ignore[arg-type]
AsFloatFunction()
