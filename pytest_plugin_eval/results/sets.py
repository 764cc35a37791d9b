"""Judges a set: the cases that get their `pass_rate` from one place."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.results.document import CaseResult, CaseStatus, GateResult, SetRate
from pytest_plugin_eval.results.scoring import Bar

_Z_95 = 1.96


def cases_by_set(cases: Iterable[CaseResult]) -> dict[str, list[CaseResult]]:
    """The cases of each set, by the id of its gate."""
    sets: dict[str, list[CaseResult]] = {}
    for case in cases:
        if case.set_id:
            sets.setdefault(case.set_id, []).append(case)
    return sets


def is_tolerated_miss(case: CaseResult, bar: Bar) -> bool:
    """Whether a case failed in a way that only its set's gate judges. A required grader's failure is not."""
    if not case.set_id or case.status != "failed":
        return False
    required = {*bar.required, *bar.must_fire}
    for run in case.arms[Arm.WITH]:
        if required and run.aborted:  # it was not graded, so it did not pass them
            return False
        for grader in run.graders:
            if grader.name in required and not grader.passed and not grader.error:
                return False
            if grader.name in bar.must_fire and grader.rests_on_failed_calls:
                return False
    return True


def conclude_set(gate: GateResult, cases: Sequence[CaseResult]) -> GateResult:
    """A copy of a set's gate with its rate, status and reasons."""
    assert gate.pass_rate is not None
    rate = _rate_of(cases, gate.pass_rate.wanted)
    status: CaseStatus = "passed"
    reasons = []
    if rate.unmeasured:
        status = "error" if any(case.status == "error" for case in cases) else "not_run"
        reasons.append(f"no verdict, since {rate.unmeasured:,} of {len(cases):,} cases were not measured")
    elif rate.rate is None:
        status = "skipped"
        reasons.append("every case of the set was skipped")
    elif rate.passed < passes_needed(rate):
        status = "failed"
        reasons.append(
            f"{rate.passed:,} of {rate.passed + rate.missed:,} cases passed, "
            f"and pass_rate {rate.wanted:.15g} needs {passes_needed(rate):,}"
        )
    return gate.model_copy(update={"pass_rate": rate, "status": status, "reasons": reasons})


def passes_needed(rate: SetRate) -> int:
    """The fewest passes that reach the wanted rate. It is exact, so 7 of 100 reach 0.07."""
    return math.ceil(Fraction(str(rate.wanted)) * (rate.passed + rate.missed))


def rate_interval(passed: int, total: int) -> tuple[float, float]:
    """Wilson's 95% interval on a share. Unlike the usual one, it has a width when every case passed."""
    share, spread = passed / total, _Z_95**2 / total
    centre = (share + spread / 2) / (1 + spread)
    half_width = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    # Rounding must not put the share outside its own interval.
    return max(0.0, min(share, centre - half_width)), min(1.0, max(share, centre + half_width))


def _rate_of(cases: Sequence[CaseResult], wanted: float) -> SetRate:
    counts = Counter(case.status for case in cases)
    judged = counts["passed"] + counts["failed"]
    rate = SetRate(
        wanted=wanted,
        passed=counts["passed"],
        missed=counts["failed"],
        skipped=counts["skipped"],
        unmeasured=counts["error"] + counts["not_run"],
    )
    if judged:
        rate.rate = rate.passed / judged
        rate.interval = rate_interval(rate.passed, judged)
    return rate
