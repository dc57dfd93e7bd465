"""The part of `wavestub gdbinit` that mends what gdb does under an IDE.

gdb takes it that all threads see one memory, so when an IDE expands a variable it reads the parts
through whichever thread is selected. But each lane has its own memory at a private address, and
each block at a shared one. A pretty-printer is the only hook that runs at that moment.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator

import gdb

# The upper 16 bits of the addresses that exist only between gdb and the server.
WINDOWS = 0x7FF5
AGGREGATES = (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION, gdb.TYPE_CODE_ARRAY)
OPAQUE = (gdb.TYPE_CODE_VOID, gdb.TYPE_CODE_FUNC)


def depends_on_thread(value: gdb.Value) -> bool:
    """Whether a value has parts, and the selected thread is a wave with its own memory there."""
    kind = value.type.strip_typedefs()
    if kind.code == gdb.TYPE_CODE_PTR and kind.target().strip_typedefs().code not in OPAQUE:
        place: gdb.Value | None = value
    elif kind.code in AGGREGATES:
        place = value.address
    else:
        return False
    try:
        frame = gdb.newest_frame()
        bases = [int(frame.read_register(name)) for name in ("private", "shared")]
        if place is None:
            return True
        address = int(place)
    except (gdb.error, ValueError):
        return False
    return address >> 48 == WINDOWS or any(0 <= address - base < 1 << 32 for base in bases)


def parts(value: gdb.Value) -> Iterator[tuple[str, gdb.Value]]:
    if value.type.strip_typedefs().code == gdb.TYPE_CODE_PTR:
        value = value.dereference()
        if value.type.strip_typedefs().code not in AGGREGATES:
            yield "*", value
            return
    kind = value.type.strip_typedefs()
    if kind.code == gdb.TYPE_CODE_ARRAY:
        first, last = kind.range()
        yield from ((f"[{index}]", value[index]) for index in range(first, last + 1))
    else:
        members = (field for field in kind.fields() if hasattr(field, "bitpos"))
        yield from ((field.name or "<anonymous>", value[field]) for field in members)


class BoundPrinter:
    """Shows the parts of a value as the thread that was selected at first sees them."""

    # What the user had selected, until gdb has finished its present command.
    origin: tuple[gdb.InferiorThread, gdb.Frame] | None = None

    def __init__(self, value: gdb.Value) -> None:
        self.value, self.thread = value, gdb.selected_thread()

    def to_string(self) -> str | None:
        is_pointer = self.value.type.strip_typedefs().code == gdb.TYPE_CODE_PTR
        return hex(int(self.value)) if is_pointer else None

    def children(self) -> Iterator[tuple[str, gdb.Value | str]]:
        for index, (name, part) in enumerate(parts(self.value)):
            # gdb takes the first part early, and looks into it later without asking.
            if index == 0 and self.enter() and depends_on_thread(part):
                yield "[thread]", gdb.Value(self.thread.num)
            if not self.enter():
                return
            try:
                part.fetch_lazy()
                yield name, part
            except gdb.error as error:
                yield name, f"<error: {error}>"

    def enter(self) -> bool:
        """Select the value's thread for the rest of the command, if it is still there."""
        selected = gdb.selected_thread()
        if self.thread is not selected and self.thread.is_valid():
            if BoundPrinter.origin is None:
                BoundPrinter.origin = selected, gdb.selected_frame()
                gdb.post_event(BoundPrinter.leave)
            self.thread.switch()
        return self.thread.is_valid()

    @classmethod
    def leave(cls) -> None:
        origin, cls.origin = cls.origin, None
        if origin and origin[0].is_valid() and origin[0].is_stopped():
            origin[0].switch()
            if origin[1].is_valid():
                origin[1].select()


class BindVariables(gdb.Parameter):
    """Read the parts of a wave's variable through its own thread, whichever is selected.
    An IDE needs this to expand structs, arrays and pointers of several lanes or waves."""

    set_doc = "Set whether variables are bound to their threads."
    show_doc = "Show whether variables are bound to their threads."

    def __init__(self) -> None:
        super().__init__("bind-variables", gdb.COMMAND_DATA, gdb.PARAM_BOOLEAN)
        # The type stubs know no printer whose text is None.
        gdb.pretty_printers.append(self.printer)  # type: ignore[arg-type]

    def printer(self, value: gdb.Value) -> BoundPrinter | None:
        return BoundPrinter(value) if self.value and depends_on_thread(value) else None


def revive_breakpoints(event: gdb.NewObjFileEvent) -> None:
    """Under DAP, gdb 16 and 18 disable a pending breakpoint with a condition as soon as they read
    a file that lacks its line, as the host program does a kernel's (tests/sessions/dap.rs)."""
    if "gdb.dap" in sys.modules and "/wavestub/" in (event.new_objfile.filename or ""):
        for point in gdb.breakpoints():
            if point.pending and point.condition:
                point.enabled = True


BindVariables()
gdb.events.new_objfile.connect(revive_breakpoints)
