"""The history of a suite, as lines of plain text."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from pytest_plugin_eval.report import figures, usage
from pytest_plugin_eval.report.comparison import measured_cases, source_lines
from pytest_plugin_eval.report.layout import (
    DEFAULT_COLUMNS,
    TableRow,
    join_blocks,
    table,
    width,
    wrap,
    wrap_parts,
)
from pytest_plugin_eval.report.text import one_line
from pytest_plugin_eval.results.document import Result
from pytest_plugin_eval.results.history import Point, history
from pytest_plugin_eval.results.usage import extra_usage

_COLUMN_WIDTH = len("  1.00*")
_INDENT = "     "
_CHANGED = "*"
_NOT_MEASURED = "?"
_MEANINGS = {
    _CHANGED: "The case or its judge changed since its last score, so the two do not compare.",
    _NOT_MEASURED: "Not measured.",
    figures.ABSENT: "Not in that result.",
}


def history_lines(results: Sequence[tuple[Path, Result]], columns: int = DEFAULT_COLUMNS) -> list[str]:
    """A numbered list of the results, then a row for each case with a column for each number."""
    sources = []
    for number, (path, result) in enumerate(results, 1):
        sources += source_lines(f"{number}:", path, result, columns)
        facts = [one_line(fact) for fact in _facts(result)]
        sources += wrap_parts(facts, columns, _INDENT, _INDENT)

    rows = [TableRow("CASE", [f"{number:>4}" for number in range(1, len(results) + 1)])]
    marks: set[str] = set()
    for name, points in history([result for _, result in results]).items():
        cells = list(map(_cell, points))
        marks.update("".join(cells))
        rows.append(TableRow(one_line(name, 120), cells))
    blocks = [sources, *_tables(rows, columns)]
    legend = []
    for mark, meaning in _MEANINGS.items():
        if mark in marks:
            legend += wrap(meaning, columns, f"{mark} ")
    if legend:
        blocks.append(legend)
    return join_blocks(blocks)


def _tables(rows: list[TableRow], columns: int) -> list[list[str]]:
    """One table, or several in turn when the results are too many for a line."""
    for_names = min(max(width(row.name) for row in rows), columns // 2)
    at_once = max(1, (columns - for_names) // _COLUMN_WIDTH)
    tables = []
    for start in range(0, len(rows[0].cells), at_once):
        part = [TableRow(row.name, row.cells[start : start + at_once]) for row in rows]
        tables.append(table(part, "<" * len(part[0].cells), columns))
    return tables


def _cell(point: Point | None) -> str:
    """Four characters, so that the digits line up, and then any mark."""
    if point is None:
        return figures.ABSENT.rjust(4)
    if point.score is None:
        return _NOT_MEASURED.rjust(4)
    if point.changed:
        return figures.score(point.score) + _CHANGED
    return figures.score(point.score)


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
