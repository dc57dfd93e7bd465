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


def forbid_reverse_in_non_stop(event: gdb.NewObjFileEvent) -> None:
    """Have gdb itself refuse, since it resumes nothing any more once it has tried.

    The server offers to run backwards before it can know the mode.
    """
    if is_shadow(event.new_objfile.filename):
        setting = "off" if gdb.parameter("non-stop") else "auto"
        for packet in ("reverse-step", "reverse-continue"):
            gdb.execute(f"set remote {packet}-packet {setting}", to_string=True)


gdb.events.new_objfile.connect(forbid_reverse_in_non_stop)
