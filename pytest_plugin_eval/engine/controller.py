"""All that a worker can ask of the controller.

The controller holds the session's one ledger, budget and archive, so that workers need no shared disk or
lock. Without xdist a worker calls a `LocalController`. With it, a `RemoteController` carries each call there.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pytest_plugin_eval.engine.archive import StoredRun
from pytest_plugin_eval.engine.budget import Expense, ModelCall
from pytest_plugin_eval.engine.messages import Message
from pytest_plugin_eval.engine.replay_trials import Kept, Question, ToReplay
from pytest_plugin_eval.grading.judge.transport import Answer
from pytest_plugin_eval.grading.judge.voting import JudgeRequest
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.plugin.resurvey import Remembered
from pytest_plugin_eval.results.document import CaseResult, GateResult, Result
from pytest_plugin_eval.store.reuse import Wanted


@dataclass(frozen=True, kw_only=True)
class CaseOutcome:
    """How a case came out, with the text that its pytest item reports."""

    case: CaseResult
    scores: str
    explanation: str  # empty if the case passed
    cut_off: bool  # pytest was stopping before the case was complete, so it is not reported


@dataclass(frozen=True, kw_only=True)
class SetOutcome:
    """How a set came out, with what its gate's pytest item reports."""

    gate: GateResult
    rate: str
    explanation: str  # empty if the gate passed
    cut_off: bool  # as for a case


@dataclass(frozen=True, kw_only=True)
class SuiteOutcome:
    """The result once every case has ended, for the tests that use `eval_results`."""

    result: Result
    cut_off: bool  # as for a case


class Controller(Protocol):
    """The controller, as one worker sees it. Any thread may call it.

    For each run a worker calls `claim`. It then takes a run from `find_stored`, or calls `wait_for_turn`
    and makes and stores a new one. It grades the run, with `ask` for the judge's votes, and sends
    `FinishRun`. A call raises `NotMeasuredError` when the run cannot go on, or when the controller has gone.
    """

    def send(self, message: Message) -> None:
        """Tell the controller something, with secrets taken out. Returns once it has been dealt with."""

    def should_open(self) -> bool:
        """True for one worker, which then sends `OpenSession`. The others wait here until it has."""

    def surveys(self) -> Mapping[Path, Remembered]:
        """The surveys that came with `OpenSession`."""

    def claim(self, slot: Slot) -> bool:
        """Whether this worker is to make the run. Each run is given out once."""

    def spare_slot(self, case: str | None, *, of_any_case: bool) -> Slot | None:
        """An unclaimed run for a worker that would otherwise wait for `case` or, with None, leave."""

    def outcome(self, case: str) -> CaseOutcome:
        """Wait for the runs of the case that others are making, and score it."""

    def set_outcome(self, gate: str) -> SetOutcome:
        """Wait for the runs of a set that others are making, and hold it against its rate."""

    def suite_outcome(self) -> SuiteOutcome:
        """Wait for all the cases' runs that others are making, and build the result so far."""

    def allow(self, expense: Expense) -> None:
        """Raise `NotMeasuredError` unless the money may be spent."""

    def wait_for_turn(self, expense: Expense) -> None:
        """Like `allow`, for a run, but it also waits while the rate limit holds new runs back."""

    def report_refusal(self, *, may_withdraw: bool) -> bool:
        """Tell of a 429. True if the worker is to stop its run and call `wait_for_turn` again."""

    def ask(self, call: ModelCall) -> Answer:
        """Ask the judge's model, and charge the call to its run."""

    def example_vote(self, slot: Slot, request: JudgeRequest) -> str:
        """The judge's answer on a grader's example: a stored one, or else a new one, which is then stored."""

    def judge_model(self) -> str:
        """The full name of the judge's model."""

    def first_request(self, key: str) -> dict[str, str] | None:
        """The inputs that a worker has observed. With None, observe them and send `ShareFirstRequest`."""

    def find_stored(self, slot: Slot, wanted: Wanted) -> StoredRun | None:
        """An earlier run that can fill the slot, brought into this session's folder."""

    def next_replay(self, question: Question) -> ToReplay | Kept | None:
        """Under `unchanged`: a run to replay first, the run that stands, or None if a new one is needed."""

    def likely_redone(self) -> list[Slot]:
        """Under `unchanged`: the slots of cases that have used an edited file."""

    def read_stored(self, path: str, offset: int, size: int) -> bytes:
        """A piece of a file, whose path starts at this session's folder."""

    def missing_contents(self, hashes: list[str]) -> list[str]:
        """The contents that this session's folder does not hold yet."""
