"""Collects the judge's votes until two agree."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.judge.evidence import Evidence
from pytest_plugin_eval.grading.judge.voting import (
    JudgeRequest,
    build_request,
    read_reason,
    read_vote,
    vote_word,
)
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.verdict import Verdict
from pytest_plugin_eval.threads import in_background

Ask = Callable[[JudgeRequest], str]
_ASKS_FOR_A_VOTE = 2


@dataclass(frozen=True, kw_only=True)
class VoteRecord:
    """What the judge was shown for one question, and all that it answered."""

    evidence: str
    cut: bool
    answers: list[str] = field(default_factory=list)  # invalid ones too

    @property
    def votes(self) -> list[bool]:
        return [vote for vote in map(read_vote, self.answers) if vote is not None]

    @property
    def majority(self) -> bool | None:
        """The vote that was given twice, or None until there is one."""
        for vote in (True, False):
            if self.votes.count(vote) >= 2:
                return vote
        return None


@dataclass(kw_only=True)
class Judge:
    """Decides the questions of one grader on one run, and keeps a record of each.

    `ask` gets one answer: from a model, a script, a hook or the stored votes.
    """

    grader: str
    ask: Ask
    records: list[VoteRecord] = field(default_factory=list)

    def decide(self, criteria: str, question: str, evidence: Sequence[Evidence]) -> Verdict:
        """Put a question to the vote. Raises `NotMeasuredError` if no two votes agree."""
        __tracebackhide__ = True
        request, cut = build_request(self.grader, criteria, question, evidence)
        record = VoteRecord(evidence=request.evidence, cut=cut)
        self.records.append(record)
        outages = self._collect(request, (0, 1), record)
        # A third vote can only help after one valid vote, and not if every call would fail.
        if record.majority is None and record.votes and not any(each.stops_suite for each in outages):
            outages += self._collect(request, (2,), record)
        if record.majority is None:
            raise _why_undecided(outages, record.answers)
        return Verdict.of(record.majority, _explain(record))

    def _collect(
        self, request: JudgeRequest, numbers: Sequence[int], record: VoteRecord
    ) -> list[NotMeasuredError]:
        """Ask for these votes at once. Adds the answers to the record, and returns the outages."""
        futures = []
        for number in numbers:
            futures.append(in_background(functools.partial(self._cast, replace(request, vote=number))))
        outcomes = [future.result() for future in futures]
        outages = []
        for answers, outage in outcomes:
            record.answers.extend(answers)
            if outage:
                outages.append(outage)
        return outages

    def _cast(self, request: JudgeRequest) -> tuple[list[str], NotMeasuredError | None]:
        """Ask for one vote, and again if the answer is not one."""
        answers: list[str] = []
        for _ in range(_ASKS_FOR_A_VOTE):
            try:
                answers.append(self.ask(request))
            except NotMeasuredError as outage:
                return answers, outage
            if read_vote(answers[-1]) is not None:
                break
        return answers, None


def _explain(record: VoteRecord) -> str:
    """List the votes. After a failure, add the first reason that was given."""
    explanation = "judge votes: " + " ".join(map(vote_word, record.votes))
    if not record.majority:
        for answer in record.answers:
            if read_vote(answer) is False and read_reason(answer):
                return f"{explanation}: {read_reason(answer)}"
    return explanation


def _why_undecided(outages: Sequence[NotMeasuredError], answers: Sequence[str]) -> NotMeasuredError:
    for outage in outages:
        if outage.stops_suite:
            return outage
    if outages:
        return outages[0]
    # A judge that answers in prose has trouble with this case. One that says nothing has an outage.
    for answer in answers:
        if answer.strip() and read_vote(answer) is None:
            message = f"the judge gave no clear PASS or FAIL; it said {answer[:120]!r}"
            return NotMeasuredError(Ending.BROKEN, message)
    return NotMeasuredError(Ending.JUDGE_ERROR, "the judge's model gave an empty answer")


_current: ContextVar[Judge] = ContextVar("judge")


@contextlib.contextmanager
def using_judge(judge: Judge) -> Iterator[None]:
    """Make this the judge that judged graders and helpers such as `assert_llm` ask."""
    token = _current.set(judge)
    try:
        yield
    finally:
        _current.reset(token)


def current_judge() -> Judge:
    judge = _current.get(None)
    if judge is None:
        raise UserError(
            "there is no judge here; call this in a grader, an eval_case or a test that uses plugin_eval"
        )
    return judge
