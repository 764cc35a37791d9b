"""Names the plugins in which `--eval-all` found no suite."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

import pytest

from pytest_plugin_eval.adapter.targets import Targets, mentions_evals
from pytest_plugin_eval.report.text import one_line
from pytest_plugin_eval.suite.without_suite import plugins_without_suite

_names_key = pytest.StashKey[list[str]]()


def look_for_untested_plugins(config: pytest.Config, targets: Targets, starts: Iterable[Path]) -> None:
    """Search below these folders, once their suites are known, and name the plugins in the summary."""
    if hasattr(config, "workerinput"):
        return
    tested = set()
    for place, suite in targets.places.items():
        if targets.discovery.has_cases(place) or mentions_evals(place):
            tested.add(suite.root)
            if suite.plugin:
                tested.add(suite.plugin.path)
    folders: set[Path] = set()
    for start in starts:
        if not targets.discovery.suite_at(start):
            folders.update(plugins_without_suite(start, targets.discovery, tested))
    names = [_shown(folder, config.invocation_params.dir) for folder in sorted(folders)]
    if names:
        config.stash[_names_key] = names
        config.pluginmanager.register(_Summary(names))


def untested_plugins(config: pytest.Config) -> list[str] | None:
    """Their folders, or None if there are none."""
    return config.stash.get(_names_key, None)


def _shown(folder: Path, here: Path) -> str:
    if folder == here:
        return folder.name
    return os.path.relpath(folder, here)


class _Summary:
    def __init__(self, names: list[str]) -> None:
        self._names = names

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        # These bring in pydantic and rich, which a session may never need.
        from pytest_plugin_eval.adapter.notices import notice_lines
        from pytest_plugin_eval.report import figures

        names = ", ".join(map(one_line, self._names))
        notice = f"plugin-eval: {figures.count(len(self._names), 'plugin')} with no suite: {names}"
        for line in notice_lines(terminalreporter.config, [notice]):
            terminalreporter.write_line(line, yellow=True)
