"""Carries an xdist worker's calls to the controller over an execnet channel.

A call travels as its number, a method of `LocalController` and the arguments. Its reply is the number, a
value and an exception. Both are pickled, since the two ends already run each other's code.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import pickle
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from pytest_plugin_eval.engine.archive import StoredRun
from pytest_plugin_eval.engine.budget import Expense, ModelCall
from pytest_plugin_eval.engine.controller import CaseOutcome, SetOutcome, SuiteOutcome
from pytest_plugin_eval.engine.local_controller import LocalController
from pytest_plugin_eval.engine.messages import Message
from pytest_plugin_eval.engine.redacting import redacted
from pytest_plugin_eval.engine.replay_trials import Kept, Question, ToReplay
from pytest_plugin_eval.grading.judge.transport import Answer
from pytest_plugin_eval.grading.judge.voting import JudgeRequest
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.plugin.resurvey import Remembered
from pytest_plugin_eval.store.reuse import Wanted
from pytest_plugin_eval.threads import in_background

if TYPE_CHECKING:
    from execnet import Channel

P = ParamSpec("P")
T = TypeVar("T")
_CANCEL = b"cancel"  # the only thing that the controller sends unasked


class WorkerConnection:
    """The controller's end of a channel. It answers one worker's calls until the channel closes."""

    def __init__(self, channel: Channel, controller: LocalController) -> None:
        self._channel = channel
        self._controller = controller
        channel.setcallback(self._receive, endmarker=None)

    def cancel(self) -> None:
        """Tell the worker to stop its agent."""
        self._send(_CANCEL)

    def _receive(self, data: bytes | None) -> None:
        # This is execnet's receiver thread, which must never wait.
        if data is None:
            in_background(self._controller.disconnect)
        else:
            in_background(functools.partial(self._answer, data))

    def _answer(self, data: bytes) -> None:
        number, method, args, kwargs = pickle.loads(data)
        try:
            reply = pickle.dumps((number, method(self._controller, *args, **kwargs), None))
        except Exception as error:
            reply = pickle.dumps((number, None, error))
        self._send(reply)

    def _send(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # the worker has gone
            self._channel.send(data)


class RemoteController:
    """A worker's end of a channel, and its `Controller`, which documents the methods.

    Each call blocks its own thread until the reply comes. Once the channel closes, the worker's agent is
    cancelled, and every waiting or later call raises `NotMeasuredError`.
    """

    def __init__(self, channel: Channel, on_cancel: Callable[[], None]) -> None:
        self._channel = channel
        self._on_cancel = on_cancel
        self._numbers = itertools.count()
        self._waiting: dict[int, Future[Any]] = {}
        self._lock = threading.Lock()
        self._is_closed = False
        channel.setcallback(self._receive, endmarker=None)

    def send(self, message: Message) -> None:
        self._call(LocalController.receive, redacted(message))

    def should_open(self) -> bool:
        return self._call(LocalController.should_open)

    def surveys(self) -> Mapping[Path, Remembered]:
        return self._call(LocalController.surveys)

    def claim(self, slot: Slot) -> bool:
        return self._call(LocalController.claim, slot)

    def spare_slot(self, case: str | None, *, of_any_case: bool) -> Slot | None:
        return self._call(LocalController.spare_slot, case, of_any_case=of_any_case)

    def outcome(self, case: str) -> CaseOutcome:
        return self._call(LocalController.outcome, case)

    def set_outcome(self, gate: str) -> SetOutcome:
        return self._call(LocalController.set_outcome, gate)

    def suite_outcome(self) -> SuiteOutcome:
        return self._call(LocalController.suite_outcome)

    def allow(self, expense: Expense) -> None:
        self._call(LocalController.allow, expense)

    def wait_for_turn(self, expense: Expense) -> None:
        self._call(LocalController.wait_for_turn, expense)

    def report_refusal(self, *, may_withdraw: bool) -> bool:
        return self._call(LocalController.report_refusal, may_withdraw=may_withdraw)

    def ask(self, call: ModelCall) -> Answer:
        return self._call(LocalController.ask, call)

    def example_vote(self, slot: Slot, request: JudgeRequest) -> str:
        return self._call(LocalController.example_vote, slot, request)

    def judge_model(self) -> str:
        return self._call(LocalController.judge_model)

    def first_request(self, key: str) -> dict[str, str] | None:
        return self._call(LocalController.first_request, key)

    def find_stored(self, slot: Slot, wanted: Wanted) -> StoredRun | None:
        return self._call(LocalController.find_stored, slot, wanted)

    def next_replay(self, question: Question) -> ToReplay | Kept | None:
        return self._call(LocalController.next_replay, question)

    def likely_redone(self) -> list[Slot]:
        return self._call(LocalController.likely_redone)

    def read_stored(self, path: str, offset: int, size: int) -> bytes:
        return self._call(LocalController.read_stored, path, offset, size)

    def missing_contents(self, hashes: list[str]) -> list[str]:
        return self._call(LocalController.missing_contents, hashes)

    def _call(
        self, method: Callable[Concatenate[LocalController, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        reply: Future[T] = Future()
        with self._lock:
            if self._is_closed:
                raise _controller_gone()
            number = next(self._numbers)
            self._waiting[number] = reply
        try:
            self._channel.send(pickle.dumps((number, method, args, kwargs)))
        except OSError:
            raise _controller_gone() from None
        return reply.result()

    def _receive(self, data: bytes | None) -> None:
        if data is None:
            self._on_cancel()
            self._fail_waiting_calls()
        elif data == _CANCEL:
            self._on_cancel()
        else:
            number, value, error = pickle.loads(data)
            reply = self._waiting.pop(number)
            if error is None:
                reply.set_result(value)
            else:
                reply.set_exception(error)

    def _fail_waiting_calls(self) -> None:
        with self._lock:
            self._is_closed = True
            for reply in self._waiting.values():
                reply.set_exception(_controller_gone())
            self._waiting.clear()


def _controller_gone() -> NotMeasuredError:
    return NotMeasuredError(Ending.INTERRUPTED, "the controller has gone")
