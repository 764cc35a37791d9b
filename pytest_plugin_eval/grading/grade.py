"""Applies a case's graders to a run."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading import doubted_verdicts
from pytest_plugin_eval.grading.calls_seen import CallsSeen, calls_seen
from pytest_plugin_eval.grading.demands import Demands, noting
from pytest_plugin_eval.grading.exceptions import (
    as_error_of_the_grader,
    as_teardown_error,
    explain_failure,
    why_no_verdict,
    workspace_behind,
)
from pytest_plugin_eval.grading.grader import Grader
from pytest_plugin_eval.grading.judge.majority import (
    Ask,
    Judge,
    VoteRecord,
    explain_ratings,
    said_beside,
    using_judge,
)
from pytest_plugin_eval.grading.judge.side_questions import NEEDS_PLUGIN
from pytest_plugin_eval.grading.judge.voting import JudgeRequest
from pytest_plugin_eval.grading.one_sided import code_is_one_sided, criteria_forbid_a_part
from pytest_plugin_eval.grading.plugin_needs import code_needed_plugin, criteria_name_the_plugin
from pytest_plugin_eval.grading.python.blame import leaves
from pytest_plugin_eval.grading.python.statements import body_of
from pytest_plugin_eval.grading.watched_run import watched_copy
from pytest_plugin_eval.grading.work_checks import note_texts_sought, work_score
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.files import Files
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.verdict import Verdict
from pytest_plugin_eval.threads import in_background

MAX_EXPLANATION_CHARACTERS = 4000
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # pytest colours its diffs when it writes to a terminal


@dataclass(frozen=True, kw_only=True)
class Graded:
    """What came of applying one grader to one run: a verdict, or else the failure that prevented one."""

    grader: Grader
    verdict: Verdict | None = None
    failure: NotMeasuredError | None = None
    vote_records: tuple[VoteRecord, ...] = ()  # one for each question that it put to the judge
    # True if it looked for something that only a run with the plugin has. False if the judge denies that.
    needs_plugin: bool | None = None
    rests_on_plugin_text: bool = False  # a skill's or hook's text decided it, and not the run's work
    reads_arm: bool = False  # so it may ask of one arm what it does not ask of the other
    one_sided: bool = False  # it forbids a part of the plugin, or asks nothing of the baseline
    work_score: float | None = None  # without its checks for the plugin, if it has others too
    calls_seen: CallsSeen | None = None
    missing_grant: str | None = None  # the way out, if a tool that the run lacked may have decided it
    set_aside: Verdict | None = None  # the verdict that does not count for that reason
    doubted: bool = False  # its verdict was dropped, since the run's set-up may have decided it
    counted_failed_calls: bool = False  # a skill or agent that it asked for was called, and did not start
    # It is filled in only if the run has doubts.
    looks: doubted_verdicts.Looks = field(default_factory=doubted_verdicts.Looks)

    @property
    def passed(self) -> bool:
        return self.verdict is not None and self.verdict.passed


def grade(
    run: Run, graders: Sequence[Grader], ask: Ask, recall: Ask | None = None, *, by_real_model: bool = False
) -> list[Graded]:
    """Apply the graders that belong to the run's arm, and return what came of each, in their order.

    The judged ones all go out at once, while the others are worked through on this thread. `recall`
    gives a stored vote or raises. It is tried first, since threads cost more than reading such votes.
    """
    graders = [grader for grader in graders if grader.applies_to(Arm(run.arm))]
    apply_one = functools.partial(apply, by_real_model=by_real_model)
    done = {}
    futures = {}
    for grader in graders:
        if grader.judged and recall:
            recalled = apply_one(grader, run, recall, answers_at_once=True)
            if recalled.verdict:
                done[grader.name] = recalled
        if grader.judged and grader.name not in done:
            futures[grader.name] = in_background(functools.partial(apply_one, grader, run, ask))
    for grader in graders:
        if not grader.judged:
            done[grader.name] = apply_one(grader, run, ask)
    for name, future in futures.items():
        done[name] = future.result()
    graded = [done[grader.name] for grader in graders]
    if run.ending is Ending.NO_MODEL_TURN:
        return _fail_empty_passes(run, graded)
    if not Arm(run.arm).is_baseline:  # a baseline's verdict costs the case only its Δ
        graded = list(map(_unless_a_tool_was_missing, graded))
    refused = doubted_verdicts.refused_write(run)
    if refused or run.doubts:
        did_work = functools.cache(lambda: _shows_work(run, graded))
        return [_unless_in_doubt(each, run, refused, did_work) for each in graded]
    return graded


def apply(
    grader: Grader, run: Run, ask: Ask, *, answers_at_once: bool = False, by_real_model: bool = False
) -> Graded:
    """Apply one grader. Whatever it raises, but for an interrupt, becomes a failed verdict or a failure."""
    unwatched = run
    looks = doubted_verdicts.Looks()
    if run.doubts:
        run = doubted_verdicts.watched(run, looks)
    demands = Demands(grader.plugin_parts)
    if grader.missing_tools:
        demands.absent_tools = grader.missing_tools.absent
    if grader.python and grader.may_leave_delta:
        demands.body = body_of(grader.python)
    if grader.python or grader.missing_tools:
        # A copy also has a `workspace` of its own, so no other grader sees what this one changes.
        run = watched_copy(run, demands)
    judge = Judge(grader=grader.name, ask=ask, answers_at_once=answers_at_once, is_real_model=by_real_model)
    errors = []
    try:
        with using_judge(judge), noting(demands):
            verdict = grader.grade(run)
        graded = Graded(grader=grader, verdict=_tidied(verdict))
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        errors = leaves(error)
        if grader.python and not demands.read_the_run:
            errors = [as_error_of_the_grader(each, grader) for each in errors]
        graded = _after_errors(Graded(grader=grader), errors, workspace_behind(errors, run))
    if graded.verdict and demands.body and run.ending is not Ending.NO_MODEL_TURN:
        note_texts_sought(unwatched, demands, errors)
        with using_judge(judge), noting(demands):
            graded = replace(
                graded, work_score=work_score(grader, run, demands, graded.verdict.score, errors)
            )
    if graded.verdict and judge.unanswered:  # the grader caught the judge's failure, and went on
        graded = Graded(grader=grader, failure=max(judge.unanswered.values(), key=gravity))
    elif graded.verdict:
        graded = replace(graded, verdict=_with_ratings(graded.verdict, judge.records))
    graded = replace(
        graded,
        looks=looks,
        vote_records=tuple(judge.records),
        counted_failed_calls=demands.counted_failed_calls,
    )
    return _with_needs(graded, unwatched, demands)


def _with_needs(graded: Graded, run: Run, demands: Demands) -> Graded:
    """Add whether the verdict hangs on the plugin's own parts, or on a tool that the run lacked."""
    grader, verdict = graded.grader, graded.verdict
    if verdict is None:
        return graded
    if grader.missing_tools:
        way_out = grader.missing_tools.doubt(
            run, demands, grader.wording, graded.vote_records, passed=verdict.passed
        )
        graded = replace(graded, missing_grant=way_out)
    if not grader.may_leave_delta:
        return graded
    by_text = demands.passed_by_plugin_text if verdict.score > 0 else demands.failed_by_plugin_text
    graded = replace(
        graded, rests_on_plugin_text=by_text, calls_seen=calls_seen(run, demands, graded.vote_records)
    )
    judge_said = said_beside(NEEDS_PLUGIN, graded.vote_records)
    needs_plugin = demands.needs_plugin or judge_said
    if needs_plugin is None:
        needs_plugin = criteria_name_the_plugin(run, demands, has_credit=verdict.score > 0)
    if demands.matched_a_namesake and verdict.passed and not grader.python:
        return replace(graded, needs_plugin=False)
    needs_plugin = needs_plugin or _code_needs_plugin(grader, run, demands, verdict.score)
    score_of = functools.partial(_score_alone, grader)
    if criteria_forbid_a_part(demands, graded.vote_records) or code_is_one_sided(
        grader, run, demands, verdict.score, score_of, names_a_part=needs_plugin
    ):
        graded = replace(graded, one_sided=True)
    if needs_plugin:
        return replace(graded, needs_plugin=True, reads_arm="arm" in demands.attributes)
    if judge_said is False and not grader.python:  # in Python, the judge is shown only a part of the grader
        return replace(graded, needs_plugin=False)
    return graded


