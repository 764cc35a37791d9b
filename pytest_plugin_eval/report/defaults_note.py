"""Says what each `defaults.yaml` sets, so that no file changes a suite's runs unnoticed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from pytest_plugin_eval.errors import shown_path
from pytest_plugin_eval.report import figures

_MOST_FILES = 5


def defaults_lines(cases: Iterable[Mapping[str, Path]]) -> list[str]:
    """A line for each file. `cases` has the `Case.inherited` of each case."""
    fields: dict[Path, dict[str, None]] = {}
    users: Counter[Path] = Counter()
    for inherited in cases:
        users.update(set(inherited.values()))
        for field, file in inherited.items():
            fields.setdefault(file, {})[field] = None
    lines = []
    for file in sorted(fields)[:_MOST_FILES]:
        lines.append(
            f"{shown_path(file)} sets {', '.join(fields[file])} for {figures.count(users[file], 'case')}"
        )
    if len(fields) > _MOST_FILES:
        lines.append(f"and {figures.count(len(fields) - _MOST_FILES, 'more file')} of defaults")
    return lines
