"""Keeps the garbage collector away from large imports, and from long stretches that only build things."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator

_OBJECTS_BETWEEN_SCANS = 100_000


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


@contextlib.contextmanager
def seldom_collecting_garbage() -> Iterator[None]:
    """For making many objects that last, such as the items of thousands of cases."""
    young, *older = gc.get_threshold()
    if young:  # 0 turns the collector off
        gc.set_threshold(_OBJECTS_BETWEEN_SCANS, *older)
    try:
        yield
    finally:
        if gc.get_threshold()[0] == _OBJECTS_BETWEEN_SCANS:  # else the user's code has set its own
            gc.set_threshold(young)
