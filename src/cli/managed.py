"""The part of `wavestub gdbinit` that gives nvcc's managed variables their types in host code.

nvcc describes each as a pointer there, and gdb prefers the frame's own file to any shadow. The
server has a copy of the program that describes the variables themselves, for one process.
"""

from __future__ import annotations

import contextlib
import os
import tempfile

import gdb


class ManagedSymbols:
    def __init__(self) -> None:
        # The process that the server was last asked about.
        self.pid = 0
        # The program's own symbol file and the directory of its copy, while the copy is in use.
        self.swap: tuple[str, tempfile.TemporaryDirectory[str]] | None = None
        gdb.events.stop.connect(self.at_stop)
        gdb.events.before_prompt.connect(lambda *_: self.load())
        gdb.events.exited.connect(self.restore)

    def at_stop(self, event: gdb.StopEvent) -> None:
        # A command here would start those of the breakpoint too early.
        if not isinstance(event, gdb.BreakpointEvent):
            self.load()

    def load(self) -> None:
        inferior = gdb.selected_inferior()
        pid, own = inferior.pid, inferior.progspace.filename
        if not pid or pid == self.pid or not own or self.swap or len(gdb.inferiors()) > 1:
            return
        self.pid = pid
        if not any("/wavestub/" in (file.filename or "") for file in gdb.objfiles()):
            return
        # The server has no such file for a program that needs none.
        with contextlib.suppress(gdb.error):
            if "__nv_managed_data__" in gdb.execute("maint info sections", to_string=True):
                directory = tempfile.TemporaryDirectory(prefix="wavestub-")
                copy = os.path.join(directory.name, os.path.basename(own))
                self.run("remote get", f"/wavestub/{pid}/symbols", copy)
                self.swap = own, directory
                self.run("symbol-file", copy)

    def restore(self, event: gdb.ExitedEvent) -> None:
        if event.inferior != gdb.selected_inferior():
            return
        swap, self.swap, self.pid = self.swap, None, 0
        if swap:
            with contextlib.suppress(gdb.error), swap[1]:
                self.run("symbol-file", swap[0])

    @staticmethod
    def run(command: str, *files: str) -> None:
        quoted = ("".join(c if c.isalnum() else "\\" + c for c in file) for file in files)
        gdb.execute(" ".join([command, *quoted]), to_string=True)


ManagedSymbols()
