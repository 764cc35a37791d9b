"""A summary for a CI job or a pull request, in GitHub's Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from pytest_plugin_eval.report import figures, findings, overview, wording
from pytest_plugin_eval.report.notes import Note
from pytest_plugin_eval.report.routing import Routing, routing
from pytest_plugin_eval.report.text import one_line
from pytest_plugin_eval.results.document import Result

# Together they stay under a pull request comment's 65,536 characters, far below a job summary's 1 MiB.
_TABLE_CHARACTERS = 36_000
_LIST_CHARACTERS = 3_000
_MATRIX_CHARACTERS = 6_000
_MAX_MATRIX_COLUMNS = 25

_ICONS = {"passed": "✅", "failed": "❌", "partial": "⚠️", "skipped": "⏭️"}


def render_summary(result: Result) -> str:
    """Failures come first, and what does not fit is counted. It ends in a blank line, to be appended to."""
    blocks = _headline(result)
    if result.cases:
        blocks.append(_cases(result))
    blocks += map(_finding, findings.findings(result))
    if found := routing(result):
        blocks += ["**Routing** (runs, by the skill wanted and the skill chosen)", _matrix(found)]
        blocks += map(_finding, findings.routing_findings(result))
    return "\n\n".join(blocks) + "\n\n"


def _headline(result: Result) -> list[str]:
    status = findings.status(result)
    facts = [_code(f"{plugin.name} {plugin.version or ''}", 80) for plugin in result.suite.plugins[:10]]
    facts.append(f"mean score **{figures.score(result.aggregates.overall_score)}**")
    if (contrast := overview.suite_contrast(result)) and contrast.delta is not None:
        against = f" against {_code(result.suite.against)}" if result.suite.against else ""
        facts.append(f"mean **{contrast}**{against}")
    facts += [
        figures.duration(result.duration_seconds),
        f"cost {figures.money(result.cost_usd, result.cost_unknown)}",
    ]
    blocks = [f"## {_ICONS[status]} Plugin evals {status}: {findings.tally(result)}", " · ".join(facts)]
    if result.scripted:
        blocks.append(f"> **SCRIPTED:** {findings.SCRIPTED}")
    return blocks + [f"> {_note(note)}" for note in findings.caveats(result)]


def _cases(result: Result) -> str:
    columns = overview.figure_columns(result)
    rows = [
        [
            f"{wording.STATUS_MARKS[row.case.status]} {overview.status_words(row.case)}",
            _code(row.title),
            *(column.cell(row) for column in columns),
            "; ".join(map(_note, row.notes)),
        ]
        for row in overview.failures_first(result)
    ]
    header = ["STATUS", "CASE", *(column.title for column in columns), "NOTES"]
    return _table(header, f"<<{''.join(column.side for column in columns)}<", rows, _TABLE_CHARACTERS)


def _matrix(found: Routing) -> str:
    if len(found.chosen) > _MAX_MATRIX_COLUMNS:
        return f"The matrix of {len(found.chosen) - 1} skills is in the report."
    rows = [
        [_code(wanted), *(str(c.runs or "·") if c.right or not c.runs else f"**{c.runs}**" for c in cells)]
        for wanted, cells in found.matrix.items()
    ]
    return _table(
        ["wanted", *map(_code, found.chosen)], "<" + ">" * len(found.chosen), rows, _MATRIX_CHARACTERS
    )


def _finding(finding: findings.Finding) -> str:
    items = [f"- {_code(item, 500)}" for item in finding.items]
    return f"**{finding.title}**\n\n{_within(items, _LIST_CHARACTERS)}"


def _table(header: Sequence[str], sides: str, rows: Iterable[Sequence[str]], characters: int) -> str:
    rule = [":--" if side == "<" else "--:" for side in sides]
    return _within([f"| {' | '.join(map(_cell, row))} |" for row in [header, rule, *rows]], characters)


def _within(lines: list[str], characters: int) -> str:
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
    if "`" not in line:
        return f"`{line}`" if line else ""
    fence = "`" * (max(map(len, re.findall("`+", line))) + 1)
    return f"{fence} {line} {fence}"
