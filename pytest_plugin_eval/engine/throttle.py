"""Holds new runs back while the API's rate limit pushes back, and lets more start again afterwards."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from pytest_plugin_eval.engine.start_queue import StartQueue

QUIET_SECONDS = 5  # without a 429, before more runs may start
EASED_SECONDS = 80  # a shorter quiet may only mean that every run is asleep between two attempts
_POLL_SECONDS = 0.25
_HOLDING_BACK = (
    "the API is limiting the rate of requests (429): new runs are held back while it does, "
    "and waiting does not count toward time limits"
)
_WIDE_AGAIN = (
    "the rate limit has eased: all workers are starting runs again, and will slow down if it returns"
)


class Width:
    """The policy: how many workers may have a run under way. It neither waits nor locks.

    There is no limit until the first 429. Each 429 sets the limit to one less than the runs under way.
    Each quiet period raises it by half, until it is as wide as the workers ever asked for.
    Workers get their turns in the order in which they asked.
    """

    def __init__(self, clock: Callable[[], float], announce: Callable[[str], None]) -> None:
        self._clock = clock
        self._announce = announce
        self._said: set[str] = set()
        self._running: set[str] = set()
        self._queue: list[str] = []
        self._most_wanted = 0
        self._changed_at = 0.0
        self._refused_at: float | None = None
        self.limit: int | None = None

    def try_to_start(self, worker: str) -> bool:
        """Whether the worker may start a run now. If not, it keeps its place in the queue."""
        if worker in self._running:
            return True
        if worker not in self._queue:
            self._queue.append(worker)
        self._most_wanted = max(self._most_wanted, len(self._running) + len(self._queue))
        self._widen()
        if self.limit is not None and len(self._running) + self._queue.index(worker) >= self.limit:
            return False
        self._queue.remove(worker)
        self._running.add(worker)
        return True

    def leave(self, worker: str) -> None:
        """The worker's run has ended, or it no longer wants to start one."""
        self._running.discard(worker)
        if worker in self._queue:
            self._queue.remove(worker)

    def see_refusal(self) -> None:
        """A request of a run or of the judge got a 429."""
        narrower = max(1, len(self._running) - 1)
        if self.limit is None or narrower < self.limit:
            self.limit = narrower
        self._changed_at = self._refused_at = self._clock()
        self._say_once(_HOLDING_BACK)

    def withdraw(self, worker: str) -> bool:
        """Take the worker's turn away if too many runs are under way. The last one always stays."""
        if self.limit is None or len(self._running) <= self.limit:
            return False
        self.leave(worker)
        return True

    def refused_within(self, seconds: float) -> bool:
        return self._refused_at is not None and self._clock() - self._refused_at < seconds

    def _widen(self) -> None:
        while self.limit is not None and self._clock() - self._changed_at >= QUIET_SECONDS:
            self._changed_at += QUIET_SECONDS
            self.limit += max(1, self.limit // 2)
            if self.limit >= self._most_wanted:
                self.limit = None
        has_eased = self._refused_at is not None and self._clock() - self._refused_at >= EASED_SECONDS
        if has_eased and self.limit is None and self._most_wanted > 1:
            self._say_once(_WIDE_AGAIN)

    def _say_once(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            self._announce(line)


class Throttle:
    """Makes workers wait as `Width` decides. It lives in the controller, and is thread-safe."""

    def __init__(self, announce: Callable[[str], None]) -> None:
        self._width = Width(time.monotonic, announce)
        self._changed = threading.Condition()
        self._gone: set[str] = set()
        self.starts = StartQueue()  # entered after a worker's turn has come

    def wait_for_turn(self, worker: str, check: Callable[[], None]) -> None:
        """Return when the worker may start a run. `check` raises if no run may start any more."""
        try:
            check()
            while not self._take_turn_or_wait(worker):
                check()
            check()
        except BaseException:
            self.leave(worker)
            raise

    def leave(self, worker: str) -> None:
        self.starts.leave(worker)
        with self._changed:
            self._width.leave(worker)
            self._changed.notify_all()

    def worker_gone(self, worker: str) -> None:
        with self._changed:
            self._gone.add(worker)
            self.leave(worker)

    def see_refusal(self, withdrawable: str | None = None) -> bool:
        """Count a 429. True if the `withdrawable` worker is to stop its run and wait for another turn."""
        with self._changed:
            self._width.see_refusal()
            return withdrawable is not None and self._width.withdraw(withdrawable)

    def refused_within(self, seconds: float) -> bool:
        """Whether any request has got a 429 this lately."""
        return self._width.refused_within(seconds)

    def _take_turn_or_wait(self, worker: str) -> bool:
        with self._changed:
            if worker in self._gone or self._width.try_to_start(worker):
                return True
            self._changed.wait(_POLL_SECONDS)
            return False
