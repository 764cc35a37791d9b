"""Standard input that stays open while a command runs, and the clock that such a command runs against."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator


class LiveInput:
    """What a command is yet to read, and how much of its time limit it has used.

    Its owner calls `send` at any time, and `finish` after the last. Neither blocks. `Supervisor.run` calls
    `connect`, then `flush` whenever it may write, and `disconnect` once the command has ended.
    All of this happens on one thread.
    """

    def __init__(self) -> None:
        self._unsent = bytearray()
        self._is_finished = False
        self._clock_started = time.monotonic()
        self.pipe: int | None = None  # the end that we write to, while it is open
        self.paused_seconds = 0.0

    @property
    def is_open(self) -> bool:
        """Whether the command is running, and more may be sent to it."""
        return self.pipe is not None and not self._is_finished

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    @property
    def used_seconds(self) -> float:
        return time.monotonic() - self._clock_started

    def send(self, data: bytes) -> None:
        self._unsent += data

    def finish(self) -> None:
        """End the input, once all that was sent has been written."""
        self._is_finished = True

    def restart_clock(self) -> None:
        """Give the command its whole time limit again."""
        self._clock_started = time.monotonic()

    @contextlib.contextmanager
    def clock_paused(self) -> Iterator[None]:
        """Keep the time that the command spends waiting for us out of its limit."""
        started = time.monotonic()
        try:
            yield
        finally:
            seconds = time.monotonic() - started
            self._clock_started += seconds
            self.paused_seconds += seconds

    def connect(self) -> int:
        """Make the pipe. The caller must close the end that is returned."""
        reading, self.pipe = os.pipe()
        os.set_blocking(self.pipe, False)
        return reading

    def flush(self) -> None:
        """Write as much as the pipe takes now."""
        if self.pipe is None:
            return
        try:
            while self._unsent:
                del self._unsent[: os.write(self.pipe, self._unsent)]
        except BlockingIOError:
            return
        except BrokenPipeError:  # the command's own end tells why
            self._is_finished = True
        if self._is_finished:
            self.disconnect()

    def disconnect(self) -> None:
        if self.pipe is not None:
            os.close(self.pipe)
            self.pipe = None
