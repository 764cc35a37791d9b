"""The verdict of `--eval-fail-on-regression`: whether a suite scores lower than its earlier version."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.results.comparison import SIGNIFICANCE
from pytest_plugin_eval.results.document import CaseResult, CaseStatus
from pytest_plugin_eval.results.scoring import IDENTICAL
from pytest_plugin_eval.results.statistics import Scores, mean, permutation_test


@dataclass(frozen=True)
class RegressionVerdict:
    """How the gate came out, and a sentence that says why."""

    status: CaseStatus
    reason: str


def judge_regression(cases: Sequence[CaseResult], gates: int = 1) -> RegressionVerdict:
    """Test the with-arm of these cases against their earlier version, as `compare` does.

    `gates` is how many such gates the session has. They share the chance of a false alarm.
    """
    missing = [case for case in cases if case.status in ("error", "not_run")]
    if missing:
        return RegressionVerdict(
            "error", f"no verdict, since {len(missing)} of {len(cases)} cases were not measured in full"
        )
    pairs = [pair for pair in map(_earlier_and_current, cases) if pair]
    if pairs:
        return _tested(pairs, SIGNIFICANCE / gates)
    if any(case.no_delta_because == IDENTICAL for case in cases):
        return RegressionVerdict("passed", IDENTICAL)
    return RegressionVerdict("skipped", "no case was run on both versions")


def _earlier_and_current(case: CaseResult) -> tuple[Scores, Scores] | None:
    """The scores of both versions. None if the case ran only one, or was skipped in part."""
    earlier, current = case.arms.get(Arm.AGAINST, []), case.arms.get(Arm.WITH, [])
    if not earlier or any(run.score is None for run in (*earlier, *current)):
        return None
    return [run.score or 0 for run in earlier], [run.score or 0 for run in current]


def _tested(pairs: Sequence[tuple[Scores, Scores]], significance: float) -> RegressionVerdict:
    p_value = permutation_test(pairs).fall
    change = mean([mean(current) - mean(earlier) for earlier, current in pairs])
    noun = "case" if len(pairs) == 1 else "cases"
    facts = f"mean change {change:+z.2f} over {len(pairs)} {noun}, one-sided p = {p_value:.2g}"
    if p_value < significance:
        return RegressionVerdict("failed", f"regression: {facts}, which is below {significance:.2g}")
    reason = f"no regression detected: {facts}, which is not below {significance:.2g}"
    deals = math.prod(math.comb(len(earlier) + len(current), len(current)) for earlier, current in pairs)
    if 1 / deals >= significance:
        reason += "; so few runs could not show any, so raise --eval-runs"
    return RegressionVerdict("passed", reason)
