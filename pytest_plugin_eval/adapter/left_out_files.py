"""Names the eval files that a search left out, in a session that has no case to run."""

from __future__ import annotations

import pytest

from pytest_plugin_eval.adapter.targets import Targets
from pytest_plugin_eval.report.text import plain


class LeftOutFiles:
    """A session with cases prints these warnings with its others, before the first run."""

    def __init__(self, scope: Targets) -> None:
        self._scope = scope

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for problem in self._scope.discovery.warnings:
            terminalreporter.write_line(f"warning: {plain(str(problem))}", yellow=True)
