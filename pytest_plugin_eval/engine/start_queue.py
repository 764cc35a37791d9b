"""Lets only a few Claude Codes start up at once, since that is the part of a run that needs a processor.

Dozens that start together would each take many seconds, which would count toward their time limits and
durations. In a queue the first runs wait for the model while the later ones start.

Replays wait for no model, so they keep a core busy from start to end. They have a second line, which
gives way to the first, since a session lasts as long as its paid runs.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from pytest_plugin_eval.host.cores import usable_cores

_STARTS_A_CORE = 2  # a start has pauses, in which another can use the core
_PATIENCE_SECONDS = 3  # a start that takes longer is probably waiting for something else
_REPLAY_PATIENCE_SECONDS = 0.5  # short, so that replays of slow commands still overlap


class StartQueue:
    """It lives in the controller, and is thread-safe."""

    def __init__(
        self,
        places: int | None = None,
        patience_seconds: float = _PATIENCE_SECONDS,
        replay_patience_seconds: float = _REPLAY_PATIENCE_SECONDS,
    ) -> None:
        self._places = places or _STARTS_A_CORE * usable_cores()
        self._patience_seconds = patience_seconds
        self._replay_patience_seconds = replay_patience_seconds
        # The front of each line, so that a free place does not wake every worker.
        self._first_line = threading.Lock()
        self._second_line = threading.Lock()
        self._changed = threading.Condition()
        # When each worker that has a place loses it.
        self._starting: dict[str, float] = {}
        self._replaying: dict[str, float] = {}

    def enter(self, worker: str) -> None:
        """Return when the worker may start Claude Code. It never waits for the second line."""
        self.leave(worker)
        with self._first_line, self._changed:
            self._wait_until(lambda: len(self._starting) < self._places)
            self._starting[worker] = time.monotonic() + self._patience_seconds

    def enter_second_line(self, worker: str) -> None:
        """Return when a core is free for the worker's replay."""
        self.leave(worker)
        cores = self._places / _STARTS_A_CORE
        with self._second_line, self._changed:
            self._wait_until(lambda: len(self._starting) + len(self._replaying) < cores)
            self._replaying[worker] = time.monotonic() + self._replay_patience_seconds

    def leave(self, worker: str) -> None:
        """The worker's Claude Code is up or will not be, or its replay has ended."""
        with self._changed:
            self._starting.pop(worker, None)
            self._replaying.pop(worker, None)
            self._changed.notify_all()

    def _wait_until(self, has_room: Callable[[], bool]) -> None:
        while not has_room():
            deadlines = self._starting | self._replaying
            worker = min(deadlines, key=deadlines.__getitem__)
            seconds_left = deadlines[worker] - time.monotonic()
            if seconds_left > 0:
                self._changed.wait(seconds_left)
            else:
                self.leave(worker)
