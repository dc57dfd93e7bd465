"""The part of `wavestub gdbinit` that mends what gdb does under an IDE."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import gdb

if TYPE_CHECKING:
    from server import is_shadow


def revive_breakpoints(event: gdb.NewObjFileEvent) -> None:
    """Under DAP, gdb 16 and 18 disable a pending breakpoint with a condition as soon as they read
    a file that lacks its line, as the host program does a kernel's (tests/sessions/dap.rs)."""
    if "gdb.dap" in sys.modules and is_shadow(event.new_objfile.filename):
        for point in gdb.breakpoints():
            if point.pending and point.condition:
                point.enabled = True


gdb.events.new_objfile.connect(revive_breakpoints)


class ReverseGuard:
    """Has gdb itself refuse to run backwards in non-stop mode, since it resumes nothing any more
    once it has tried. The server must offer that before it can know the mode."""

    def __init__(self) -> None:
        self.is_forbidden = False
        gdb.events.new_objfile.connect(self.follow_mode)

    def follow_mode(self, _: gdb.NewObjFileEvent) -> None:
        is_non_stop = bool(gdb.parameter("non-stop"))
        if is_non_stop or self.is_forbidden:
            setting = "off" if is_non_stop else "auto"
            for packet in ("reverse-step", "reverse-continue"):
                gdb.execute(f"set remote {packet}-packet {setting}", to_string=True)
        self.is_forbidden = is_non_stop


ReverseGuard()
