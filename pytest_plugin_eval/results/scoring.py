"""Scores, Δ and gates. All arithmetic is exact, so three runs of 0.7 pass a threshold of 0.7."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.results.chances import (
    graders_met_by_the_workspace,
    graders_needing_plugin,
    graders_partly_in_delta,
    has_dropped_verdict,
    scored_grader_names,
    why_baseline_is_in_doubt,
    why_delta_is_in_doubt,
)
from pytest_plugin_eval.results.document import (
    CaseAggregates,
    CaseResult,
    CaseStatus,
    GraderResult,
    InDoubt,
    RunResult,
    SuiteAggregates,
)
from pytest_plugin_eval.results.gaps import WORKER_LOST, can_have_score, despite_skips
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
    cannot_fail: tuple[str, ...] = ()  # graders that forbid what no run of the case can do
    no_delta_because: str | None = None
    in_doubt: InDoubt | None = None  # set with that, from what the runs showed


NO_FAIR_GRADER = "every scored grader looks for something that only the plugin has"
# The `no_delta_because` of a case whose second arm was left out for this reason.
IDENTICAL = "both versions of the plugin are identical, so the earlier one was not run"
_LARGEST_DENOMINATOR = 10**9
_Pair = tuple[list[Fraction], list[Fraction]]  # a case's scores with the plugin, and in its baseline

# The document has its own fields for the Δ against each kind of baseline.
_CASE_FIELDS = {
    Arm.WITHOUT: ("score_without", "delta", "delta_interval"),
    Arm.AGAINST: ("score_against", "delta_against", "delta_against_interval"),
}
_SUITE_FIELDS = {
    Arm.WITHOUT: ("mean_delta", "mean_delta_interval"),
    Arm.AGAINST: ("mean_delta_against", "mean_delta_against_interval"),
}


def credit(grader: GraderResult) -> Fraction:
    """The share of its weight that a grader gives a run. Every score is made from this."""
    return _simplest_fraction(grader.credit)


def _simplest_fraction(number: float) -> Fraction:
    """The fraction that the float stands for, so that 1/3 and 2/3 have a mean of exactly 0.5."""
    return Fraction(number).limit_denominator(_LARGEST_DENOMINATOR)


def run_score(graders: Iterable[GraderResult]) -> Fraction:
    """The weighted mean credit of the scored graders. It is 0 for a run that was aborted before grading."""
    return _weighted_mean(tuple((grader.weight, grader.credit) for grader in graders if grader.scored))


@functools.lru_cache(maxsize=1024)  # exact arithmetic is slow, and most runs have the same verdicts
def _weighted_mean(weights_and_credits: tuple[tuple[float, float], ...]) -> Fraction:
    earned = total = Fraction(0)
    for weight, share in weights_and_credits:
        earned += _exact(weight) * _simplest_fraction(share)
        total += _exact(weight)
    if not total:
        return Fraction(0)
    return earned / total


def scored_runs(case: CaseResult, arm: Arm) -> list[RunResult]:
    """The arm's runs that were measured."""
    return [run for run in case.arms.get(arm, ()) if run.score is not None]


def conclude(case: CaseResult, bar: Bar) -> CaseResult:
    """A copy of a case whose runs have all ended, with its aggregates, status and reasons."""
    bar = _with_observed_needs(case, bar)
    partly = [name for name in graders_partly_in_delta(case) if name not in bar.outside_delta]
    case = case.model_copy(update={"partly_in_delta": partly or None})
    status, reasons = _status(case, bar)
    return case.model_copy(
        update={
            "outside_delta": list(bar.outside_delta) or None,
            "no_delta_because": bar.no_delta_because,
            "in_doubt": bar.in_doubt,
            "aggregates": _case_aggregates(case, bar),
            "status": status,
            "reasons": reasons,
        }
    )


def _with_observed_needs(case: CaseResult, bar: Bar) -> Bar:
    """Leave out of Δ what the runs showed that the baseline had no chance at."""
    if bar.no_delta_because:
        return bar
    observed = graders_needing_plugin(case)
    fair = graders_met_by_the_workspace(case)
    foreseen = [name for name in bar.outside_delta if name not in fair]
    bar = replace(bar, outside_delta=tuple(dict.fromkeys([*foreseen, *observed])))
    scored = scored_grader_names(case)
    # Graders that cannot fail would give a Δ of 0, whatever the plugin does.
    if not scored.isdisjoint(bar.outside_delta) and scored <= {*bar.outside_delta, *bar.cannot_fail}:
        return replace(bar, no_delta_because=NO_FAIR_GRADER)
    reason = why_baseline_is_in_doubt(case, bar.outside_delta)
    if reason:
        return replace(bar, no_delta_because=reason, in_doubt="baseline")
    reason = why_delta_is_in_doubt(case, bar.outside_delta)
    if reason:
        return replace(bar, no_delta_because=reason, in_doubt="delta")
    return bar


