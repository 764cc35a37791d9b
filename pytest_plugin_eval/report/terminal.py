"""Progress and the closing summary, as lines of plain text."""

from __future__ import annotations

import sys
import textwrap
from pathlib import Path

from pytest_plugin_eval.errors import Problem
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.report import figures, findings, overview, wording
from pytest_plugin_eval.report.case_table import case_table
from pytest_plugin_eval.report.combinations import SideBySide, side_by_side
from pytest_plugin_eval.report.failure import failure_text
from pytest_plugin_eval.report.layout import (
    DEFAULT_COLUMNS,
    TableRow,
    fitted,
    grid,
    join_blocks,
    table,
    width,
    wrap,
    wrap_parts,
)
from pytest_plugin_eval.report.notes import all_runs, arms
from pytest_plugin_eval.report.repeats import by_message
from pytest_plugin_eval.report.routing import Routing, routing
from pytest_plugin_eval.report.text import one_line
from pytest_plugin_eval.results.document import CaseResult, Result, RunResult

__all__ = ["failure_text", "progress_line", "scores_line", "summary_lines"]

_MAX_ITEMS = 10
_MAX_WARNINGS_BESIDE_A_SET = 3  # its many cases would fill the screen
_LONGEST_CAUSE = 2000


def progress_line(case_name: str, arm: Arm, run: RunResult) -> str:
    """The line that is printed when a run ends."""
    parts = [f"{one_line(case_name, 120)}[{wording.run_label(arm, run)}]"]
    if run.score is None:
        parts.append("not measured")
    elif run.graders or run.aborted:  # a run that a test starts itself is not graded
        parts.append(figures.score(run.score))
    parts.append(figures.money(run.cost_usd, run.cost_unknown))
    for grader in run.graders:
        parts.append(f"{wording.verdict_mark(grader)} {one_line(grader.name, 60)}")
    ending = wording.ending(run)
    if ending:
        detail = one_line(wording.ending_detail(run), 160)
        if detail:
            ending += f": {detail}"
        parts.append(f"({ending})")
    if run.reused_from:
        parts.append(f"(reused from {figures.day(run.reused_from)})")
    return "  ".join(parts)


def scores_line(case: CaseResult) -> str:
    """The case's figures on one line, for its pytest report."""
    row = overview.row_of(case)
    score = figures.score(case.aggregates.score)
    if row.contrast:
        parts = [
            f"with {score}",
            f"{row.contrast.arm} {figures.score(row.contrast.score)}",
            str(row.contrast),
        ]
    else:
        parts = [f"score {score}", f"pass rate {figures.percent(case.aggregates.pass_rate)}"]
    parts.append(f"threshold {case.threshold:g}")
    if case.aggregates.fired_rate is not None:
        parts.append(f"fired {row.fired}")
    noun = "run" if row.planned_runs == 1 else "runs"
    return " · ".join([*parts, f"{row.runs} {noun}", _cost(row.cost)])


def summary_lines(
    result: Result,
    columns: int = DEFAULT_COLUMNS,
    *,
    verbose: bool = False,
    with_advice: bool = True,
    with_errors: bool = True,
    for_log: bool = False,
) -> list[str]:
    """The table, findings, routing and footer, for a terminal of this width.

    `verbose` shows every row, column and name. A session gives its advice before the first run, and so
    passes `with_advice=False`, and `with_errors=False` if pytest has printed why runs were not measured.
    `for_log` keeps each error on one line, where it can be searched for.
    """
    for_errors = sys.maxsize if for_log else columns
    blocks = []
    if result.cases:
        blocks += case_table(
            result, columns, verbose=verbose, with_advice=with_advice, with_errors=with_errors
        )
    models = side_by_side(result)
    if models:
        blocks.append(_side_by_side(models, columns))
    has_set = any(case.set_id for case in result.cases)
    for finding in findings.findings(result):
        if finding.title == findings.DID_NOT_LOAD:
            blocks.append(_load_errors(result, for_errors))
        else:
            blocks.append(_finding(finding, columns, has_set, verbose))
    found = routing(result)
    if found:
        blocks.append(_matrix(found, columns))
        for finding in findings.routing_findings(result):
            blocks.append(_finding(finding, columns, has_set, verbose))
    blocks.append(_footer(result, columns, for_errors))
    return join_blocks(blocks)


