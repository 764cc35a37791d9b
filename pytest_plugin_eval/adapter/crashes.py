"""Keeps xdist's report of a crashed worker from the reporters, which would show a case twice."""

from __future__ import annotations

from typing import Any

import pytest

from pytest_plugin_eval.adapter import protocol
from pytest_plugin_eval.engine.ledger import Ledger


class Crashes:
    """Withholds the crash of an item of ours. The ledger notes the lost run, and its case reports it."""

    def __init__(self, config: pytest.Config, ledger: Ledger) -> None:
        self._config = config
        self._ledger = ledger
        self._requeued: set[str] = set()

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport, sched: Any) -> None:
        if crashitem in self._ledger.gates and crashitem not in self._requeued:
            # The worker may have been making a run that the gate waits for.
            self._requeued.add(crashitem)
            sched.mark_test_pending(crashitem)
            protocol.withhold(self._config, report)
            return
        case = crashitem
        if case not in self._ledger.cases:
            case = crashitem.rpartition("[")[0]  # a run's item is named `case[with-1]`
        if crashitem in self._requeued:  # xdist's own report is FAILED in the terminal and an error in JUnit
            report.when = "setup"
            return
        if case not in self._ledger.cases:
            return
        if case == crashitem:  # another worker reports the case; a second crash is shown as an error
            self._requeued.add(case)
            sched.mark_test_pending(case)
        protocol.withhold(self._config, report)
