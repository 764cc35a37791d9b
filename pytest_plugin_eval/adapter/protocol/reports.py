"""Keeps reports from pytest's reporters, and corrects what those count."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field

import pytest

_PLUGIN = "plugin-eval-protocol"
_ABOUT_CASE = "plugin_eval_case"


def log_teardown_failure(report: pytest.TestReport, case: str, scheduled: pytest.Item) -> None:
    """Report a failed teardown of `case` under the node id of the scheduled item.

    xdist refuses a report of any item but the one that it scheduled. Extra attributes do get through.
    """
    setattr(report, _ABOUT_CASE, case)
    report.nodeid, report.location = scheduled.nodeid, scheduled.location
    scheduled.ihook.pytest_runtest_logreport(report=report)


def subject_of(report: pytest.TestReport) -> str:
    """The node id of the test or case that a report is about."""
    return str(getattr(report, _ABOUT_CASE, report.nodeid))


def report_as_error(report: pytest.TestReport) -> None:
    """Turn the report of a test that raised into an ERROR, whatever its `xfail` mark says.

    To pytest and its reporters, an error is a failure outside the call.
    """
    report.outcome = "failed"
    if report.when == "call":
        report.when = "setup"
    if hasattr(report, "wasxfail"):
        del report.wasxfail


def leave_out_of_progress(session: pytest.Session, items: int, unreported: int) -> None:
    """Take the unreported items out of the total behind the progress percentage.

    The terminal's percentage is of `testscollected`, which xdist sets from its workers' items.
    """
    session.testscollected = items - unreported


def withhold(config: pytest.Config, report: pytest.TestReport) -> None:
    """Keep this report from every reporter when it is logged.

    xdist logs the report of a crashed item whatever `pytest_handlecrashitem` does.
    """
    interceptor_of(config).withheld = report


@dataclass(kw_only=True)
class _Watch:
    """Collects the reports that are logged while an item runs, which are those of its subtests."""

    item: pytest.Item
    last_raised: BaseException | None = None  # a report does not hold its exception
    errors: list[BaseException] = field(default_factory=list)
    sections: list[tuple[str, str]] = field(default_factory=list)

    def note(self, report: pytest.TestReport) -> None:
        self.sections += [section for section in report.sections if section[0].endswith(" call")]
        if report.failed:
            error = self.last_raised or AssertionError(report.longreprtext)
            label = (report.head_line or "").removeprefix(report.location[2]).strip()
            error.add_note(f"in the subtest {label}")
            self.errors.append(error)

    def take_errors(self) -> list[BaseException]:
        taken, self.errors = self.errors, []
        return taken


class _WithheldError(Exception):
    """Ends the logging of a report before a reporter gets it."""


class _Interceptor:
    """The hooks behind `withhold` and `_Watch`. It is registered when first needed."""

    def __init__(self) -> None:
        self.withheld: pytest.TestReport | None = None
        self.watch: _Watch | None = None

    @contextlib.contextmanager
    def watching(self, item: pytest.Item) -> Iterator[_Watch]:
        self.watch = _Watch(item=item)
        try:
            yield self.watch
        finally:
            self.watch = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, object, object]:
        if self.watch:
            self.watch.last_raised = call.excinfo.value if call.excinfo else None
        return (yield)

    # Only an exception stops a hook call. So one wrapper raises before any reporter is reached, and
    # another around it ends the call quietly. Both are outermost, so no other wrapper sees the exception.
    @pytest.hookimpl(specname="pytest_runtest_logreport", wrapper=True, tryfirst=True)
    def pytest_runtest_logreport_1_stop(self, report: pytest.TestReport) -> Generator[None, object, object]:
        if report is self.withheld:
            raise _WithheldError
        if self.watch and report.nodeid == self.watch.item.nodeid:
            self.watch.note(report)
            raise _WithheldError
        return (yield)

    @pytest.hookimpl(specname="pytest_runtest_logreport", wrapper=True, tryfirst=True)
    def pytest_runtest_logreport_2_end_quietly(self) -> Generator[None, object, object]:
        """pluggy registers methods by name, and calls the last one first."""
        with contextlib.suppress(_WithheldError):
            return (yield)
        return []


def interceptor_of(config: pytest.Config) -> _Interceptor:
    """The session's interceptor of reports, registered on the first call."""
    interceptor: _Interceptor | None = config.pluginmanager.get_plugin(_PLUGIN)
    if interceptor is None:
        interceptor = _Interceptor()
        config.pluginmanager.register(interceptor, _PLUGIN)
    return interceptor