def _code_needs_plugin(grader: Grader, run: Run, demands: Demands, score: float) -> bool:
    """Code may name `Skill` only to pass over such calls. So it is tried on the run without the plugin's."""
    if not (grader.python and demands.parts and code_needed_plugin(run, grader.texts, demands)):
        return False
    if not (score and Arm(run.arm).has_plugin) or "mock_calls" in demands.attributes:
        return True
    without = _score_alone(grader, replace(run, trace=demands.parts.trace_without_plugin(run)))
    return without is None or without < score


def _unless_a_tool_was_missing(graded: Graded) -> Graded:
    if graded.missing_grant is None:
        return graded
    message = f"a missing tool may have decided a verdict: {graded.missing_grant}"
    failure = NotMeasuredError(Ending.BROKEN, message)
    return replace(graded, verdict=None, set_aside=graded.verdict, failure=failure)


def after_teardown(
    graded: Sequence[Graded],
    graders: Sequence[Grader],
    of_the_call: Sequence[BaseException],
    of_fixtures: Sequence[BaseException],
    *,
    has_body: bool,
) -> list[Graded]:
    """Revise the verdicts for the errors that pytest found after grading.

    A fixture's failed assertion fails the test's body, which is the first grader, or all graders of a case
    on disk. Its other errors are faults of the set-up, unless they may follow from a body that had failed.
    """
    errors = [*of_the_call, *of_fixtures]
    if not errors:
        return list(graded)
    if not has_body:
        errors = list(map(as_teardown_error, errors))
        return [_after_errors(each, errors, None) for each in graded]
    revised = []
    for each in graded:
        if each.grader.name != graders[0].name:
            revised.append(each)
        elif each.verdict and each.verdict.score > 0 and not of_the_call:
            revised.append(_after_errors(each, list(map(as_teardown_error, errors)), None))
        else:
            revised.append(_after_errors(each, errors, None))
    return revised


