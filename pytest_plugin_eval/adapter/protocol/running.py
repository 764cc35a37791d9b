"""Runs an item that no reporter sees, so that counts, JUnit and `--lf` are of whole cases."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

import pytest

from pytest_plugin_eval.adapter.protocol.reports import interceptor_of

Phase = Literal["setup", "call", "teardown"]
_ENDS_THE_SESSION = (pytest.exit.Exception, KeyboardInterrupt)


@dataclass(kw_only=True)
class Observed:
    """What pytest would have reported of an item."""

    setup_error: BaseException | None = None
    errors: list[BaseException] = field(default_factory=list)  # of the call, and of subtests
    teardown_error: BaseException | None = None  # of its own fixtures
    shared_teardown: pytest.TestReport | None = None  # set if a fixture of a wider scope failed
    output: dict[str, str] = field(default_factory=dict)  # by section title


def run_unreported(item: pytest.Item, sibling: pytest.Item, nextitem: pytest.Item | None) -> Observed:
    """Set up, call and tear down an item, and return what happened without reporting it.

    pytest's own `runtestprotocol` is private, and gives reports without their exceptions.

    `sibling` is any other item of the same parent. Tearing down as if it came next ends only this
    item's own fixtures, whose failures are its own. Those of a module or session are torn down after.
    """
    observed = Observed()
    with interceptor_of(item.config).watching(item) as watch:
        _, observed.setup_error = _run_phase(item, "setup")
        with _xfail_ignored(item.config):
            if observed.setup_error is None:
                _, error = _run_phase(item, "call")
                observed.errors += [*watch.take_errors(), *filter(None, [error])]
            report, observed.teardown_error = _run_phase(item, "teardown", nextitem=sibling)
            observed.errors += watch.take_errors()
            for title, text in (*report.sections, *watch.sections):
                observed.output[title] = observed.output.get(title, "") + text
    observed.shared_teardown = leave_for(item, nextitem)
    item.funcargs = {}  # type: ignore[attr-defined]  # as pytest does, so that fixtures can be freed
    return observed


def leave_for(item: pytest.Item, nextitem: pytest.Item | None) -> pytest.TestReport | None:
    """Tear down what is set up and `nextitem` does not share. Returns the report if that failed.

    pytest does this at the end of each test, for the test that it was told comes next. The public
    teardown hook cannot be called twice for one item: the logging plugin fails the second time.
    """
    state = item.session._setupstate
    call = pytest.CallInfo.from_call(lambda: state.teardown_exact(nextitem), "teardown", _ENDS_THE_SESSION)
    if call.excinfo is None:
        return None
    with _xfail_ignored(item.config):
        report: pytest.TestReport = item.ihook.pytest_runtest_makereport(item=item, call=call)
    if report.failed:
        return report
    return None


def run_out_of_turn(item: pytest.Item, nextitem: pytest.Item) -> None:
    """Run an item that xdist did not schedule on this worker.

    This goes through the hook, since its wrappers apply an item's own warning filters and time limit.
    """
    item.config.hook.pytest_runtest_protocol(item=item, nextitem=nextitem)


def unraised_failures(item: pytest.Item) -> list[BaseException]:
    """What has gone wrong since the last look, and would fail `item` although nothing was raised.

    pytest looks once, at the end of a test. Looking after each grader tells which of them it was.
    """
    errors = []
    watch = interceptor_of(item.config).watch
    if watch:
        errors += watch.take_errors()
    # These two turn what they have queued into warnings, which raise under `filterwarnings = error`.
    for name in ("threadexception", "unraisableexception"):
        plugin = item.config.pluginmanager.get_plugin(name)
        if plugin:
            try:
                with _failed_asserts_raise():
                    plugin.pytest_runtest_call(item)
            except Exception as error:
                errors.append(error)
    with _xfail_ignored(item.config):
        _, changed = _report_on(item, "call", lambda: None)
    if changed:
        errors.append(changed)
    return errors


@contextlib.contextmanager
def _failed_asserts_raise() -> Iterator[None]:
    """pytest only warns of an assert that failed in a thread, which would pass a wrong answer."""
    with warnings.catch_warnings():
        warnings.filterwarnings(
            "error", r"(?s).*\n(AssertionError|Failed)\b", pytest.PytestUnhandledThreadExceptionWarning
        )
        yield


def _run_phase(
    item: pytest.Item, when: Phase, **arguments: object
) -> tuple[pytest.TestReport, BaseException | None]:
    hook = getattr(item.ihook, f"pytest_runtest_{when}")
    return _report_on(item, when, lambda: hook(item=item, **arguments))


def _report_on(
    item: pytest.Item, when: Phase, action: Callable[[], object]
) -> tuple[pytest.TestReport, BaseException | None]:
    """Do `action` as one phase of the item. Return its report, and the error that failed it."""
    call = pytest.CallInfo.from_call(action, when, _ENDS_THE_SESSION)
    raised = call.excinfo.value if call.excinfo else None
    report: pytest.TestReport = item.ihook.pytest_runtest_makereport(item=item, call=call)
    # A plugin such as pytest-check fails a test by changing its report, with nothing raised.
    if report.failed and (raised is None or call.excinfo is None or call.excinfo.value is not raised):
        changed = AssertionError(str(call.excinfo.value) if call.excinfo else report.longreprtext)
        if raised:
            return report, BaseExceptionGroup("", [raised, changed])
        return report, changed
    return report, raised


@contextlib.contextmanager
def _xfail_ignored(config: pytest.Config) -> Iterator[None]:
    """Turn `xfail` marks off for a while.

    An `xfail` mark is about the whole case. Left on, it would turn a run's failures into skips.
    """
    before, config.option.runxfail = config.option.runxfail, True
    try:
        yield
    finally:
        config.option.runxfail = before
