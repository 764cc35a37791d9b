"""All that imitates pytest's protocol, or leans on something private in pytest or xdist.

When a new release of either breaks this package, look here first. Each piece says why it is needed.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pytest

if TYPE_CHECKING:
    from execnet import Channel

Phase = Literal["setup", "call", "teardown"]
_PLUGIN = "plugin-eval-protocol"
# xdist offers a plugin no channel of its own, but execnet can carry one in `workerinput`, under this key.
CHANNEL = "plugin_eval_ledger"
_ABOUT_CASE = "plugin_eval_case"


# Items.


def copy_item(case: pytest.Function, name: str, body: Callable[..., object]) -> pytest.Function:
    """pytest has no public way to copy a parametrized item."""
    item = type(case).from_parent(case.parent, name=name, callobj=body, fixtureinfo=case._fixtureinfo)
    if hasattr(case, "callspec"):  # set afterwards, or the row's id would be added to the name twice
        item.callspec = case.callspec
    item.originalname, item.own_markers = case.originalname, list(case.own_markers)
    return item


def fixture_functions(item: pytest.Function) -> list[object]:
    """Before set-up, only the private fixture information says which fixtures an item will get."""
    by_name = item._fixtureinfo.name2fixturedefs
    return [definition.func for name in sorted(by_name) for definition in by_name[name]]


def drop_fixtures(item: pytest.Function) -> None:
    """pytest sets up whatever `fixturenames` lists. The list is shared, so it is replaced, not emptied."""
    item.fixturenames = []


def reserve_argument(item: pytest.Function, name: str) -> None:
    """pytest looks for no fixture of a name that is already in `funcargs`."""
    item.funcargs[name] = None


# Running an item that no reporter sees, so that counts, JUnit and `--lf` are of whole cases.


@dataclass(kw_only=True)
class Observed:
    """What pytest would have reported of an item."""

    setup_error: BaseException | None = None
    errors: list[BaseException] = field(default_factory=list)  # of the call, and of its own fixtures
    shared_teardown: pytest.TestReport | None = None  # set if a fixture of a wider scope failed
    output: dict[str, str] = field(default_factory=dict)  # by section title


def run_unreported(item: pytest.Item, sibling: pytest.Item, nextitem: pytest.Item | None) -> Observed:
    """pytest's own `runtestprotocol` is private, and gives reports without their exceptions.

    `sibling` is any other item of the same parent. Tearing down as if it came next ends only this
    item's own fixtures, whose failures are its own. Those of a module or session are torn down after.
    """
    observed = Observed()
    with _protocol_of(item.config).watching(item) as watch:
        _, observed.setup_error = _run_phase(item, "setup")
        with _xfail_ignored(item.config):
            if observed.setup_error is None:
                _, error = _run_phase(item, "call")
                observed.errors += [*watch.take_errors(), *filter(None, [error])]
            report, error = _run_phase(item, "teardown", nextitem=sibling)
            observed.errors += [*watch.take_errors(), *filter(None, [error])]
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
    return report if report.failed else None


def log_teardown_failure(report: pytest.TestReport, case: str, scheduled: pytest.Item) -> None:
    """xdist refuses a report of any item but the one that it scheduled. Extra attributes do get through."""
    setattr(report, _ABOUT_CASE, case)
    report.nodeid, report.location = scheduled.nodeid, scheduled.location
    scheduled.ihook.pytest_runtest_logreport(report=report)


def subject_of(report: pytest.TestReport) -> str:
    """The node id of the test or case that a report is about."""
    return str(getattr(report, _ABOUT_CASE, report.nodeid))


def run_out_of_turn(item: pytest.Item, nextitem: pytest.Item) -> None:
    """Through the hook, since its wrappers apply an item's own warning filters and time limit."""
    item.config.hook.pytest_runtest_protocol(item=item, nextitem=nextitem)


_ENDS_THE_SESSION = (pytest.exit.Exception, KeyboardInterrupt)


def _run_phase(
    item: pytest.Item, when: Phase, **arguments: object
) -> tuple[pytest.TestReport, BaseException | None]:
    hook = getattr(item.ihook, f"pytest_runtest_{when}")
    return _report_on(item, when, lambda: hook(item=item, **arguments))


def _report_on(
    item: pytest.Item, when: Phase, action: Callable[[], object]
) -> tuple[pytest.TestReport, BaseException | None]:
    call = pytest.CallInfo.from_call(action, when, _ENDS_THE_SESSION)
    raised = call.excinfo.value if call.excinfo else None
    report: pytest.TestReport = item.ihook.pytest_runtest_makereport(item=item, call=call)
    # A plugin such as pytest-check fails a test by changing its report, with nothing raised.
    if report.failed and (raised is None or call.excinfo is None or call.excinfo.value is not raised):
        changed = AssertionError(str(call.excinfo.value) if call.excinfo else report.longreprtext)
        return report, BaseExceptionGroup("", [raised, changed]) if raised else changed
    return report, raised


@contextlib.contextmanager
def _xfail_ignored(config: pytest.Config) -> Iterator[None]:
    """An `xfail` mark is about the whole case. Left on, it would turn a run's failures into skips."""
    before, config.option.runxfail = config.option.runxfail, True
    try:
        yield
    finally:
        config.option.runxfail = before


# Failures that a test does not raise.


def unraised_failures(item: pytest.Item) -> list[BaseException]:
    """What has gone wrong since the last look, and would fail `item` although nothing was raised.

    pytest looks once, at the end of a test. Looking after each grader tells which of them it was.
    """
    protocol = _protocol_of(item.config)
    errors = protocol.watch.take_errors() if protocol.watch else []
    # These two turn what they have queued into warnings, which raise under `filterwarnings = error`.
    for name in ("threadexception", "unraisableexception"):
        if plugin := item.config.pluginmanager.get_plugin(name):
            try:
                plugin.pytest_runtest_call(item)
            except Exception as error:
                errors.append(error)
    with _xfail_ignored(item.config):
        _, changed = _report_on(item, "call", lambda: None)
    return [*errors, changed] if changed else errors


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


# Keeping a report from the reporters.


def withhold(config: pytest.Config, report: pytest.TestReport) -> None:
    """xdist logs the report of a crashed item whatever `pytest_handlecrashitem` does."""
    _protocol_of(config).withheld = report


class _WithheldError(Exception):
    pass


class _Protocol:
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


def _protocol_of(config: pytest.Config) -> _Protocol:
    protocol: _Protocol | None = config.pluginmanager.get_plugin(_PLUGIN)
    if protocol is None:
        protocol = _Protocol()
        config.pluginmanager.register(protocol, _PLUGIN)
    return protocol


def leave_out_of_progress(session: pytest.Session, items: int, unreported: int) -> None:
    """The terminal's percentage is of `testscollected`, which xdist sets from its workers' items."""
    session.testscollected = items - unreported


# xdist.


def open_channel(node: Any) -> tuple[Channel, str]:
    """A channel to a worker, and the worker's name. Both come from xdist's undocumented node."""
    channel = node.workerinput[CHANNEL] = node.gateway.newchannel()
    return channel, node.gateway.id


def distribution_mode(config: pytest.Config) -> str:
    """A worker's own `option.dist` is always "no", so this reads the command line as first parsed."""
    return str(getattr(config.known_args_namespace, "dist", "no"))


def load_conftest(config: pytest.Config, path: Path) -> None:
    """The controller collects nothing, so it has only the conftests at or above the paths it was given."""
    config.pluginmanager._loadconftestmodules(
        path,
        config.getoption("importmode"),
        config.rootpath,
        consider_namespace_packages=config.getini("consider_namespace_packages"),
    )
