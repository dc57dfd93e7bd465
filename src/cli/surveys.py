"""The part of `wavestub gdbinit` that asks about many work-items at once, or about a whole array.

The server does the work. gdb finds arrays for it, since only gdb knows the host's variables.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import re
import time
from typing import TYPE_CHECKING

import gdb

if TYPE_CHECKING:
    from floats import small_float_kind
    from views import View, dense_strides, plain_type, vector_components, view_in

    from server import ask_server, plain_gdb_errors, select_lane, wave_register

SECONDS_BETWEEN_REPORTS = 1.0
# A heat map's characters, with their colours among a terminal's 256.
COLOURS = dict(zip(".:-=+*#%@NI", (17, 19, 26, 31, 36, 71, 113, 149, 226, 196, 231)))


def frame_level() -> int:
    level, frame = 0, gdb.selected_frame().newer()
    while frame is not None:
        level, frame = level + 1, frame.newer()
    return level


def survey(command: str) -> str:
    """The answer to a monitor command, for which the server works in slices."""
    reply = ask_server(f"survey:{frame_level():x},{command.encode().hex()}")
    if not reply:
        return gdb.execute(f"monitor {command}", to_string=True) or ""
    reported = time.monotonic()
    try:
        while reply.startswith("P"):
            if time.monotonic() - reported >= SECONDS_BETWEEN_REPORTS:
                done, whole = (int(field, 16) for field in reply[1:].split(","))
                gdb.write(f"{100 * done // whole}% done; Ctrl-C stops it.\n")
                gdb.flush()
                reported = time.monotonic()
            reply = ask_server("survey")
    except KeyboardInterrupt:
        ask_server("survey:stop")
        raise
    text = bytes.fromhex(reply[1:]).decode()
    if not reply.startswith("D"):
        raise gdb.GdbError(f"{text[:1].upper()}{text[1:]}.")
    return text


def number_type(stated: gdb.Type) -> tuple[str, list[int]]:
    """The server's name for the numbers in a type, and their counts from the innermost outwards."""
    of_type = plain_type(stated)
    small, components = small_float_kind(stated), vector_components(stated)
    if small and small[0].bits == 16:
        return "_Float16" if small[0].exponent_bits == 5 else "__bf16", [small[1]] * (small[1] > 1)
    if of_type.code == gdb.TYPE_CODE_ARRAY:
        components = of_type.target(), of_type.range()[1] + 1
    if components:
        name, counts = number_type(components[0])
        return name, [*counts, of_type.sizeof // components[0].sizeof]
    if of_type.code == gdb.TYPE_CODE_FLT and of_type.sizeof <= 8:
        return {2: "_Float16", 4: "float", 8: "double"}[of_type.sizeof], []
    if of_type.code == gdb.TYPE_CODE_BOOL:
        return "bool", []
    if of_type.code in (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_CHAR) and of_type.sizeof <= 8:
        sign = "signed" if int(gdb.Value(-1).cast(of_type)) < 0 else "unsigned"
        return f"{sign} {({1: 'char', 2: 'short', 4: 'int', 8: 'long'})[of_type.sizeof]}", []
    raise gdb.GdbError(f"Elements of type {stated} are not numbers that the server knows.")


def by_address(first: gdb.Value, outer_counts: list[int]) -> str:
    name, counts = number_type(first.type)
    if first.address is None:
        raise gdb.GdbError("The array is not in memory.")
    start = int(first.address) % (1 << 64)
    return f"*({name} *) {start:#x}" + "".join(f"@{count}" for count in counts + outer_counts)


def view_by_address(view: View) -> str:
    def is_dense(is_left: bool) -> bool:
        pairs = zip(view.extents, view.strides, dense_strides(view.extents, is_left))
        return all(extent == 1 or stride == dense for extent, stride, dense in pairs)

    first = view.data.dereference()
    if is_dense(False) or not math.prod(view.extents):
        return by_address(first, view.extents[::-1] or [1])
    if is_dense(True) and not number_type(first.type)[1]:
        return "-column-major " + by_address(first, view.extents)
    raise gdb.GdbError("The view has gaps. Give a part that has none, as ELEMENT@COUNT.")


def for_server(expression: str) -> str:
    """An array by its address, and anything else as it is."""
    found: list[tuple[str, str]] = re.findall(r"(-column-major\s+)?(.*)", expression)
    option, expression = found[0]
    element, *counts = expression.split("@")
    try:
        value = gdb.parse_and_eval(element)
        if plain_type(value).code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
            value = value.referenced_value()
    except gdb.error:
        return option + expression
    view = None if counts else view_in(value)
    if view:
        return view_by_address(view)
    if counts or plain_type(value).code == gdb.TYPE_CODE_ARRAY:
        return option + by_address(value, [int(gdb.parse_and_eval(count)) for count in counts])
    return option + expression


class StatsCommand(gdb.Command):
    """Give the least, greatest and mean value of numbers and count their NaNs, with places.
    Usage: stats EXPRESSION
    A number is taken in each work-item of the launch that is on the GPU.
    An array, a view or ELEMENT@COUNT is taken whole."""

    def __init__(self) -> None:
        super().__init__("stats", gdb.COMMAND_DATA, gdb.COMPLETE_EXPRESSION)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        with plain_gdb_errors():
            gdb.write(survey(f"stats {for_server(argument)}"))


class HeatMapCommand(gdb.Command):
    """Draw an array, a view or ELEMENT@COLUMNS@ROWS, with N wherever there is a NaN.
    Usage: heatmap ARRAY"""

    def __init__(self) -> None:
        super().__init__("heatmap", gdb.COMMAND_DATA, gdb.COMPLETE_EXPRESSION)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        with plain_gdb_errors():
            text = survey(f"heatmap {for_server(argument)}")
        has_colours = os.isatty(1) and os.environ.get("TERM", "dumb") != "dumb"
        if from_tty and has_colours and gdb.parameter("style enabled"):
            text = re.sub(r"(?<=\|).*(?=\|)", lambda row: self.coloured(row[0]), text)
        gdb.write(text)

    @staticmethod
    def coloured(row: str) -> str:
        runs = ((COLOURS.get(it, 0), "".join(run)) for it, run in itertools.groupby(row))
        return "".join(f"\033[30;48;5;{colour}m{run}\033[m" for colour, run in runs)


class SaveArrayCommand(gdb.Command):
    """Write an array, a view or ELEMENT@COLUMNS@ROWS for NumPy, or its heat map as a picture.
    Usage: save array FILE.npy ARRAY
           save array FILE.png ARRAY
    The server writes the file, on its own machine."""

    def __init__(self) -> None:
        super().__init__("save array", gdb.COMMAND_DATA, gdb.COMPLETE_EXPRESSION)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        match = re.fullmatch(r"(.*?\.(?:npy|png)['\"]?)\s+(.*)", argument)
        if not match:
            raise gdb.GdbError("Usage: save array FILE.npy ARRAY, or save array FILE.png ARRAY")
        with plain_gdb_errors():
            gdb.write(survey(f"save {match[1]} {for_server(match[2])}"))


def format_lanes(lanes: list[int]) -> str:
    """Write [0, 1, 2, 5] as "lanes 0-2,5"."""
    spans = []
    for _, pairs in itertools.groupby(enumerate(lanes), lambda pair: pair[1] - pair[0]):
        run = [lane for _, lane in pairs]
        spans.append(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]))
    return ("lanes " if len(lanes) > 1 else "lane ") + ",".join(spans)


