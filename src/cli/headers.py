"""The part of `wavestub gdbinit` that makes `step` pass over the vendors' own headers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import gdb

if TYPE_CHECKING:
    from server import is_shadow

# gdb matches these against the ends of paths. Libraries that call the user's code are not here.
VENDOR_HEADERS = """
    include/hip/* include/hip/*/* __clang_hip_* __clang_cuda_*
    include/crt/* sm_[0-9]*_*.hpp device_*_functions.hpp vector_functions.hpp
    cuda_fp[0-9]*.hpp cuda_bf16.hpp cooperative_groups.h cooperative_groups/details/*
"""


def skip_vendor_headers(event: gdb.NewObjFileEvent) -> None:
    """Wait for GPU code, so that other sessions stay as they are."""
    try:
        if not is_shadow(event.new_objfile.filename):
            return
    except UnicodeError:
        return
    gdb.events.new_objfile.disconnect(skip_vendor_headers)
    for pattern in VENDOR_HEADERS.split():
        gdb.execute(f"skip -gfile {pattern}", to_string=True)


gdb.events.new_objfile.connect(skip_vendor_headers)
