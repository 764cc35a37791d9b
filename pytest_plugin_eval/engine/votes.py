"""Gets a run's votes from the judge's model, and never pays for the same one twice."""

from __future__ import annotations

import functools
import threading
from dataclasses import replace

from pytest_plugin_eval.engine.archive import Archive
from pytest_plugin_eval.engine.budget import Budget, Expense, ModelCall
from pytest_plugin_eval.engine.controller import Controller
from pytest_plugin_eval.engine.messages import StoreGradingNotes
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.judge.transport import Answer
from pytest_plugin_eval.grading.judge.voting import JudgeRequest, has_reason, without_side_questions
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.redaction import redact
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.ending import is_same_model
from pytest_plugin_eval.model.fingerprint import hash_of
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.store.grading_notes import GradingNotes

_SHORTEST_DEADLINE_SECONDS = 10
LONGEST_DEADLINE_SECONDS = 120


def deadline_for(case: Case) -> float:
    """The seconds that a call to the judge's model gets: the case's own time limit, within bounds."""
    return min(LONGEST_DEADLINE_SECONDS, max(_SHORTEST_DEADLINE_SECONDS, case.timeout_seconds))


class Votes:
    """The judge's votes on one stored run. It is thread-safe, since a panel's votes go out together.

    It starts from the notes that earlier sessions left beside the run, and stores each new valid vote as
    it comes in. `notes` holds both.
    """

    def __init__(
        self, controller: Controller, slot: Slot, earlier: GradingNotes, deadline_seconds: float
    ) -> None:
        self._controller = controller
        self._slot = slot
        self._earlier_answers = earlier.answers
        self._deadline_seconds = deadline_seconds
        self._lock = threading.Lock()
        self._model = functools.cache(controller.judge_model)
        self._is_allowed = False
        self.notes = earlier
        self.voters: set[str] = set()  # the models of the stored answers that were used

    def recall(self, request: JudgeRequest) -> str:
        """The stored answer. Raises `UserError` if there is none."""
        stored = self._stored(request)
        if stored is None:
            raise UserError("this vote is not stored")
        return stored

    def ask(self, request: JudgeRequest) -> str:
        """The judge's answer: a stored one if there is one, else a new one."""
        stored = self._stored(request)
        if stored is not None:
            return stored
        with self._lock:
            # The ceiling is checked once for the run: when its first vote goes out, all of them do.
            if not self._is_allowed:
                self._controller.allow(Expense.VOTES)
                self._is_allowed = True
        answer = self._controller.ask(vote_call(self._slot, request, self._deadline_seconds))
        if request.is_answered_by(answer.text):
            self._store(vote_key(self._model(), request), answer)
        return answer.text

    def _store(self, key: str, answer: Answer) -> None:
        with self._lock:
            self.notes = replace(self.notes, answers={**self.notes.answers, key: answer.text})
            if not is_same_model(answer.model, self._model()):
                self.notes = replace(self.notes, voters={**self.notes.voters, key: answer.model})
            self._controller.send(StoreGradingNotes(self._slot, self.notes))

    def _stored(self, request: JudgeRequest) -> str | None:
        """A bare vote that was cast with no side questions serves too, since they do not change a verdict.

        One with a reason does not: it would read as that of a judge who passed over the questions.
        """
        if not self._earlier_answers:
            return None
        key = vote_key(self._model(), request)
        stored = self._earlier_answers.get(key, "")
        if not request.is_answered_by(stored):
            key = vote_key(self._model(), without_side_questions(request))
            stored = self._earlier_answers.get(key, "")
            if not request.is_answered_by(stored) or has_reason(stored, request.scale):
                return None
        self.voters.add(self.notes.voters.get(key, self._model()))
        return stored


def vote_on_example(archive: Archive, budget: Budget, slot: Slot, request: JudgeRequest) -> str:
    """The judge's answer on a grader's example. This runs in the controller, which has the stored ones."""
    # A run's fingerprint holds the endpoint for the votes beside it. These have no run.
    endpoint = environment.inherited().get("ANTHROPIC_BASE_URL")
    key = hash_of([endpoint, vote_key(budget.judge.model, request)])
    answer = archive.find_example_vote(key) or ""
    if not request.is_answered_by(answer):
        budget.allow(Expense.RUN)  # like a run, it does not start once the suite has stopped
        answer = budget.ask(vote_call(slot, request, LONGEST_DEADLINE_SECONDS)).text
    if request.is_answered_by(answer):
        archive.add_example_vote(key, redact(answer))  # a stored one too, so that older folders can go
    return answer


def vote_key(model: str, request: JudgeRequest) -> str:
    """The name under which this model's answer to the request is stored."""
    return hash_of([model, request.system, request.content, request.vote])


def vote_call(slot: Slot, request: JudgeRequest, deadline_seconds: float) -> ModelCall:
    """The call that asks for one vote."""
    return ModelCall(
        slot=slot,
        system=request.system,
        content=request.content,
        deadline_seconds=deadline_seconds,
        is_vote=True,
    )
