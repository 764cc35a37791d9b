"""Keeps xdist's report of a crashed worker from the reporters, which would show a case twice."""

from __future__ import annotations

from typing import Any

import pytest

from pytest_plugin_eval.adapter import protocol
from pytest_plugin_eval.engine.ledger import Ledger


class Crashes:
    """The ledger notes the lost run, and the case's verdict reports it."""

    def __init__(self, config: pytest.Config, ledger: Ledger) -> None:
        self._config = config
        self._ledger = ledger
        self._requeued: set[str] = set()

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport, sched: Any) -> None:
        case = crashitem if crashitem in self._ledger.outlines else crashitem.rpartition("[")[0]
        if case not in self._ledger.outlines or crashitem in self._requeued:
            return
        if case == crashitem:
            self._requeued.add(case)
            sched.mark_test_pending(case)
        protocol.withhold(self._config, report)
