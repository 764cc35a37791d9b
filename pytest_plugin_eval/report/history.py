"""The history of a suite, as lines of plain text."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from pytest_plugin_eval.report import figures, usage
from pytest_plugin_eval.report.comparison import measured_cases
from pytest_plugin_eval.report.text import grid, join_blocks, one_line
from pytest_plugin_eval.results.document import Result
from pytest_plugin_eval.results.history import Point, history
from pytest_plugin_eval.results.usage import extra_usage

_CHANGED = "*"
_NOT_MEASURED = "?"
_MEANINGS = {
    _CHANGED: "The case or its judge changed since its last score, so the two do not compare.",
    _NOT_MEASURED: "Not measured.",
    figures.ABSENT: "Not in that result.",
}


def history_lines(results: Sequence[tuple[Path, Result]]) -> list[str]:
    """A numbered list of the results, then a row for each case with a column for each number."""
    sources = []
    for number, (path, result) in enumerate(results, 1):
        sources.append(f"{number}: {one_line(str(path), 1000)} ({figures.moment(result.started_at)})")
        facts = _facts(result)
        if facts:
            sources.append(f"     {one_line(' · '.join(facts), 500)}")

    header = ["CASE"]
    for number in range(1, len(results) + 1):
        header.append(f"{number} ")
    rows = []
    marks: set[str] = set()
    for name, points in history([result for _, result in results]).items():
        cells = list(map(_cell, points))
        marks.update("".join(cells))
        rows.append([one_line(name, 120), *cells])
    blocks = [sources, grid([header, *rows], "<" + ">" * len(results))]
    legend = [f"{mark} {meaning}" for mark, meaning in _MEANINGS.items() if mark in marks]
    if legend:
        blocks.append(legend)
    return join_blocks(blocks)


def _cell(point: Point | None) -> str:
    """Each cell ends in a mark or a space, so that the digits line up."""
    if point is None:
        return f"{figures.ABSENT} "
    if point.score is None:
        return f"{_NOT_MEASURED} "
    if point.changed:
        return figures.score(point.score) + _CHANGED
    return f"{figures.score(point.score)} "


def _facts(result: Result) -> list[str]:
    """What may explain a move in the scores, and what the plugin cost then."""
    facts = []
    if result.scripted:
        facts.append("SCRIPTED")
    if result.partial:
        facts.append("partial")
    for plugin in result.suite.plugins[:3]:
        facts.append(f"{plugin.name} {plugin.version or ''}")
    facts += result.suite.resolved_models
    efforts = sorted({case.effort for case in result.cases if case.effort})
    if efforts:
        facts.append(f"effort {', '.join(efforts)}")
    if result.aggregates.mean_delta is not None:
        facts.append(f"Δ {figures.delta(result.aggregates.mean_delta)}")
    extra = usage.in_words(extra_usage(measured_cases(result, result.cases)), "+")
    if extra and not result.suite.against:
        facts.append(f"the plugin costs {extra}")
    return facts
