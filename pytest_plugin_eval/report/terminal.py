"""Progress and the closing summary, as lines of plain text."""

from __future__ import annotations

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.report import figures, findings, overview, wording
from pytest_plugin_eval.report.failure import failure_text
from pytest_plugin_eval.report.routing import Routing, routing
from pytest_plugin_eval.report.text import aligned, column_widths, grid, one_line, width, wrap
from pytest_plugin_eval.results.document import CaseResult, Result, RunResult

__all__ = ["failure_text", "progress_line", "scores_line", "summary_lines"]

_MAX_ITEMS = 20
_NARROWEST = 100
_NOTE_INDENT = "    "


def progress_line(case_name: str, arm: Arm, run: RunResult) -> str:
    is_graded = bool(run.graders or run.aborted)  # a test's own run is not
    parts = [
        f"{one_line(case_name, 120)}[{wording.run_label(arm, run)}]",
        *(["not measured"] if run.score is None else [figures.score(run.score)] * is_graded),
        figures.money(run.cost_usd, run.cost_unknown),
        *(f"{wording.verdict_mark(grader)} {one_line(grader.name, 60)}" for grader in run.graders),
    ]
    if words := wording.ending(run):
        detail = one_line(wording.ending_detail(run), 160)
        parts.append(f"({words}: {detail})" if detail else f"({words})")
    if run.reused_from:
        parts.append(f"(reused from {figures.day(run.reused_from)})")
    return "  ".join(parts)


def scores_line(case: CaseResult) -> str:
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
    runs = f"{row.runs} run{'' if row.planned_runs == 1 else 's'}"
    return " · ".join([*parts, runs, _cost(row.cost)])


def summary_lines(result: Result, columns: int = _NARROWEST) -> list[str]:
    """The table, findings, routing and footer. `columns` is the terminal's width; under 100 counts as 100."""
    columns = max(columns, _NARROWEST)
    blocks = [_table(result, columns)] if result.cases else []
    blocks += [_finding(finding, columns) for finding in findings.findings(result)]
    if found := routing(result):
        blocks.append(_matrix(found, columns))
        blocks += [_finding(finding, columns) for finding in findings.routing_findings(result)]
    blocks.append(_footer(result, columns))
    return [line for block in blocks for line in ["", *block]][1:]


def _table(result: Result, columns: int) -> list[str]:
    rows = overview.rows(result)
    figure_columns = overview.figure_columns(result)
    sides = "".join(column.side for column in figure_columns)
    cells = [[column.title for column in figure_columns]]
    cells += [[column.cell(row) for column in figure_columns] for row in rows]
    widths = column_widths(cells)
    header, *bodies = (aligned(each, widths, sides) for each in cells)
    names = [f"{wording.STATUS_MARKS[row.case.status]} {row.title}" for row in rows]
    room = columns - width(f"  {header}  NOTES")
    name_width = max(width(name) for name in ["  CASE", *names] if width(name) <= max(room, 6))

    def line(name: str, body: str) -> str:
        return aligned([name, body], [name_width, 0], "<<")

    lines = [line("  CASE", f"{header}  NOTES")]
    for row, name, body in zip(rows, names, bodies, strict=True):
        # A name is never cut, since people select cases by it: one that is too long gets its own line.
        fits = width(name) <= name_width
        lines += [line(name, body)] if fits else [*wrap(name, columns, rest="  "), line("", body)]
        notes = list(map(str, row.notes))
        if notes and width(f"{lines[-1]}  {notes[0]}") <= columns:
            lines[-1] += f"  {notes.pop(0)}"
        for note in notes:
            lines += wrap(note, columns, _NOTE_INDENT, _NOTE_INDENT + "  ")
    if result.suite.against:
        lines += wrap(f"AGAINST is the plugin at {one_line(result.suite.against)}", columns, "  ")
    return lines


def _finding(finding: findings.Finding, columns: int) -> list[str]:
    # A load error must be mended, so none is left out.
    shown = finding.items if finding.tone == "bad" else finding.items[:_MAX_ITEMS]
    lines = [f"{finding.title}:"]
    lines += [line for item in shown for line in wrap(item, columns, "  ", "    ")]
    if left_out := len(finding.items) - len(shown):
        lines.append(f"  and {left_out} more, in the report")
    return lines


def _matrix(found: Routing, columns: int) -> list[str]:
    title = "Routing (runs, by the skill wanted and the skill chosen):"
    counts = [
        [f"  {wanted}", *(str(cell.runs or "·") for cell in row)] for wanted, row in found.matrix.items()
    ]
    lines = grid([["  wanted \\ chosen", *found.chosen], *counts], "<" + ">" * len(found.chosen))
    if width(lines[0]) <= columns:
        return [title, *lines]
    # Too many skills for a grid, most of which would be empty.
    lines = []
    for wanted, row in found.matrix.items():
        went = (f"{name} {cell.runs}" for name, cell in zip(found.chosen, row, strict=True) if cell.runs)
        lines += wrap(f"{wanted} → {', '.join(went)}", columns, "  ", "    ")
    return [title, *lines]


def _footer(result: Result, columns: int) -> list[str]:
    parts = [findings.status(result).upper(), findings.tally(result)]
    contrast = overview.suite_contrast(result)
    if contrast is None:
        parts.append(f"mean score {figures.score(result.aggregates.overall_score)}")
    else:
        parts.append("no Δ" if contrast.delta is None else f"mean {contrast}")
    parts += [
        figures.duration(result.duration_seconds),
        _cost(figures.money(result.cost_usd, result.cost_unknown)),
    ]
    lines = [" · ".join(parts)]
    if width(lines[0]) > columns:
        lines = [" · ".join(parts[:2]), " · ".join(parts[2:])]
    lines += map(str, findings.caveats(result))
    if result.scripted:
        lines.append(f"SCRIPTED: {findings.SCRIPTED}")
    return [wrapped for line in lines for wrapped in wrap(line, columns, rest="  ")]


def _cost(amount: str) -> str:
    return "cost unknown" if amount == "unknown" else amount
