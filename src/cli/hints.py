"""The part of `wavestub gdbinit` that tells the server what the user is doing.

Without it the server must guess that from gdb's packets (`src/client/intent`). gdb can send a
packet from Python since version 12.
"""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

import gdb

if TYPE_CHECKING:
    from server import ask_server, is_shadow

# The ids of waves' threads are above this.
LAST_HOST_THREAD = 10_000_000
WATCHPOINTS = (gdb.BP_HARDWARE_WATCHPOINT, gdb.BP_READ_WATCHPOINT, gdb.BP_ACCESS_WATCHPOINT)


class Hints:
    def __init__(self) -> None:
        # The numbers of the connections that lead to a wavestub with a GPU.
        self.servers: set[int] = set()
        gdb.events.new_objfile.connect(self.greet)
        gdb.events.stop.connect(self.note_stop)
        gdb.events.breakpoint_created.connect(self.note_watchpoint)

    def greet(self, event: gdb.NewObjFileEvent) -> None:
        connection = gdb.selected_inferior().connection
        try:
            is_ours = is_shadow(event.new_objfile.filename)
        except UnicodeError:
            # The names of shadows are ASCII.
            return
        if is_ours and connection is not None and connection.num not in self.servers:
            self.servers.add(connection.num)
            self.send("loaded")

    def note_stop(self, event: gdb.StopEvent) -> None:
        thread = event.inferior_thread or gdb.selected_thread()
        if thread is not None and thread.ptid[1] > LAST_HOST_THREAD:
            points = self.here(event)
            filters = sum(it.ignore_count > 0 or hasattr(it, "stop") for it in points)
            conditions = sum(it.condition is not None for it in points)
            census = f"{len(points):x},{filters:x},{conditions:x}"
            self.send(f"shown:p{thread.ptid[0]:x}.{thread.ptid[1]:x},{census}")

    def note_watchpoint(self, point: gdb.Breakpoint) -> None:
        if point.type in WATCHPOINTS:
            self.send("watch")

    @staticmethod
    def here(event: gdb.StopEvent) -> list[gdb.Breakpoint]:
        """The breakpoints at the PC. gdb hides a dprintf, and before version 13 all locations."""
        points = list(event.breakpoints) if isinstance(event, gdb.BreakpointEvent) else []
        with contextlib.suppress(gdb.error, AttributeError):
            pc = gdb.newest_frame().pc()
            points += [
                it
                for it in gdb.breakpoints()
                if it.enabled
                and it not in points
                and any(place.enabled and place.address == pc for place in it.locations)
            ]
        return [it for it in points if it.is_valid() and it.type not in WATCHPOINTS]

    def send(self, hint: str) -> None:
        connection = gdb.selected_inferior().connection
        if connection is not None and connection.num in self.servers:
            ask_server(f"hint:{hint}")


if hasattr(gdb, "RemoteTargetConnection"):
    Hints()
