"""Lets only a few Claude Codes start up at once, since that is the part of a run that needs a processor.

Dozens that start together would each take many seconds, which would count toward their time limits and
durations. In a queue the first runs wait for the model while the later ones start.
"""

from __future__ import annotations

import threading
import time

from pytest_plugin_eval.host.cores import usable_cores

_STARTS_A_CORE = 2  # a start has pauses, in which another can use the core
_PATIENCE_SECONDS = 3  # a start that takes longer is probably waiting for something else


class StartQueue:
    """It lives in the controller, and is thread-safe."""

    def __init__(self, places: int | None = None, patience_seconds: float = _PATIENCE_SECONDS) -> None:
        self._places = places or _STARTS_A_CORE * usable_cores()
        self._patience_seconds = patience_seconds
        self._front = threading.Lock()  # so that a free place wakes one worker, and not all
        self._changed = threading.Condition()
        self._deadlines: dict[str, float] = {}  # of the workers that are starting

    def enter(self, worker: str) -> None:
        """Return when the worker may start Claude Code."""
        self.leave(worker)
        with self._front, self._changed:
            while len(self._deadlines) >= self._places:
                oldest, deadline = next(iter(self._deadlines.items()))
                if time.monotonic() >= deadline:
                    del self._deadlines[oldest]
                else:
                    self._changed.wait(deadline - time.monotonic())
            self._deadlines[worker] = time.monotonic() + self._patience_seconds

    def leave(self, worker: str) -> None:
        """The worker's Claude Code is up, or will not be."""
        with self._changed:
            self._deadlines.pop(worker, None)
            self._changed.notify()
