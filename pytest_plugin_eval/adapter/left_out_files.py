"""Names the eval files that a search left out, in a session that has no case to run."""

from __future__ import annotations

import pytest

from pytest_plugin_eval.adapter.targets import Targets
from pytest_plugin_eval.report.text import plain


class LeftOutFiles:
    """Prints discovery's warnings at the end. A session with cases prints them before its first run."""

    def __init__(self, targets: Targets) -> None:
        self._targets = targets

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for problem in self._targets.discovery.warnings:
            terminalreporter.write_line(f"warning: {plain(str(problem))}", yellow=True)
