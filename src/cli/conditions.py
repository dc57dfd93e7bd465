"""The part of `wavestub gdbinit` that lets the server test conditions and count ignored hits.

gdb sends no condition that it cannot compile, such as one on floats. Python has the locations of
breakpoints since gdb 13.
"""

from __future__ import annotations

import collections
import contextlib
import re
from typing import TYPE_CHECKING

import gdb

if TYPE_CHECKING:
    from server import ask_server, is_shadow

# gdb's hit count cannot be set, so gdb itself ignores so many hits in each command.
HITS_COUNTED = 2048


class Conditions:
    def __init__(self) -> None:
        self.is_running = self.is_in_call = False
        # What was last described, and what the server of which connection was told of that.
        self.described: object = None
        self.sent: tuple[object, str] = (None, "")
        self.has_ignore_count = False
        # By breakpoint: its hit count when the command began, and the hits that gdb has not seen.
        self.hits_before: dict[int, int] = {}
        self.unseen: dict[int, int] = collections.Counter()
        gdb.events.cont.connect(self.begin)
        gdb.events.inferior_call.connect(self.note_call)
        gdb.events.breakpoint_created.connect(self.note_change)
        gdb.events.breakpoint_modified.connect(self.note_change)
        gdb.events.stop.connect(self.end)
        gdb.events.exited.connect(self.end)

    def note_call(self, event: object) -> None:
        """The user's call may launch kernels. One in a condition is part of a command."""
        if isinstance(event, gdb.InferiorCallPreEvent) and not self.is_running:
            self.begin(event)
            self.is_in_call = True
        elif self.is_in_call:
            self.end(event)

    def begin(self, _event: object) -> None:
        self.is_running = False
        self.take_ignored()
        self.note_hit_counts()
        self.described = None
        self.describe(is_beginning=True)
        self.is_running = True

    def note_change(self, _point: gdb.Breakpoint) -> None:
        if self.is_running:
            self.is_running = False
            try:
                self.take_ignored()
                self.describe(is_beginning=False)
            finally:
                self.is_running = True

    def end(self, _event: object) -> None:
        self.is_running = self.is_in_call = False
        self.take_ignored()
        for point in gdb.breakpoints():
            if not point.hit_count:
                self.unseen.pop(point.number, None)
            elif self.unseen[point.number] and self.has_been_hit(point, HITS_COUNTED):
                unseen = self.unseen[point.number]
                gdb.write(
                    f"Breakpoint {point.number} has been hit {point.hit_count + unseen} times. "
                    f"gdb's own count lacks the {unseen} that the server has ignored.\n"
                )
        self.note_hit_counts()

    def note_hit_counts(self) -> None:
        self.hits_before = {point.number: point.hit_count for point in gdb.breakpoints()}

    def has_been_hit(self, point: gdb.Breakpoint, times: int) -> bool:
        return point.hit_count - self.hits_before.get(point.number, 0) >= times

    def take_ignored(self) -> None:
        if not self.has_ignore_count:
            return
        points = {point.number: point for point in gdb.breakpoints()}
        for item in ask_server("ignored").split(";")[1:]:
            number, count = (int(field, 16) for field in item.split(","))
            if count and number in points:
                points[number].ignore_count = max(points[number].ignore_count - count, 0)
                self.unseen[number] += count

    def describe(self, is_beginning: bool) -> None:
        """Tell the server of the breakpoints in kernels, if that has changed."""
        described = [
            (point.number, self.ignore_count(point), self.condition(point), addresses)
            for point in gdb.breakpoints()
            if point.enabled and (addresses := self.addresses(point))
        ]
        if described == self.described:
            return
        if not any(count or text for _, count, text, _ in described) or not self.is_plain():
            text = ""
        else:
            known = self.known_addresses(is_beginning)
            text = "".join(
                f"{number:x},{count:x},{condition.encode().hex()}"
                + "".join(f",{address:x}" for address in addresses if address in known)
                + ";"
                for number, count, condition, addresses in described
            )
        connection = getattr(gdb.selected_inferior().connection, "num", None)
        before = self.sent[1] if self.sent[0] == connection else ""
        if text == before or ask_server(f"breakpoints:{text}") == "OK":
            self.described, self.sent = described, (connection, text)
            self.has_ignore_count = any(count for _, count, _, _ in described)
        elif before:
            gdb.write("The server will hear of this change when the program next stops.\n")

    @staticmethod
    def is_plain() -> bool:
        """Whether gdb reads text as C does, and nothing runs while breakpoints change."""
        return (
            not gdb.parameter("non-stop")
            and gdb.parameter("language") in ("auto", "local", "c", "c++")
            and gdb.parameter("input-radix") == 10
        )

    @staticmethod
    def addresses(point: gdb.Breakpoint) -> list[int]:
        """The addresses of a breakpoint in kernels."""
        found = []
        # The name of a host library need not be text.
        for location in point.locations:
            with contextlib.suppress(UnicodeError):
                if is_shadow(gdb.solib_name(location.address)):
                    found.append(location.address)
        return found

    @staticmethod
    def condition(point: gdb.Breakpoint) -> str:
        """gdb calls a `stop` method whatever the condition says."""
        return "" if hasattr(point, "stop") else point.condition or ""

    def ignore_count(self, point: gdb.Breakpoint) -> int:
        """The last ignored hit goes to gdb, so that its count is put right before the stop."""
        is_for_all = point.thread is None and not hasattr(point, "stop")
        is_for_all = is_for_all and getattr(point, "inferior", None) is None
        is_for_all = is_for_all and all(location.enabled for location in point.locations)
        is_due = is_for_all and self.has_been_hit(point, HITS_COUNTED)
        return max(point.ignore_count - 1, 0) if is_due else 0

    @staticmethod
    def known_addresses(is_beginning: bool) -> set[int]:
        """Where gdb has breakpoints, and none that Python cannot see, such as a dprintf."""
        listing = gdb.execute("maintenance info breakpoints", to_string=True) or ""
        # When a library has loaded, gdb may have yet to move a dprintf there.
        if "dprintf" in listing and not is_beginning:
            return set()
        rows = re.findall(r"^(-?\d+)\b.*? (0x[0-9a-f]{16})\b", listing, re.MULTILINE)
        known = {str(point.number) for point in gdb.breakpoints()}
        shared = {address for number, address in rows if number not in known}
        return {int(address, 16) for _, address in rows if address not in shared}


gdb.execute("macro define isnan(x) ((x) != (x))")
gdb.execute("macro define isinf(x) ((x) == 1.0 / 0 || (x) == -1.0 / 0)")
if hasattr(gdb, "BreakpointLocation"):
    Conditions()
