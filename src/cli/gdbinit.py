"""The Python part of `wavestub gdbinit`, which prints it inside gdbinit.gdb.

It runs in gdb's `__main__`, under whichever Python 3 that gdb has.
"""

from __future__ import annotations

import contextlib
import itertools
import re
from typing import TYPE_CHECKING

import gdb

if TYPE_CHECKING:
    from surveys import survey

    from server import ask_server, plain_gdb_errors, select_lane, wave_register

# gdb 10 has no name for the second, a hardware breakpoint.
BREAKPOINTS = (gdb.BP_BREAKPOINT, gdb.BP_BREAKPOINT + 1)


def describe_lane() -> None:
    lane = wave_register("lane")
    remark = "" if wave_register("exec") >> lane & 1 else " (inactive)"
    gdb.write(f"[Lane {lane}{remark}]\n")


class LaneCommand(gdb.Command):
    """Show the lane in focus, or pick another of the same wave.
    Usage: lane [N]"""

    def __init__(self) -> None:
        super().__init__("lane", gdb.COMMAND_RUNNING, gdb.COMPLETE_EXPRESSION)

    def invoke(self, argument: str, from_tty: bool) -> None:
        wave_register("lane")
        with plain_gdb_errors():
            if argument:
                select_lane(int(gdb.parse_and_eval(argument)))
            describe_lane()
            if argument:
                gdb.execute("frame")


class FocusCommand(gdb.Command):
    """Select a work-item by its blockIdx and threadIdx, or the first in which a condition holds.
    Usage: focus X[,Y[,Z]] X[,Y[,Z]]
           focus if CONDITION
    With a window's name, this is still gdb's "tui focus"."""

    def __init__(self) -> None:
        super().__init__("focus", gdb.COMMAND_RUNNING)

    def invoke(self, argument: str, from_tty: bool) -> None:
        with plain_gdb_errors():
            function = None
            if re.match(r"if\b", argument):
                function = gdb.selected_frame().name()
                answer = survey(f"find {argument[2:]}")
                found = re.match(r"It first holds in block \((.*?)\) thread \((.*?)\)", answer)
                if not found:
                    gdb.write(answer)
                    return
                argument = " ".join(found.groups())
            elif argument[:1].isalpha():
                gdb.execute(f"tui focus {argument}")
                return
            words = argument.split()
            if len(words) != 2:
                raise gdb.GdbError("Usage: focus X,Y,Z X,Y,Z (the block, then the thread)")
            self.select(*map(self.coordinates, words))
            gdb.execute("thread")
            describe_lane()
            self.select_call(function)
            gdb.execute("frame")

    @staticmethod
    def select_call(function: str | None) -> None:
        """Select the innermost frame of a function, if there is one."""
        frame: gdb.Frame | None = gdb.newest_frame()
        while function and frame is not None and frame.name() != function:
            frame = frame.older()
        (frame or gdb.newest_frame()).select()

    @staticmethod
    def coordinates(word: str) -> list[int]:
        if not re.fullmatch(r"\d+(,\d+){0,2}", word):
            raise gdb.GdbError(f'"{word}" is not of the form X,Y,Z.')
        return [*map(int, word.split(",")), 0, 0][:3]

    @classmethod
    def select(cls, block: list[int], thread: list[int]) -> None:
        waves = cls.waves_of(",".join(map(str, block)))
        origin, frame = gdb.selected_thread(), gdb.selected_frame()
        try:
            next(iter(waves.values())).switch()
            for wave, lane in cls.places(thread):
                if wave in waves:
                    waves[wave].switch()
                    select_lane(lane)
                    if cls.vector("threadIdx") == thread:
                        return
            raise gdb.GdbError("That thread's wave has ended.")
        except (gdb.error, gdb.GdbError):
            if origin is not None:
                origin.switch()
                frame.select()
            raise

    @staticmethod
    def waves_of(block: str) -> dict[int, gdb.InferiorThread]:
        """A block's waves by number; those of the selected wave's kernel, if several have one."""
        try:
            gdb.execute(f"monitor show block {block}", to_string=True)
        except gdb.error:
            # Before version 16 the server's reason is in the output, and not in the error.
            gdb.execute(f"monitor show block {block}")
        kernels: dict[str, dict[int, gdb.InferiorThread]] = {}
        for thread in gdb.selected_inferior().threads():
            match = re.match(rf"(.*) block \({block}\) wave (\d+)", thread.name or "")
            if match:
                kernels.setdefault(match[1], {})[int(match[2])] = thread
        if not kernels:
            raise gdb.GdbError(f"No wave of block ({block}) is listed.")
        selected = gdb.selected_thread()
        name = selected.name if selected else None
        kernel = (name or "").rpartition(" block (")[0]
        return kernels.get(kernel) or next(iter(kernels.values()))

    @staticmethod
    def vector(name: str) -> list[int]:
        return [int(gdb.parse_and_eval(f"{name}.{axis}")) for axis in "xyz"]

    @classmethod
    def places(cls, thread: list[int]) -> list[tuple[int, int]]:
        """Each wave number and lane that a thread of the selected wave's block may have.
        An Intel GPU deals threads out along any axis first."""
        size, width = cls.vector("blockDim"), int(gdb.parse_and_eval("warpSize"))
        if any(index >= limit for index, limit in zip(thread, size)):
            raise gdb.GdbError("No such thread: blockDim is ({},{},{}).".format(*size))
        return [
            divmod(thread[a] + size[a] * (thread[b] + size[b] * thread[c]), width)
            for a, b, c in itertools.permutations(range(3))
        ]