def suite_aggregates(cases: Sequence[CaseResult]) -> SuiteAggregates:
    """The figures of a suite of concluded cases. Each case weighs the same."""
    means, pass_rates = [], []
    pairs: dict[Arm, list[_Pair]] = {arm: [] for arm in _SUITE_FIELDS}
    for case in cases:
        scores = _scores(case, Arm.WITH)
        if scores and can_have_score(case):
            means.append(_mean(scores))
        if case.aggregates.pass_rate is not None:
            pass_rates.append(case.aggregates.pass_rate)
        baseline = _complete_baseline(case)
        if baseline and not case.no_delta_because:
            pairs[baseline].append(_pair(case, baseline, case.outside_delta or ()))

    # Doubt takes out the cases that failed, or that show a Δ. A mean of the rest would be skewed.
    if any(map(has_dropped_verdict, cases)):
        means, pass_rates = [], []
    if any(has_dropped_verdict(case) or case.in_doubt for case in cases):
        pairs = {arm: [] for arm in pairs}

    fields: dict[str, Any] = {}
    if means:
        fields["overall_score"] = float(_mean(means))
    if pass_rates:
        fields["overall_pass_rate"] = sum(pass_rates) / len(pass_rates)
    for baseline, (delta_field, interval_field) in _SUITE_FIELDS.items():
        if pairs[baseline]:
            fields[delta_field], interval = _difference(pairs[baseline])
            fields[interval_field] = interval
            fields["effect"] = effect(interval) if interval else None  # of the earlier version, if both
    passed = [case for case in cases if case.status == "passed"]
    return SuiteAggregates(cases_total=len(cases), cases_passed=len(passed), **fields)


def _case_aggregates(case: CaseResult, bar: Bar) -> CaseAggregates:
    fields: dict[str, Any] = {"fired_rate": case.aggregates.fired_rate}
    if not can_have_score(case):
        return CaseAggregates(**fields)
    scores = _scores(case, Arm.WITH)
    if scores:
        fields["score"] = float(_mean(scores))
    fields["pass_rate"] = _pass_rate(scores)
    if bar.in_doubt == "baseline":
        return CaseAggregates(**fields)
    fields["pass_rate_without"] = _pass_rate(_scores(case, Arm.WITHOUT))
    if scores and bar.no_delta_because == IDENTICAL and not _unmeasured(case):
        fields["delta_against"] = 0.0  # the same runs stand for both versions
    baseline = _complete_baseline(case)
    if baseline:
        score_field, delta_field, interval_field = _CASE_FIELDS[baseline]
        fields[score_field] = float(_mean(_scores(case, baseline)))
        if not bar.no_delta_because:
            fields[delta_field], interval = _difference([_pair(case, baseline, bar.outside_delta)])
            fields[interval_field] = interval
            if interval:
                fields["effect"] = effect(interval)
    return CaseAggregates(**fields)


def _complete_baseline(case: CaseResult) -> Arm | None:
    """The case's baseline, if it has one and every run of both arms was measured."""
    if not case.arms.get(Arm.WITH) or _unmeasured(case):
        return None
    for arm, runs in case.arms.items():
        if arm.is_baseline and runs:
            return arm
    return None


def _pair(case: CaseResult, baseline: Arm, outside_delta: Collection[str]) -> _Pair:
    """The scores that Δ is taken from: those of the graders on which both arms had a chance."""
    return _earned_scores(case, Arm.WITH, outside_delta), _earned_scores(case, baseline, outside_delta)


def _earned_scores(case: CaseResult, arm: Arm, left_out: Collection[str]) -> list[Fraction]:
    scores = []
    for run in scored_runs(case, arm):
        counted = [grader for grader in run.graders if grader.scored and grader.name not in left_out]
        scores.append(_weighted_mean(tuple((each.weight, _earned(each, case)) for each in counted)))
    return scores


def _earned(grader: GraderResult, case: CaseResult) -> float:
    """A skill that says "run pytest" puts those words in the trace, whether or not the agent does so."""
    if grader.rests_on_plugin_text:
        return 0
    if grader.work_score is not None and grader.name in (case.partly_in_delta or ()):
        return grader.work_score
    return grader.credit


def _delta(pair: _Pair) -> Fraction:
    return _mean(pair[0]) - _mean(pair[1])


def _difference(pairs: Sequence[_Pair]) -> tuple[float, tuple[float, float] | None]:
    """The mean Δ of some cases, and its interval."""
    as_floats = []
    for with_plugin, baseline in pairs:
        as_floats.append((list(map(float, with_plugin)), list(map(float, baseline))))
    return float(_mean([_delta(pair) for pair in pairs])), delta_interval(as_floats)