def _side_by_side(models: SideBySide, columns: int) -> list[str]:
    lines = wrap(f"{models.title} ({models.legend}):", columns)
    rows = [TableRow(label, cells) for label, *cells in [models.header, *models.rows]]
    for line in table(rows, models.sides[1:], columns - 2):
        lines.append(f"  {line}")
    if models.warning:
        lines += wrap(models.warning, columns, "  ")
    return lines


def _load_errors(result: Result, columns: int) -> list[str]:
    """Each message once and whole, with every place that has it."""
    # A case's reasons have paths from where pytest ran. Those of `load_errors` start at each one's suite.
    names = {error.case for error in result.load_errors}
    problems = []
    for case in result.cases:
        if case.name in names and not arms(case):
            problems += case.reasons
    if not problems:
        for error in result.load_errors:
            problems.append(str(Problem(path=Path(error.file), line=error.line, message=error.message)))
    lines = [f"{findings.DID_NOT_LOAD}:"]
    for entry in by_message(problems, every_place=True):
        lines += fitted(textwrap.indent(entry, "  "), columns)
    for plugin in result.suite.plugins:
        if plugin.problem:
            lines += wrap(one_line(f"{plugin.name}: {plugin.problem}", 500), columns, "  ", "    ")
    return lines


def _finding(finding: findings.Finding, columns: int, has_set: bool, verbose: bool) -> list[str]:
    shown = finding.items
    if finding.tone != "bad" and not verbose:
        shown = shown[:_MAX_ITEMS]
        if has_set and finding.tone == "warn":
            shown = shown[:_MAX_WARNINGS_BESIDE_A_SET]
    lines = [f"{finding.title}:"]
    for item in shown:
        lines += wrap(item, columns, "  ", "    ")
    left_out = len(finding.items) - len(shown)
    if left_out:
        lines.append(f"  and {left_out:,} more, in the report")
    return lines


def _matrix(found: Routing, columns: int) -> list[str]:
    title = "Routing (runs, by the skill wanted and the skill chosen):"
    counts = []
    for wanted, row in found.matrix.items():
        runs = [str(cell.runs or "·") for cell in row]
        counts.append([f"  {wanted}", *runs])
    lines = grid([["  wanted \\ chosen", *found.chosen], *counts], "<" + ">" * len(found.chosen))
    if max(map(width, lines)) <= columns:
        return [title, *lines]
    # Too many skills for a grid, most of which would be empty.
    lines = []
    for wanted, row in found.matrix.items():
        went = (f"{name} {cell.runs}" for name, cell in zip(found.chosen, row, strict=True) if cell.runs)
        lines += wrap(f"{wanted} → {', '.join(went)}", columns, "  ", "    ")
    return [title, *lines]


def _footer(result: Result, columns: int, for_errors: int) -> list[str]:
    parts = [findings.status(result).upper(), findings.tally(result)]
    contrast = overview.suite_contrast(result)
    if contrast is None:
        if result.cases or not result.grader_examples:
            parts.append(f"mean score {figures.score(result.aggregates.overall_score)}")
    elif contrast.delta is None:
        parts.append("no Δ")
    else:
        parts.append(f"mean {contrast}")
    parts += [
        figures.duration(result.duration_seconds),
        _cost(figures.money(result.cost_usd, result.cost_unknown)),
    ]
    lines = wrap_parts(parts, columns)
    if len(lines) > 1:  # the verdict on one line, and the figures on the next
        lines = wrap_parts(parts[:2], columns) + wrap_parts(parts[2:], columns)
    for note in findings.caveats(result):
        if note.quote and note.quote == result.partial_detail:  # whole, since it may be told nowhere else
            lines += wrap(f"{note.lead}: {one_line(note.quote, _LONGEST_CAUSE)}", for_errors, rest="  ")
        else:
            lines += wrap(str(note), columns, rest="  ")
    not_started = _runs_not_started(result)
    if not_started:
        lines.append(f"{figures.count(not_started, 'run')} not started")
    if result.scripted:
        lines += wrap(f"SCRIPTED: {findings.SCRIPTED}", columns, rest="  ")
    return lines


def _runs_not_started(result: Result) -> int:
    count = 0
    for case in result.cases:
        for _, run in all_runs(case):
            if run.error and run.error.startswith("not started"):
                count += 1
    return count


def _cost(amount: str) -> str:
    if amount == "unknown":
        return "cost unknown"
    return amount