def gravity(failure: NotMeasuredError) -> tuple[bool, bool, bool]:
    """A key that sorts failures from the slightest to the gravest, so that a skip hides no other."""
    return failure.stops_suite, failure.ending is Ending.BROKEN, failure.ending is not Ending.SKIPPED


def passes_on_nothing(grader: Grader, like: Run | None = None) -> bool | None:
    """Whether a grader passes a run in which nothing happened. None if only the judge could say.

    That run starts from the same files as `like`.
    """
    score = _score_on_nothing(grader, like)
    if score is None:
        return None
    return score == 1


def _score_on_nothing(grader: Grader, like: Run | None) -> float | None:
    if grader.judged:
        return None
    like = like or Run.sample(mock_calls=[])
    unchanged = Files(before=like.files.before, after=like.files.before, contents=like.files.contents)
    return _score_alone(grader, replace(like, trace="", files=unchanged, mock_calls=()))


def _score_alone(grader: Grader, made_up: Run) -> float | None:
    """What a grader gives a run that did not happen. Nothing is recorded, and no judge is asked."""
    graded = apply(replace(grader, may_leave_delta=False), replace(made_up, values={}), _no_judge)
    if graded.verdict is None:
        return None
    return graded.verdict.score


def _after_errors(graded: Graded, errors: Sequence[BaseException], workspace: Path | None) -> Graded:
    """Add exceptions to what a grader has given so far.

    A breakdown or an outage leaves no verdict. Otherwise a failed verdict stands, even beside a skip.
    """
    failures = []
    explanations = []
    if graded.failure:
        failures.append(graded.failure)
    if graded.verdict and not graded.verdict.passed and graded.verdict.explanation:
        explanations.append(graded.verdict.explanation)
    for error in errors:
        failure = why_no_verdict(error, graded.grader, workspace)
        if failure:
            failures.append(failure)
        else:
            explanations.append(_COLOUR.sub("", explain_failure(error, graded.grader, workspace)))
    gravest = max(failures, key=gravity, default=None)
    if gravest and not (gravest.ending is Ending.SKIPPED and explanations):
        return replace(graded, verdict=None, failure=gravest)
    if graded.verdict and len(failures) == len(errors):  # only skips were added, so partial credit stays
        return graded
    verdict = Verdict.of(False, "\n".join(dict.fromkeys(explanations)))
    if graded.work_score is not None:  # a teardown failed, which is no check for the plugin
        graded = replace(graded, work_score=0.0)
    return replace(graded, verdict=_tidied(verdict), failure=None)


