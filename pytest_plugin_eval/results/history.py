"""Each case's scores over any number of results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from pytest_plugin_eval.results.comparison import by_name, measured_runs, repeated_names, what_changed
from pytest_plugin_eval.results.document import CaseResult, Result
from pytest_plugin_eval.results.statistics import mean


@dataclass(frozen=True, kw_only=True)
class Point:
    """One case in one result."""

    score: float | None  # None: not measured
    changed: bool = False  # the case is not what it was at its last score, so the two do not compare


def started(result: Result) -> datetime:
    """When the result was made, for sorting. One with no readable time counts as the oldest."""
    try:
        return datetime.fromisoformat(result.started_at).astimezone(UTC)
    except (ValueError, OverflowError):
        return datetime.min.replace(tzinfo=UTC)


def history(results: Sequence[Result]) -> dict[str, list[Point | None]]:
    """For each case, by name, a point for each result. It is None where the result lacks the case."""
    shared_names: set[str] = set()
    for result in results:
        shared_names |= repeated_names(result)
    points: dict[str, list[Point | None]] = {}
    last_scored: dict[str, tuple[Result, CaseResult]] = {}
    for place, result in enumerate(results):
        for name, case in by_name(result, shared_names).items():
            if name not in points:
                points[name] = [None] * len(results)
            runs = measured_runs(result, case)
            if not runs:
                points[name][place] = Point(score=None)
                continue
            changed = name in last_scored and bool(what_changed(*last_scored[name], result, case))
            points[name][place] = Point(score=mean([run.score or 0 for run in runs]), changed=changed)
            last_scored[name] = result, case
    return points