def _status(case: CaseResult, bar: Bar) -> tuple[CaseStatus, list[str]]:
    """The case's status, and the reasons for it."""
    unmeasured = _unmeasured(case)
    if not unmeasured:
        if bar.min_delta is not None and bar.in_doubt:
            return "error", [f"min_delta cannot be checked, since {bar.no_delta_because}"]
        missed = _missed_gates(case, bar)
        if missed:
            return "failed", missed
        return "passed", []
    causes = _causes(unmeasured)
    if all(run.ending is Ending.SKIPPED for _, run in unmeasured):
        known = despite_skips(case)
        if known:
            missed = _missed_gates(known, bar)
            if missed:
                return "failed", [*missed, *causes]
        return "skipped", causes
    for runs in case.arms.values():
        for run in runs:
            has_started = run.started_at or (run.error or "").endswith(WORKER_LOST)
            if has_started or run.ending is not Ending.INTERRUPTED:
                return "error", causes
    return "not_run", causes


def _missed_gates(case: CaseResult, bar: Bar) -> list[str]:
    """A sentence for each part of the bar that the case did not reach."""
    missed = []
    score, threshold = _mean(_scores(case, Arm.WITH)), _exact(bar.threshold)
    if score < threshold or (bar.strictly and score == threshold):
        relation = "not above" if bar.strictly else "below"
        missed.append(f"score {_apart(score, threshold)} is {relation} the threshold {bar.threshold:.15g}")
    missed_delta = _missed_delta(case, bar)
    if missed_delta:
        missed.append(missed_delta)
    runs = case.arms[Arm.WITH]
    for gate, names in (("required", bar.required), ("require-fired", bar.must_fire)):
        for name in names:
            failures = len([run for run in runs if not _has_passed(run, name)])
            if failures:
                missed.append(
                    f"{gate}: grader {name} failed in {failures} of {len(runs)} runs with the plugin"
                )
    for name in bar.must_fire:
        failures = len([run for run in runs if _rests_on_failed_calls(run, name)])
        if failures:
            missed.append(
                f"require-fired: the call that grader {name} counts failed in {failures} of {len(runs)} runs"
            )
    return missed


def _missed_delta(case: CaseResult, bar: Bar) -> str | None:
    """Why the case did not reach `min_delta`. One that turns out to have no Δ has not reached it."""
    if bar.min_delta is None or is_exempt_from_min_delta(bar.min_delta, bar.no_delta_because):
        return None
    wanted = f"min_delta {bar.min_delta:+.15g}"
    if bar.no_delta_because == IDENTICAL:
        if bar.min_delta > 0:
            return f"Δ is 0 between identical versions, which is below {wanted}"
        return None
    if bar.no_delta_because:
        return f"Δ cannot be held to {wanted}, since {bar.no_delta_because}"
    baseline = _complete_baseline(case)
    if baseline:
        delta = _delta(_pair(case, baseline, bar.outside_delta))
        if delta < _exact(bar.min_delta):
            return f"Δ {_apart(delta, _exact(bar.min_delta), '+')} is below {wanted}"
    return None


def is_exempt_from_min_delta(min_delta: float, no_delta_because: str | None) -> bool:
    """`min_delta: 0` is how a case that only checks whether the plugin fires opts out of the suite's bar."""
    return min_delta == 0 and no_delta_because == NO_FAIR_GRADER


def _rests_on_failed_calls(run: RunResult, grader_name: str) -> bool:
    return any(grader.name == grader_name and grader.rests_on_failed_calls for grader in run.graders)


def _has_passed(run: RunResult, grader_name: str) -> bool:
    return any(grader.name == grader_name and grader.passed for grader in run.graders)


def _unmeasured(case: CaseResult) -> list[tuple[Arm, RunResult]]:
    found = []
    for arm, runs in case.arms.items():
        for run in runs:
            if run.score is None:
                found.append((arm, run))
    return found


def _causes(unmeasured: list[tuple[Arm, RunResult]]) -> list[str]:
    """Each distinct error, with the runs that had it."""
    by_cause: dict[str, list[str]] = {}
    for arm, run in unmeasured:
        by_cause.setdefault(run.error or run.ending, []).append(f"{arm}-{run.number}")
    return [f"{cause} ({', '.join(labels)})" for cause, labels in by_cause.items()]


def _scores(case: CaseResult, arm: Arm) -> list[Fraction]:
    """The exact score of each measured run of the arm."""
    return [run_score(run.graders) for run in scored_runs(case, arm)]


def _pass_rate(scores: list[Fraction]) -> float | None:
    if not scores:
        return None
    return scores.count(Fraction(1)) / len(scores)


def _mean(values: Sequence[Fraction]) -> Fraction:
    return sum(values, Fraction(0)) / len(values)


def _exact(number: float) -> Fraction:
    """The decimal that the user wrote, not the nearest binary fraction."""
    return Fraction(str(number))


def _apart(value: Fraction, bar: Fraction, sign: str = "") -> str:
    """Format a value with enough digits that it does not look as if it reached the bar."""
    for digits in range(2, 12):
        if round(value, digits) < bar:
            return f"{float(value):{sign}.{digits}f}"
    return f"{float(value):{sign}.2f}"
