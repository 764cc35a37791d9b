"""The figures of each model and effort, for a session that ran several."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_plugin_eval.results.document import CaseResult, CombinationResult
from pytest_plugin_eval.results.scoring import suite_aggregates
from pytest_plugin_eval.results.usage import usage_with_plugin, with_extra_usage
from pytest_plugin_eval.settings import Combination


def combination_results(
    cases: Sequence[CaseResult], combinations: Sequence[Combination]
) -> list[CombinationResult]:
    """An entry for each combination that has cases, in the order in which they were given."""
    results = []
    for combination in combinations:
        own = [case for case in cases if case.combination == combination.label]
        if not own:
            continue
        usage = usage_with_plugin(own)
        results.append(
            CombinationResult(
                label=combination.label,
                model=combination.model,
                effort=combination.effort,
                aggregates=with_extra_usage(suite_aggregates(own), own),
                run_cost_usd=usage.cost_usd,
                run_tokens=usage.tokens,
                run_seconds=usage.seconds,
            )
        )
    return results
