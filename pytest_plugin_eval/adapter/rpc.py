"""Lets an xdist worker call the controller's ledger over an execnet channel."""

from __future__ import annotations

import contextlib
import functools
import itertools
import pickle
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.threads import in_background

if TYPE_CHECKING:
    from execnet import Channel

    from pytest_plugin_eval.engine.ledger import Ledger

_CANCEL = b"cancel"


class Served:
    """The controller's end. The two ends already run each other's code, so calls travel pickled."""

    def __init__(self, channel: Channel, ledger: Ledger, worker: str) -> None:
        self._channel = channel
        self._ledger = ledger
        self._worker = worker
        channel.setcallback(self._receive, endmarker=None)

    def cancel(self) -> None:
        self._send(_CANCEL)

    def _receive(self, message: bytes | None) -> None:
        # This is execnet's receiver thread, which must never wait.
        in_background(lambda: self._answer(message) if message else self._ledger.worker_gone(self._worker))

    def _answer(self, message: bytes) -> None:
        number, names, arguments = pickle.loads(message)
        try:
            method: Any = functools.reduce(getattr, names, self._ledger)
            reply = pickle.dumps((number, method(*arguments), None))
        except Exception as error:
            reply = pickle.dumps((number, None, error))
        self._send(reply)

    def _send(self, message: bytes) -> None:
        with contextlib.suppress(OSError):  # the worker has gone
            self._channel.send(message)


class Remote:
    """A worker's end: `Remote(...).ledger.budget.charge(...)` runs in the controller."""

    def __init__(self, channel: Channel, on_cancel: Callable[[], None]) -> None:
        self._channel = channel
        self._on_cancel = on_cancel
        self._numbers = itertools.count()
        self._waiting: dict[int, Future[Any]] = {}
        self._lock = threading.Lock()
        self._closed = False
        self.ledger: Any = _Attribute(self._call, ())
        channel.setcallback(self._receive, endmarker=None)

    def _call(self, names: tuple[str, ...], arguments: tuple[object, ...]) -> Any:
        reply: Future[Any] = Future()
        with self._lock:
            if self._closed:
                raise _gone()
            self._waiting[number := next(self._numbers)] = reply
        try:
            self._channel.send(pickle.dumps((number, names, arguments)))
        except OSError:
            raise _gone() from None
        return reply.result()

    def _receive(self, message: bytes | None) -> None:
        if message is None or message == _CANCEL:
            self._on_cancel()
        if message is None:
            with self._lock:
                self._closed = True
                while self._waiting:
                    self._waiting.popitem()[1].set_exception(_gone())
        elif message != _CANCEL:
            number, value, error = pickle.loads(message)
            reply = self._waiting.pop(number)
            reply.set_exception(error) if error else reply.set_result(value)


class _Attribute:
    def __init__(
        self, call: Callable[[tuple[str, ...], tuple[object, ...]], Any], names: tuple[str, ...]
    ) -> None:
        self._call = call
        self._names = names

    def __getattr__(self, name: str) -> _Attribute:
        return _Attribute(self._call, (*self._names, name))

    def __call__(self, *arguments: object) -> Any:
        return self._call(self._names, arguments)


def _gone() -> NotMeasuredError:
    return NotMeasuredError(Ending.INTERRUPTED, "the controller has gone")
