"""Keeps the garbage collector away from large imports."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def without_collecting_garbage() -> Iterator[None]:
    """Import with the garbage collector off, and keep it away from what was imported.

    Modules live until exit. Scanning them again and again is much of each worker's start and end.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