class LanesCommand(gdb.Command):
    """Print an expression in every active lane of the selected wave, or in more work-items.
    Usage: lanes[/FORMAT] [-wave|-block|-grid] EXPRESSION
    Lanes with equal values share a line. With a scope, numbers come as a table, and so they do
    at a terminal if most differ. The focus stays where it is."""

    def __init__(self) -> None:
        super().__init__("lanes", gdb.COMMAND_DATA, gdb.COMPLETE_EXPRESSION)

    def invoke(self, argument: str, from_tty: bool) -> None:
        parts = re.findall(r"(?:/(\S*))?\s*(-(?:wave|block|grid)\b)?\s*(.*)", argument)
        letter, scope, expression = parts[0]
        if not expression or len(letter) > 1:
            raise gdb.GdbError("Usage: lanes[/FORMAT] [-wave|-block|-grid] EXPRESSION")
        table = f"lanes{'/' if letter else ''}{letter} {scope or '-wave'} {expression}"
        with plain_gdb_errors():
            if scope:
                gdb.write(survey(table))
                return
            groups = self.evaluate_in_lanes(expression, letter)
            lines = [f"{format_lanes(lanes)}: {value}\n" for value, lanes in groups.items()]
            is_for_reader = letter or (from_tty and os.isatty(1))
            if is_for_reader and 2 * len(lines) > int(gdb.parse_and_eval("warpSize")):
                # It may be that only gdb can evaluate the expression.
                with contextlib.suppress(gdb.error, gdb.GdbError):
                    lines = [survey(table)]
        gdb.write("".join(lines) or "No lane is active.\n")

    @classmethod
    def evaluate_in_lanes(cls, expression: str, letter: str) -> dict[str, list[int]]:
        focus, active = wave_register("lane"), wave_register("exec")
        groups: dict[str, list[int]] = {}
        try:
            for lane in range(active.bit_length()):
                if active >> lane & 1:
                    select_lane(lane)
                    groups.setdefault(cls.evaluate(expression, letter), []).append(lane)
        finally:
            select_lane(focus)
        return groups

    @staticmethod
    def evaluate(expression: str, letter: str) -> str:
        try:
            value = gdb.parse_and_eval(expression)
            if letter:
                return value.format_string(deref_refs=True, format=letter)
            return value.format_string(deref_refs=True)
        except gdb.error as error:
            return f"<error: {error}>"


StatsCommand()
HeatMapCommand()
SaveArrayCommand()
LanesCommand()
