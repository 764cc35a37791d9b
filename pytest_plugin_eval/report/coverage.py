"""Puts a result's coverage into words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_plugin_eval.report.text import one_line
from pytest_plugin_eval.results.document import Result

_TITLES = {"mcpTools": "MCP tools"}
_MOST_NAMES = 8


@dataclass(frozen=True, kw_only=True)
class KindCoverage:
    """One kind of part, such as skills."""

    title: str
    used: Mapping[str, int]  # runs, by name
    unused: Sequence[str]

    @property
    def tally(self) -> str:
        return f"{len(self.used)} of {len(self.used) + len(self.unused)}"


def kinds(result: Result) -> list[KindCoverage]:
    """The kinds of which the plugins have any part."""
    found = []
    for kind, counts in (result.coverage or {}).items():
        used = {name: runs for name, runs in counts.items() if runs}
        unused = [name for name in counts if name not in used]
        if counts:
            found.append(KindCoverage(title=_TITLES.get(kind, kind), used=used, unused=unused))
    return found


def coverage_lines(result: Result) -> list[str]:
    """A line for each kind with parts that no run used. The report has every name."""
    lines = []
    for kind in kinds(result):
        if kind.unused:
            total = len(kind.used) + len(kind.unused)
            lines.append(f"{kind.title} ({len(kind.unused)} of {total}): {first_few(kind.unused)}")
    return lines


def first_few(names: Sequence[str]) -> str:
    """The names on one line, as in `a, b and 3 more`."""
    text = ", ".join(one_line(name, 80) for name in names[:_MOST_NAMES])
    if len(names) > _MOST_NAMES:
        text += f" and {len(names) - _MOST_NAMES} more"
    return text
