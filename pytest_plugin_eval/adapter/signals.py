"""SIGINT, SIGTERM and SIGHUP all stop the session the same way, and keep what was paid for."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator

from pytest_plugin_eval.threads import in_background

_PATIENCE_SECONDS = 1.5


class Interruptions:
    """Handles the signals from `install` to `uninstall`.

    The first signal sets `exit_code`, calls the `listeners` and raises `KeyboardInterrupt`, at once or
    at the end of a `deferred` block. After `finish_undisturbed`, signals are ignored.
    """

    def __init__(self) -> None:
        self.exit_code: int | None = None
        self.listeners: list[Callable[[], None]] = []
        self._deferring = False
        self._is_storing: Callable[[], bool] = lambda: False
        self._finishing = False
        self._restore = contextlib.ExitStack()

    def install(self) -> None:
        if threading.current_thread() is not threading.main_thread():
            return
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # nohup
                self._restore.callback(signal.signal, number, signal.signal(number, self._handle))

    def uninstall(self) -> None:
        self._restore.close()

    def finish_undisturbed(self) -> None:
        """Ignore signals from now on. The result is being written, which is all that one would ask for."""
        self._finishing = True

    @contextlib.contextmanager
    def deferred(self, is_storing: Callable[[], bool] = lambda: False) -> Iterator[None]:
        """Inside, a signal kills the agent but gives us a moment, and time to store what there is."""
        self._deferring, self._is_storing = True, is_storing
        try:
            yield
        finally:
            self._deferring = False
            if self.exit_code:  # also in place of an error, which would let the session go on
                raise KeyboardInterrupt

    def _handle(self, number: int, frame: object) -> None:
        if self._finishing:
            return
        if self.exit_code is None:
            self.exit_code = 130 if number == signal.SIGINT else 143
            for listener in self.listeners:
                in_background(listener)  # not here: the interrupted code may hold a lock that it needs
            if self._deferring:
                in_background(self._insist)
                return
        raise KeyboardInterrupt

    def _insist(self) -> None:
        """Signal again if the deferred block has not ended soon and is storing nothing."""
        time.sleep(_PATIENCE_SECONDS)
        while self._deferring and self._is_storing():
            time.sleep(_PATIENCE_SECONDS)
        if self._deferring:
            os.kill(os.getpid(), signal.SIGINT)
