"""Progress and the closing summary, as lines of plain text."""

from __future__ import annotations

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.report import figures, findings, overview, wording
from pytest_plugin_eval.report.columns import text_columns
from pytest_plugin_eval.report.combinations import SideBySide, side_by_side
from pytest_plugin_eval.report.failure import failure_text
from pytest_plugin_eval.report.routing import Routing, routing
from pytest_plugin_eval.report.text import aligned, column_widths, grid, join_blocks, one_line, width, wrap
from pytest_plugin_eval.results.document import CaseResult, Result, RunResult

__all__ = ["failure_text", "progress_line", "scores_line", "summary_lines"]

_MAX_ITEMS = 20
_MAX_WARNINGS_BESIDE_A_SET = 3  # its many cases would fill the screen
_NARROWEST = 100
_NOTE_INDENT = "    "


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


def summary_lines(result: Result, columns: int = _NARROWEST) -> list[str]:
    """The table, findings, routing and footer. `columns` is the terminal's width; under 100 counts as 100."""
    columns = max(columns, _NARROWEST)
    blocks = []
    if result.cases:
        blocks.append(_table(result, columns))
    models = side_by_side(result)
    if models:
        blocks.append(_side_by_side(models))
    has_set = any(case.set_id for case in result.cases)
    for finding in findings.findings(result):
        blocks.append(_finding(finding, columns, has_set))
    found = routing(result)
    if found:
        blocks.append(_matrix(found, columns))
        for finding in findings.routing_findings(result):
            blocks.append(_finding(finding, columns, has_set))
    blocks.append(_footer(result, columns))
    return join_blocks(blocks)


def _figures(result: Result, rows: list[overview.Row]) -> list[str]:
    """The table without its names and notes: the header, then a line for each row."""
    shown = text_columns(result, rows)
    sides = "".join(column.side for column in shown)
    cells = [[column.title for column in shown]]
    for row in rows:
        cells.append([column.text(row) for column in shown])
    widths = column_widths(cells)
    return [aligned(each, widths, sides) for each in cells]


def _table(result: Result, columns: int) -> list[str]:
    rows = overview.rows(result)
    header, *bodies = _figures(result, rows)
    room = columns - width(f"  {header}  NOTES")
    names = []
    name_width = width("  CASE")
    for row in rows:
        name = f"{wording.STATUS_MARKS[row.case.status]} {row.title}"
        names.append(name)
        if width(name) <= room:
            name_width = max(name_width, width(name))

    def line(name: str, body: str) -> str:
        return aligned([name, body], [name_width, 0], "<<")

    lines = [line("  CASE", f"{header}  NOTES")]
    for row, name, body in zip(rows, names, bodies, strict=True):
        if width(name) <= name_width:
            lines.append(line(name, body))
        else:  # a name is never cut, since people select cases by it
            lines += wrap(name, columns, rest="  ")
            lines.append(line("", body))
        notes = list(map(str, row.notes))
        if notes and width(f"{lines[-1]}  {notes[0]}") <= columns:
            lines[-1] += f"  {notes.pop(0)}"
        for note in notes:
            lines += wrap(note, columns, _NOTE_INDENT, _NOTE_INDENT + "  ")
    if result.suite.against:
        lines += wrap(f"AGAINST is the plugin at {one_line(result.suite.against)}", columns, "  ")
    return lines


def _side_by_side(models: SideBySide) -> list[str]:
    lines = grid([models.header, *models.rows], models.sides)
    if models.warning:
        lines.append(models.warning)
    return [f"{models.title} ({models.legend}):", *(f"  {line}" for line in lines)]


def _finding(finding: findings.Finding, columns: int, has_set: bool) -> list[str]:
    shown = finding.items
    if has_set and finding.tone == "warn":
        shown = shown[:_MAX_WARNINGS_BESIDE_A_SET]
    elif finding.tone != "bad":  # a load error must be mended, so none is left out
        shown = shown[:_MAX_ITEMS]
    lines = [f"{finding.title}:"]
    for item in shown:
        lines += wrap(item, columns, "  ", "    ")
    left_out = len(finding.items) - len(shown)
    if left_out:
        lines.append(f"  and {left_out} more, in the report")
    return lines


def _matrix(found: Routing, columns: int) -> list[str]:
    title = "Routing (runs, by the skill wanted and the skill chosen):"
    counts = []
    for wanted, row in found.matrix.items():
        runs = [str(cell.runs or "·") for cell in row]
        counts.append([f"  {wanted}", *runs])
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
    elif contrast.delta is None:
        parts.append("no Δ")
    else:
        parts.append(f"mean {contrast}")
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
    wrapped = []
    for line in lines:
        wrapped += wrap(line, columns, rest="  ")
    return wrapped


def _cost(amount: str) -> str:
    if amount == "unknown":
        return "cost unknown"
    return amount
