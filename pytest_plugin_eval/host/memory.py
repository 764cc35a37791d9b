"""Keeps a process from holding on to the memory of traces that it has finished with."""

from __future__ import annotations

import ctypes
import sys

_M_MMAP_THRESHOLD = -3
_LARGE_BLOCK_BYTES = 1 << 20


def free_large_blocks_at_once() -> None:
    """Left alone, glibc keeps freed blocks of up to 32 MB for later, and each thread keeps its own."""
    if sys.platform != "linux":
        return
    libc = ctypes.CDLL(None)
    if hasattr(libc, "mallopt"):  # musl has none, and needs none
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK_BYTES)
