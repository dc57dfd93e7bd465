"""The part of `wavestub gdbinit` through which the others reach the server and its waves.

All parts run in gdb's `__main__`, so they import each other only for the type checker.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import gdb

# The numbers of the connections that lead to another server than wavestub.
other_servers: set[int] = set()


def ask_server(packet: str) -> str:
    """The reply to `qwavestub.PACKET`, or nothing if there is no wavestub to ask.

    gdb can send a packet from Python since version 12, but not while an all-stop target runs.
    """
    connection = getattr(gdb.selected_inferior(), "connection", None)
    if not hasattr(connection, "send_packet") or connection is None:
        return ""
    if connection.num in other_servers:
        return ""
    try:
        reply: bytes = connection.send_packet(f"qwavestub.{packet}")
    except gdb.error:
        return ""
    if not reply:
        other_servers.add(connection.num)
        return ""
    return reply.decode()


def is_shadow(name: str | None) -> bool:
    return "/wavestub/" in (name or "")


def wave_register(name: str) -> int:
    """Read a register that only waves have, or say why it cannot be read."""
    try:
        return int(gdb.newest_frame().read_register(name))
    except (gdb.error, ValueError):
        if "--without-expat" in gdb.execute("show configuration", to_string=True):
            raise gdb.GdbError(
                "This gdb has no XML support, so it cannot see GPU registers. "
                'In a wave, "set $r15 = N" picks a lane.'
            ) from None
        raise gdb.GdbError(
            'The selected thread is not a GPU wave. "info threads" lists them.'
        ) from None


@contextlib.contextmanager
def plain_gdb_errors() -> Iterator[None]:
    """Show gdb's errors as a built-in command would, without Python's decoration."""
    try:
        yield
    except gdb.error as error:
        raise gdb.GdbError(str(error)) from None


def select_lane(lane: int) -> None:
    gdb.execute(f"set variable $lane = {lane}")
