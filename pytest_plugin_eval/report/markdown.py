"""A summary for a CI job or a pull request, in GitHub's Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from pytest_plugin_eval.report import figures, findings, overview, wording
from pytest_plugin_eval.report.columns import text_columns
from pytest_plugin_eval.report.combinations import side_by_side
from pytest_plugin_eval.report.notes import Note
from pytest_plugin_eval.report.routing import Routing, routing
from pytest_plugin_eval.report.text import one_line
from pytest_plugin_eval.results.document import Result

# Together they stay under a pull request comment's 65,536 characters, far below a job summary's 1 MiB.
_TABLE_CHARACTERS = 36_000
_LIST_CHARACTERS = 3_000
_MATRIX_CHARACTERS = 6_000
_MAX_MATRIX_COLUMNS = 25

_RULES = {"<": ":--", ">": "--:"}
_ICONS = {"passed": "✅", "failed": "❌", "partial": "⚠️", "skipped": "⏭️"}


def render_summary(result: Result) -> str:
    """The summary, with failures first and a count of what does not fit. It ends in a blank line."""
    blocks = _headline(result)
    models = side_by_side(result)
    if models:
        rows = [[_code(label), *cells] for label, *cells in models.rows]
        blocks.append(f"**{models.title}** ({models.legend}). {models.warning}".rstrip())
        blocks.append(_table(models.header, models.sides, rows, _LIST_CHARACTERS))
    if result.cases:
        blocks.append(_cases(result))
    blocks += map(_finding, findings.findings(result))
    found = routing(result)
    if found:
        blocks += ["**Routing** (runs, by the skill wanted and the skill chosen)", _matrix(found)]
        blocks += map(_finding, findings.routing_findings(result))
    return "\n\n".join(blocks) + "\n\n"


def _headline(result: Result) -> list[str]:
    status = findings.status(result)
    facts = [_code(f"{plugin.name} {plugin.version or ''}", 80) for plugin in result.suite.plugins[:10]]
    facts.append(f"mean score **{figures.score(result.aggregates.overall_score)}**")
    contrast = overview.suite_contrast(result)
    if contrast and contrast.delta is not None:
        facts.append(f"mean **{contrast}**")
        if result.suite.against and contrast.arm.has_plugin:
            facts[-1] += f" against {_code(result.suite.against)}"
    facts += [
        figures.duration(result.duration_seconds),
        f"cost {figures.money(result.cost_usd, result.cost_unknown)}",
    ]
    blocks = [f"## {_ICONS[status]} Plugin evals {status}: {findings.tally(result)}", " · ".join(facts)]
    if result.scripted:
        blocks.append(f"> **SCRIPTED:** {findings.SCRIPTED}")
    for note in findings.caveats(result):
        blocks.append(f"> {_note(note)}")
    return blocks


def _cases(result: Result) -> str:
    rows = overview.failures_first(result)
    columns = text_columns(result, rows)
    header, sides = ["STATUS", "CASE"], "<<"
    for column in columns:
        header.append(column.title)
        sides += column.side
    body = []
    for row in rows:
        status = f"{wording.STATUS_MARKS[row.case.status]} {overview.status_words(row.case)}"
        cells = [column.text(row) for column in columns]
        body.append([status, _code(row.title), *cells, "; ".join(map(_note, row.notes))])
    return _table([*header, "NOTES"], sides + "<", body, _TABLE_CHARACTERS)


def _matrix(found: Routing) -> str:
    if len(found.chosen) > _MAX_MATRIX_COLUMNS:
        return f"The matrix of {len(found.chosen) - 1} skills is in the report."
    rows = []
    for wanted, cells in found.matrix.items():
        row = [_code(wanted)]
        for cell in cells:
            if cell.runs and not cell.right:
                row.append(f"**{cell.runs}**")
            else:
                row.append(str(cell.runs or "·"))
        rows.append(row)
    header = ["wanted", *map(_code, found.chosen)]
    return _table(header, "<" + ">" * len(found.chosen), rows, _MATRIX_CHARACTERS)


def _finding(finding: findings.Finding) -> str:
    items = [f"- {_code(item, 500)}" for item in finding.items]
    return f"**{finding.title}**\n\n{_within(items, _LIST_CHARACTERS)}"


def _table(header: Sequence[str], sides: str, rows: Iterable[Sequence[str]], characters: int) -> str:
    rule = [_RULES[side] for side in sides]
    lines = []
    for row in [header, rule, *rows]:
        lines.append(f"| {' | '.join(map(_cell, row))} |")
    return _within(lines, characters)


def _within(lines: list[str], characters: int) -> str:
    """Join as many lines as fit in this many characters, and count the rest."""
    for kept, line in enumerate(lines):
        characters -= len(line) + 1
        if characters < 0:
            return "\n".join([*lines[:kept], "", f"And {len(lines) - kept:,} more, in the report."])
    return "\n".join(lines)


def _cell(markdown: str) -> str:
    # Renderers disagree on whether a backslash can escape the one that escapes a pipe: keep the two apart.
    return markdown.replace("\\|", "\\\u200b|").replace("|", "\\|")


def _note(note: Note) -> str:
    return ": ".join(filter(None, [note.lead, _code(note.short_quote, 500)]))


def _code(text: str, limit: int = 200) -> str:
    """A code span, the only place where GitHub makes no link, mention, emoji or formula of text."""
    line = one_line(text, limit)
    if not line:
        return ""
    if "`" not in line:
        return f"`{line}`"
    fence = "`" * (max(map(len, re.findall("`+", line))) + 1)
    return f"{fence} {line} {fence}"
