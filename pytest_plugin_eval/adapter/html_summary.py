"""The suite's verdict, for the top of pytest-html's page. That page counts only the tests that ended."""

from __future__ import annotations

import html
import os
import urllib.parse
from pathlib import Path

from pytest_plugin_eval.report import findings
from pytest_plugin_eval.report.text import plain
from pytest_plugin_eval.results.document import Result


def html_summary(result: Result, report: Path | None, page: Path) -> list[str]:
    """Paragraphs of HTML for the page at `page`. The link is relative, so the two can be moved together."""
    lines = [str(note) for note in findings.caveats(result)]
    if result.scripted:
        lines.append(f"SCRIPTED: {findings.SCRIPTED}")
    if result.partial:
        lines.append(findings.HOW_TO_RESUME)
    paragraphs = [f"<p><strong>Plugin evals {findings.status(result)}: {findings.tally(result)}</strong></p>"]
    paragraphs += [f"<p>{html.escape(plain(line))}</p>" for line in lines]
    if report:
        address = urllib.parse.quote(os.fsencode(os.path.relpath(report, page.parent)))
        paragraphs.append(f'<p><a href="{address}">Open the report of the plugin evals</a></p>')
    return paragraphs
