"""The labelled lines of which the text of a failure is made."""

from __future__ import annotations

import re

from pytest_plugin_eval.report.layout import wrap
from pytest_plugin_eval.report.text import first_and_last_lines

MARGIN = " " * 12  # where a field's text starts
EVIDENCE, WHOLE_RUN = "evidence", "show"

_MAX_LINES = 14
_TO_BE_COPIED = (f"  {EVIDENCE}:", f"  {WHOLE_RUN}:", "  file:")
_START_OF_TEXT = re.compile(r" {2,4}[a-z]+: +| *(?:│ *)?")


def field(label: str, text: str, limit: int = 600) -> list[str]:
    """A label with its text beside it, cut to size. Empty text gives no line."""
    if not text.strip():
        return []
    lines = []
    margin = f"  {label}: ".ljust(len(MARGIN))
    for line in first_and_last_lines(text, _MAX_LINES, limit):
        lines.append(f"{margin}{line}".rstrip())
        margin = MARGIN
    return lines


def fit_fields(text: str, columns: int) -> list[str]:
    """Wrap a failure's long lines, each under the start of its own text. Paths and commands stay whole."""
    lines = []
    for line in text.expandtabs(4).split("\n"):
        start = _START_OF_TEXT.match(line)
        assert start is not None
        if line.startswith(_TO_BE_COPIED):
            lines.append(line)
            continue
        hanging = re.sub(r"[^│]", " ", start[0]) or "  "
        lines += wrap(line[start.end() :], columns, start[0], hanging)
    return lines
