"""What the agent uses in a run, and how much more it uses with the plugin than in the baseline."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.results.document import CaseAggregates, CaseResult, RunResult, SuiteAggregates
from pytest_plugin_eval.results.statistics import mean

Aggregates = TypeVar("Aggregates", CaseAggregates, SuiteAggregates)


@dataclass(frozen=True, kw_only=True)
class Usage:
    """The dollars, tokens and seconds of one run, or a difference in them. What is not known is None."""

    cost_usd: float | None = None
    tokens: float | None = None
    seconds: float | None = None

    def __sub__(self, other: Usage) -> Usage:
        return Usage(
            cost_usd=_difference(self.cost_usd, other.cost_usd),
            tokens=_difference(self.tokens, other.tokens),
            seconds=_difference(self.seconds, other.seconds),
        )


def usage_of(runs: Iterable[RunResult]) -> Usage:
    """The agent's own in a mean run, without the judge's. A reused run counts as it did when it was made."""
    return _mean_usage(
        [Usage(cost_usd=_cost(run), tokens=_tokens(run), seconds=run.duration_seconds) for run in runs]
    )


def usage_with_plugin(cases: Iterable[CaseResult]) -> Usage:
    """That of a measured run of the with-arm. Each case weighs the same."""
    usages = []
    for case in cases:
        runs = [run for run in case.arms.get(Arm.WITH, ()) if run.score is not None]
        if runs:
            usages.append(usage_of(runs))
    return _mean_usage(usages)


def extra_usage(cases: Iterable[CaseResult]) -> Usage:
    """The with-arm's minus the baseline's, over the cases in which every run of both was measured."""
    differences = []
    for case in cases:
        own = case.arms.get(Arm.WITH, [])
        baseline = case.arms.get(Arm.WITHOUT) or case.arms.get(Arm.AGAINST)
        if own and baseline and all(run.score is not None for run in (*own, *baseline)):
            differences.append(usage_of(own) - usage_of(baseline))
    return _mean_usage(differences)


def with_extra_usage(aggregates: Aggregates, cases: Iterable[CaseResult]) -> Aggregates:
    """A copy of the figures of these cases that also says what the plugin costs."""
    extra = extra_usage(cases)
    return aggregates.model_copy(
        update={
            "delta_cost_usd": extra.cost_usd,
            "delta_tokens": extra.tokens,
            "delta_seconds": extra.seconds,
        }
    )


def _cost(run: RunResult) -> float | None:
    if run.agent_tokens is not None:
        return run.agent_cost_usd
    # Results of the first release, and of `claude plugin eval`, have only the sums.
    if run.reused_from:
        return run.original_cost_usd
    if run.cost_unknown:
        return None
    return run.cost_usd - run.judge_cost_usd


def _tokens(run: RunResult) -> int | None:
    counts = run.agent_tokens
    if counts is None:
        return None
    return counts.input + counts.output + counts.cache_read + counts.cache_write


def _mean_usage(usages: Sequence[Usage]) -> Usage:
    return Usage(
        cost_usd=_mean_if_known([each.cost_usd for each in usages]),
        tokens=_mean_if_known([each.tokens for each in usages]),
        seconds=_mean_if_known([each.seconds for each in usages]),
    )


def _mean_if_known(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    if not known or len(known) < len(values):
        return None
    return mean(known)


def _difference(first: float | None, second: float | None) -> float | None:
    if first is None or second is None:
        return None
    return first - second