def register_gpu_disassembler() -> None:
    """Have the server disassemble GPU code. gdb has the hook from version 13."""
    from gdb.disassembler import (
        DisassembleInfo,
        Disassembler,
        DisassemblerResult,
        register_disassembler,
    )

    class GpuDisassembler(Disassembler):
        def __init__(self) -> None:
            super().__init__("wavestub")
            self.previous: Disassembler | None = None

        def __call__(self, info: DisassembleInfo) -> DisassemblerResult | None:
            # gdb 13 gives a high address as a negative number.
            reply = self.instruction(info.address % (1 << 64))
            match = re.match(r"0x[0-9a-f]+ <\+(\d+)>:\t(.+)", reply)
            if match:
                return DisassemblerResult(int(match[1]), match[2])
            return self.previous(info) if self.previous else None

        @staticmethod
        def instruction(address: int) -> str:
            """What `monitor disassemble ADDRESS 1` prints, or nothing if that is no GPU code.

            This sends a packet of its own because gdb.execute() would start the commands of the
            breakpoint being reported, in the middle of `display/i`, which crashes gdb 13.
            """
            if gdb.solib_name(address) is None:
                return ""
            try:
                return bytes.fromhex(ask_server(f"disassemble:{address:x}")).decode()
            except ValueError:
                return ""

    disassembler = GpuDisassembler()
    # The type stubs ask for a class; gdb takes an instance.
    disassembler.previous = register_disassembler(disassembler)  # type: ignore[arg-type]


class ConditionKeeper:
    """Keeps a condition in C++ alive that was set while a frame of C was selected.

    Whenever a library loads, gdb parses each condition again, in the language of that frame, and
    disables with no word the locations at which that fails (`breakpoint_re_set`).
    """

    def __init__(self) -> None:
        self.hits: dict[int, int] = {}
        # Whether the program runs or is being read, and the user has left the language to gdb.
        self.is_armed = False
        gdb.events.cont.connect(self.arm)
        gdb.events.new_objfile.connect(self.arm)
        gdb.events.stop.connect(self.disarm)
        gdb.events.before_prompt.connect(self.disarm)
        gdb.events.breakpoint_modified.connect(self.notice)

    def arm(self, _event: object) -> None:
        self.is_armed = gdb.parameter("language") == "auto"

    def disarm(self, _event: object = None) -> None:
        self.is_armed = False

    def notice(self, point: gdb.Breakpoint) -> None:
        before, self.hits[point.number] = self.hits.get(point.number, 0), point.hit_count
        if not self.is_armed or before != point.hit_count:
            return
        if point.type not in BREAKPOINTS or not point.condition:
            return
        shown = gdb.execute("show language", to_string=True) or ""
        if not re.search(r'[" ](c|asm|minimal)"', shown):
            return
        self.is_armed = False
        with contextlib.suppress(gdb.error):
            # gdb has fixed the language for the moment. Under "auto" it takes each location's own.
            gdb.execute("set language auto", to_string=True)
            gdb.execute(f"condition {point.number} {point.condition}", to_string=True)
        self.is_armed = True


# At its first command from Python, gdb 13 keeps for good the stream that it is writing to. Were
# that in an event during `pipe`, the next command that prints would crash gdb.
gdb.execute("echo")
ConditionKeeper()
LaneCommand()
FocusCommand()
with contextlib.suppress(ImportError):
    register_gpu_disassembler()
