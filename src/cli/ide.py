"""The part of `wavestub gdbinit` that mends what gdb does under an IDE."""

from __future__ import annotations

import sys

import gdb


def revive_breakpoints(event: gdb.NewObjFileEvent) -> None:
    """Under DAP, gdb 16 and 18 disable a pending breakpoint with a condition as soon as they read
    a file that lacks its line, as the host program does a kernel's (tests/sessions/dap.rs)."""
    if "gdb.dap" in sys.modules and "/wavestub/" in (event.new_objfile.filename or ""):
        for point in gdb.breakpoints():
            if point.pending and point.condition:
                point.enabled = True


gdb.events.new_objfile.connect(revive_breakpoints)
