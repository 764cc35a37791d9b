"""Scores, Δ and gates. All arithmetic is exact, so three runs of 0.7 pass a threshold of 0.7."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.results.document import (
    CaseAggregates,
    CaseResult,
    GraderResult,
    RunResult,
    SuiteAggregates,
)
from pytest_plugin_eval.results.gaps import can_have_score, verdicts_despite_skips
from pytest_plugin_eval.results.statistics import delta_interval, effect


@dataclass(frozen=True, kw_only=True)
class Bar:
    """What a case must reach to pass."""

    threshold: float = 1
    strictly: bool = False  # above it, not just at it
    min_delta: float | None = None
    required: tuple[str, ...] = ()
    must_fire: tuple[str, ...] = ()
    outside_delta: tuple[str, ...] = ()  # graders that count toward the threshold, but not toward Δ
    no_delta_because: str | None = None


def run_score(graders: Iterable[GraderResult]) -> Fraction:
    """Passed weight over scored weight; 0 for a run that was aborted before grading."""
    weights = [(_exact(grader.weight), grader.passed) for grader in graders if grader.scored]
    total = sum(weight for weight, _ in weights)
    return Fraction(sum(weight for weight, passed in weights if passed), total) if total else Fraction(0)


def conclude(case: CaseResult, bar: Bar) -> None:
    """Fill in the aggregates, status and reasons of a case whose runs have all ended."""
    case.outside_delta = list(bar.outside_delta) or None
    case.no_delta_because = bar.no_delta_because
    case.aggregates = _case_aggregates(case)
    runs = [(arm, run) for arm, runs in case.arms.items() for run in runs]
    unmeasured = [(arm, run) for arm, run in runs if run.score is None]
    if unmeasured and all(run.ending is Ending.SKIPPED for _, run in unmeasured):
        case.status, case.reasons = "skipped", _causes(unmeasured)
        known = verdicts_despite_skips(case)
        if known and (missed := _missed_gates(known, bar)):
            case.status, case.reasons = "failed", [*missed, *case.reasons]
    elif unmeasured:
        never_began = all(run.ending is Ending.INTERRUPTED and not run.started_at for _, run in runs)
        case.status, case.reasons = "not_run" if never_began else "error", _causes(unmeasured)
    else:
        case.reasons = _missed_gates(case, bar)
        case.status = "failed" if case.reasons else "passed"


def suite_aggregates(cases: Sequence[CaseResult]) -> SuiteAggregates:
    scores = [_mean(scores) for case in filter(can_have_score, cases) if (scores := _scores(case, Arm.WITH))]
    rates = [case.aggregates.pass_rate for case in cases if case.aggregates.pass_rate is not None]
    total = SuiteAggregates(
        cases_total=len(cases),
        cases_passed=sum(case.status == "passed" for case in cases),
        overall_score=float(_mean(scores)) if scores else None,
        overall_pass_rate=sum(rates) / len(rates) if rates else None,
    )
    total.mean_delta, total.mean_delta_interval = _difference(cases, Arm.WITHOUT)
    total.mean_delta_against, total.mean_delta_against_interval = _difference(cases, Arm.AGAINST)
    if interval := total.mean_delta_interval or total.mean_delta_against_interval:
        total.effect = effect(interval)
    return total


def _case_aggregates(case: CaseResult) -> CaseAggregates:
    total = CaseAggregates(fired_rate=case.aggregates.fired_rate)
    if not can_have_score(case):
        return total
    if scores := _scores(case, Arm.WITH):
        total.score, total.pass_rate = float(_mean(scores)), _pass_rate(scores)
    if scores := _scores(case, Arm.WITHOUT):
        total.pass_rate_without = _pass_rate(scores)
    total.delta, total.delta_interval = _difference([case], Arm.WITHOUT)
    total.delta_against, total.delta_against_interval = _difference([case], Arm.AGAINST)
    if _is_complete(case, Arm.WITHOUT):
        total.score_without = float(_mean(_scores(case, Arm.WITHOUT)))
    if total.delta_against is not None:
        total.score_against = float(_mean(_scores(case, Arm.AGAINST)))
    if interval := total.delta_interval or total.delta_against_interval:
        total.effect = effect(interval)
    return total


def _difference(cases: Sequence[CaseResult], arm: Arm) -> tuple[float | None, tuple[float, float] | None]:
    """The mean Δ against that arm and its interval, over the cases in which every run was measured."""
    pairs = [
        (_compared_scores(case, Arm.WITH), _compared_scores(case, arm))
        for case in cases
        if _is_complete(case, arm) and not case.no_delta_because
    ]
    if not pairs:
        return None, None
    interval = delta_interval(
        [(list(map(float, first)), list(map(float, second))) for first, second in pairs]
    )
    return float(_mean([_mean(first) - _mean(second) for first, second in pairs])), interval


def _is_complete(case: CaseResult, second_arm: Arm) -> bool:
    """Whether the case has both arms, and every run was measured."""
    if not (case.arms.get(Arm.WITH) and case.arms.get(second_arm)):
        return False
    return all(run.score is not None for runs in case.arms.values() for run in runs)


def _missed_gates(case: CaseResult, bar: Bar) -> list[str]:
    missed = []
    score, threshold = _mean(_scores(case, Arm.WITH)), _exact(bar.threshold)
    if score < threshold or (bar.strictly and score == threshold):
        relation = "not above" if bar.strictly else "below"
        missed.append(f"score {_apart(score, threshold)} is {relation} the threshold {bar.threshold:.15g}")
    second = _compared_scores(case, Arm.WITHOUT) or _compared_scores(case, Arm.AGAINST)
    if bar.min_delta is not None and second and not case.no_delta_because:
        delta, wanted = _mean(_compared_scores(case, Arm.WITH)) - _mean(second), _exact(bar.min_delta)
        if delta < wanted:
            missed.append(f"Δ {_apart(delta, wanted, '+')} is below min_delta {bar.min_delta:+.15g}")
    runs = case.arms[Arm.WITH]
    for gate, names in (("required", bar.required), ("require-fired", bar.must_fire)):
        for name in names:
            if failures := sum(
                not any(each.name == name and each.passed for each in run.graders) for run in runs
            ):
                missed.append(
                    f"{gate}: grader {name} failed in {failures} of {len(runs)} runs with the plugin"
                )
    return missed


def _causes(unmeasured: list[tuple[Arm, RunResult]]) -> list[str]:
    by_cause: dict[str, list[str]] = {}
    for arm, run in unmeasured:
        by_cause.setdefault(run.error or run.ending, []).append(f"{arm}-{run.number}")
    return [f"{cause} ({', '.join(labels)})" for cause, labels in by_cause.items()]


def _scores(case: CaseResult, arm: Arm) -> list[Fraction]:
    return [run_score(run.graders) for run in case.arms.get(arm, ()) if run.score is not None]


def _compared_scores(case: CaseResult, arm: Arm) -> list[Fraction]:
    """The scores that Δ is taken from: those of the graders on which both arms had a chance."""
    left_out = case.outside_delta or ()
    scores = []
    for run in case.arms.get(arm, ()):
        if run.score is not None:
            scores.append(run_score(grader for grader in run.graders if grader.name not in left_out))
    return scores


def _pass_rate(scores: list[Fraction]) -> float:
    return scores.count(Fraction(1)) / len(scores)


def _mean(values: Sequence[Fraction]) -> Fraction:
    return sum(values, Fraction(0)) / len(values)


def _exact(number: float) -> Fraction:
    """The decimal that the user wrote, not the nearest binary fraction."""
    return Fraction(str(number))


def _apart(value: Fraction, bar: Fraction, sign: str = "") -> str:
    """With enough digits that it does not look as if it reached the bar."""
    digits = next((digits for digits in range(2, 12) if round(value, digits) < bar), 2)
    return f"{float(value):{sign}.{digits}f}"
