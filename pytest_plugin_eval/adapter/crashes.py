"""Keeps xdist's report of a crashed worker from the reporters, which would show a case twice."""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from typing import Any

import pytest

from pytest_plugin_eval.engine.ledger import Ledger


class _WithheldError(Exception):
    pass


class Crashes:
    """The ledger notes the lost run, and the case's verdict reports it."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._requeued: set[str] = set()
        self._withheld: pytest.TestReport | None = None

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport, sched: Any) -> None:
        case = crashitem if crashitem in self._ledger.outlines else crashitem.rpartition("[")[0]
        if case not in self._ledger.outlines or crashitem in self._requeued:
            return
        if case == crashitem:
            self._requeued.add(case)
            sched.mark_test_pending(case)
        self._withheld = report

    # xdist logs the report whatever we do. Only an exception stops a hook call, so one wrapper
    # raises before any reporter is reached, and another around it ends the call quietly.
    @pytest.hookimpl(specname="pytest_runtest_logreport", wrapper=True, trylast=True)
    def pytest_withhold_report(self, report: pytest.TestReport) -> Generator[None, object, object]:
        if report is self._withheld:
            raise _WithheldError
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self) -> Generator[None, object, object]:
        with contextlib.suppress(_WithheldError):
            return (yield)
        return []
