"""Collects the judge's votes or ratings until their median is known."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.demands import Deed, current_demands
from pytest_plugin_eval.grading.judge.evidence import Evidence
from pytest_plugin_eval.grading.judge.ratings import median_of_panel, read_rating, reason_for_rating
from pytest_plugin_eval.grading.judge.side_questions import is_split, side_answer
from pytest_plugin_eval.grading.judge.voting import (
    JudgeRequest,
    build_request,
    has_reason,
    read_reason,
    read_vote,
    says_unseen,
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
    scale: int | None = None  # set when the question asked for a rating
    side_labels: tuple[str, ...] = ()  # of the questions about the run's set-up that came with it
    by_real_model: bool = False  # and not by a script, a hook or a stand-in, which may read no question
    answers: list[str] = field(default_factory=list)  # invalid ones too

    @property
    def votes(self) -> list[bool]:
        if self.scale:
            return []
        return [vote for vote in map(read_vote, self.answers) if vote is not None]

    @property
    def ratings(self) -> list[int]:
        if not self.scale:
            return []
        ratings = [read_rating(answer, self.scale) for answer in self.answers]
        return [rating for rating in ratings if rating is not None]

    @property
    def valid_answers(self) -> list[str]:
        """Only these are stored, so the others must have no say in a side question either."""
        if self.scale:
            return [answer for answer in self.answers if read_rating(answer, self.scale) is not None]
        return [answer for answer in self.answers if read_vote(answer) is not None]

    @property
    def has_reasons(self) -> bool:
        return any(has_reason(answer, self.scale) for answer in self.valid_answers)

    @property
    def median(self) -> int | None:
        """The panel's rating, or 1 for a majority of PASS and 0 for one of FAIL. None until there is one."""
        return median_of_panel(self.ratings or self.votes)

    @property
    def is_settled(self) -> bool:
        return self.median is not None and not is_split(self.valid_answers)

    @property
    def owes_a_side_answer(self) -> bool:
        unanswered = [label for label in self.side_labels if side_answer(label, self.valid_answers) is None]
        return self.by_real_model and bool(unanswered)


@dataclass(kw_only=True)
class Judge:
    """Decides the questions of one grader on one run, and keeps a record of each.

    `ask` gets one answer: from a model, a script, a hook or the stored votes. `unanswered` holds the
    failure of each question that got no verdict, until the same question gets one.
    """

    grader: str
    ask: Ask
    answers_at_once: bool = False  # so that no vote needs a thread of its own
    is_real_model: bool = False
    records: list[VoteRecord] = field(default_factory=list)
    unanswered: dict[tuple[str, str], NotMeasuredError] = field(default_factory=dict)

    def decide(self, criteria: str, question: str, evidence: Sequence[Evidence]) -> Verdict:
        """Put a question to the vote. Raises `NotMeasuredError` if no two votes agree."""
        __tracebackhide__ = True
        record = self._poll(criteria, question, evidence)
        return Verdict.of(bool(record.median), _explain(record))

    def rate(self, criteria: str, evidence: Sequence[Evidence], scale: int) -> int:
        """The median of three ratings from 1 to `scale`. Raises `NotMeasuredError` if there is none."""
        __tracebackhide__ = True
        question = f"How well does the evidence meet the criteria, where 1 is worst and {scale} is best?"
        record = self._poll(criteria, question, evidence, scale)
        assert record.median is not None
        return record.median

    def _poll(
        self, criteria: str, asked: str, evidence: Sequence[Evidence], scale: int | None = None
    ) -> VoteRecord:
        """Ask twice at once, and a third time if that does not settle it."""
        __tracebackhide__ = True
        side_questions = current_demands().note_criteria(criteria, _deeds_shown(evidence))
        request, cut = build_request(self.grader, criteria, asked, evidence, scale, side_questions)
        labels = tuple(each.label for each in side_questions)
        record = VoteRecord(
            evidence=request.evidence,
            cut=cut,
            scale=request.scale,
            side_labels=labels,
            by_real_model=self.is_real_model,
        )
        self.records.append(record)
        question = (request.criteria, request.evidence)
        # This stands if `ask` itself raises, as a script with no vote does.
        self.unanswered[question] = NotMeasuredError(Ending.BROKEN, "the judge could not be asked")
        outages = self._collect(request, (0, 1), record)
        # A third answer can only help after a valid one, and not if every call would fail.
        has_valid_answer = bool(record.votes or record.ratings)
        is_open = not record.is_settled or record.owes_a_side_answer
        if is_open and has_valid_answer and not any(each.stops_suite for each in outages):
            outages += self._collect(request, (2,), record)
        if record.median is None or (outages and not record.is_settled):
            self.unanswered[question] = _why_undecided(request, outages, record.answers)
            raise self.unanswered[question]
        self.unanswered.pop(question, None)
        return record

    def _collect(
        self, request: JudgeRequest, numbers: Sequence[int], record: VoteRecord
    ) -> list[NotMeasuredError]:
        """Ask for these votes at once. Adds the answers to the record, and returns the outages."""
        first, *others = [replace(request, vote=number) for number in numbers]
        if self.answers_at_once:
            outcomes = [self._cast(each) for each in (first, *others)]
        else:
            futures = [in_background(functools.partial(self._cast, each)) for each in others]
            outcomes = [self._cast(first)]  # on this thread, which would only wait
            outcomes += [future.result() for future in futures]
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
            if request.is_answered_by(answers[-1]) or says_unseen(answers[-1]):
                break
        return answers, None