def _with_ratings(verdict: Verdict, records: Sequence[VoteRecord]) -> Verdict:
    """Add what the judge said to `llm_score`, which hands the grader only a number."""
    lines = [verdict.explanation]
    for record in records:
        if record.scale and record.median:
            lines.append(explain_ratings(record))
    return _tidied(replace(verdict, explanation="\n".join(lines)))


def _tidied(verdict: Verdict) -> Verdict:
    """Make an explanation fit to be stored."""
    explanation = verdict.explanation
    if not verdict.passed:
        explanation = _COLOUR.sub("", explanation)
    return replace(verdict, explanation=explanation[:MAX_EXPLANATION_CHARACTERS])


def _fail_empty_passes(run: Run, graded: list[Graded]) -> list[Graded]:
    """Take the credit from a run in which the model never spoke, unless some shows that work was done.

    A hook may have done the work. If not, graders such as "never calls Bash" would give an idle run marks.
    """
    for each in graded:
        if each.verdict and _earns_credit(each):
            for_nothing = _score_on_nothing(each.grader, run)
            if for_nothing is not None and for_nothing < each.verdict.score:
                return graded
    revised = []
    for each in graded:
        if each.verdict and _earns_credit(each):
            explanation = f"the model never got a turn, so this proves nothing: {each.verdict.explanation}"
            revised.append(replace(each, verdict=Verdict.of(False, explanation)))
        else:
            revised.append(each)
    return revised


def _shows_work(run: Run, graded: Sequence[Graded]) -> bool:
    """Whether the run passed a grader that an idle run is not known to pass."""
    return any(
        each.passed and each.grader.counts and not passes_on_nothing(each.grader, run) for each in graded
    )


def _unless_in_doubt(graded: Graded, run: Run, refused: str | None, did_work: Callable[[], bool]) -> Graded:
    if graded.verdict is None:
        return graded
    message = doubted_verdicts.why_in_doubt(
        run,
        graded.grader,
        graded.looks,
        refused=refused,
        passed=graded.passed,
        idle_run_passes=lambda: bool(passes_on_nothing(graded.grader, run)),
        run_did_work=did_work,
    )
    if not message:
        return graded
    return replace(graded, verdict=None, doubted=True, failure=NotMeasuredError(Ending.BROKEN, message))


def _earns_credit(graded: Graded) -> bool:
    return graded.verdict is not None and graded.verdict.score > 0 and not graded.grader.with_only


def _no_judge(request: JudgeRequest) -> str:
    raise UserError("no judge is asked about a run that did not happen")
