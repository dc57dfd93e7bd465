"""The part of `wavestub gdbinit` through which the others send packets of our own.

All parts run in gdb's `__main__`, so they import each other only for the type checker.
"""

from __future__ import annotations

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