def said_beside(label: str, records: Sequence[VoteRecord]) -> bool | None:
    """The judge's answer to a side question: YES if it was so for any of a grader's criteria."""
    said = {side_answer(label, record.valid_answers) for record in records}
    if True in said:
        return True
    if said == {False}:
        return False
    return None


def left_open(label: str, records: Sequence[VoteRecord]) -> list[VoteRecord]:
    """The questions beside which the judge was asked this, and did not answer it."""
    asked = [record for record in records if label in record.side_labels]
    return [record for record in asked if side_answer(label, record.valid_answers) is None]


def _deeds_shown(evidence: Sequence[Evidence]) -> set[Deed]:
    shown: set[Deed] = set()
    for piece in evidence:
        if piece.shows_calls:
            shown.add("calls")
        if piece.lists_files:
            shown.add("writes")
    return shown


def _explain(record: VoteRecord) -> str:
    """List the votes. After a failure, add the first reason that was given."""
    explanation = "judge votes: " + " ".join(map(vote_word, record.votes))
    if not record.median:
        for answer in record.answers:
            if read_vote(answer) is False and read_reason(answer):
                return f"{explanation}: {read_reason(answer)}"
    return explanation


def explain_ratings(record: VoteRecord) -> str:
    """List the ratings of a question that was decided, with a reason that was given for their median."""
    assert record.scale is not None
    explanation = f"judge ratings out of {record.scale}: " + " ".join(map(str, record.ratings))
    for answer in record.answers:
        if read_rating(answer, record.scale) == record.median and reason_for_rating(answer):
            return f"{explanation}: {reason_for_rating(answer)}"
    return explanation


def _why_undecided(
    request: JudgeRequest, outages: Sequence[NotMeasuredError], answers: Sequence[str]
) -> NotMeasuredError:
    for outage in outages:
        if outage.stops_suite:
            return outage
    if outages:
        return outages[0]
    if any(map(says_unseen, answers)):
        message = (
            "the evidence is too long or not text, and the judge cannot decide without what was left out; "
            "give this grader a narrower `focus`, or use one that needs no judge"
        )
        return NotMeasuredError(Ending.BROKEN, message)
    # A judge that answers in prose has trouble with this case. One that says nothing has an outage.
    for answer in answers:
        if answer.strip() and not request.is_answered_by(answer):
            message = f"the judge gave no clear {request.valid_answers}; it said {answer[:120]!r}"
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
