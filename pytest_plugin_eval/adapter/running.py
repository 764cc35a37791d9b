"""Runs the items: a case's runs, which pytest's reporters never see, and then its verdict."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal

import pytest

from pytest_plugin_eval.adapter import options
from pytest_plugin_eval.adapter.collection import CaseItem, no_body
from pytest_plugin_eval.adapter.machine import Machine, extensions_for
from pytest_plugin_eval.adapter.planning import Selected, describe_plugins, select
from pytest_plugin_eval.adapter.python_cases import RUN_ARGUMENT, graders_for
from pytest_plugin_eval.adapter.scope import Scope, as_usage_error
from pytest_plugin_eval.adapter.signals import Interruptions
from pytest_plugin_eval.agent.ending import Ending, NotMeasuredError
from pytest_plugin_eval.engine.evaluator import Evaluator
from pytest_plugin_eval.engine.ledger import Ledger, Verdict
from pytest_plugin_eval.engine.plan import Plan
from pytest_plugin_eval.results.index import Slot

SCORES_PROPERTY = "scores"
# A verdict that came right after its runs would keep a worker waiting; one at the end would defeat -x.
_VERDICT_LAG_PER_WORKER = 3


@dataclass(kw_only=True)
class _RunItem:
    plan: Plan
    slot: Slot
    claimed: bool = False


_selected = pytest.StashKey[Selected]()
_run = pytest.StashKey[_RunItem]()
_verdict = pytest.StashKey[Verdict]()


class Running:
    def __init__(
        self,
        scope: Scope,
        machine: Machine,
        ledger: Ledger,
        interruptions: Interruptions,
        *,
        worker: str,
        workers: int,
    ) -> None:
        self._scope = scope
        self._machine = machine
        self._interruptions = interruptions
        self._lag = _VERDICT_LAG_PER_WORKER * workers if workers > 1 else 0
        self._selected: dict[str, Selected] = {}
        self._shares_runs = False
        self.ledger = ledger
        self.worker = worker

    @functools.cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self._machine.planner, self._machine.runner, self.ledger)

    def signals_deferred(self) -> AbstractContextManager[None]:
        return self._interruptions.deferred(lambda: self.evaluator.holds_unstored_run)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if (
            session.testsfailed
            and self.worker == "main"
            and not session.config.option.continue_on_collection_errors
        ):
            return
        with as_usage_error():
            selected = select(session.items, self._scope, self._machine)
            if selected and self.ledger.should_open(self.worker):
                outlines = [each.outline(self._machine) for each in selected]
                plugins, runs = (
                    describe_plugins(selected, self._machine),
                    sum(len(each.slots) for each in selected),
                )
                self.ledger.open(outlines, plugins, self._machine.claude.version, runs)
        self._selected = {each.item.nodeid: each for each in selected}
        # Other modes keep certain tests together on purpose. A worker's own `option.dist` is always "no".
        mode = getattr(session.config.known_args_namespace, "dist", "no")
        self._shares_runs = bool(selected and self._lag) and mode in ("no", "load", "worksteal")
        for each in selected:
            each.item.stash[_selected] = each
            if session.config.pluginmanager.has_plugin("timeout"):  # a case has its own limits
                each.item.add_marker(pytest.mark.timeout(0), append=False)
        session.items[:] = self._with_runs(session.items)

    def _with_runs(self, items: Sequence[pytest.Item]) -> list[pytest.Item]:
        placed: list[pytest.Item] = []
        due: collections.deque[tuple[int, pytest.Item]] = collections.deque()
        for item in items:
            selected = item.stash.get(_selected, None)
            for each in (
                [_run_item(selected, slot) for slot in selected.slots]
                if selected and selected.slots
                else [item]
            ):
                while due and due[0][0] <= len(placed):
                    placed.append(due.popleft()[1])
                placed.append(each)
            if selected and selected.slots:
                due.append((len(placed) + self._lag, item))
        return [*placed, *(item for _, item in due)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        try:
            if nextitem is None and self._shares_runs:
                self._make_spare_runs(None, item)
            if _run in item.stash:
                self._make_run(item, nextitem)
                return True
            if selected := item.stash.get(_selected, None):
                return self._await_verdict(selected, nextitem)
        except NotMeasuredError:  # the controller has gone
            raise KeyboardInterrupt from None
        return None

    def _await_verdict(self, selected: Selected, nextitem: pytest.Item | None) -> bool | None:
        item = selected.item
        self._make_spare_runs(item.nodeid, item)
        verdict = item.stash[_verdict] = self.ledger.verdict(item.nodeid)
        if verdict.cut_off:
            _run_unreported(item, nextitem)
            return True
        figures = verdict.case.aggregates.model_dump(by_alias=True, exclude_none=True)
        item.user_properties += [
            (SCORES_PROPERTY, verdict.scores),
            *((k, str(v)) for k, v in figures.items()),
        ]
        return None

    def _make_spare_runs(self, case: str | None, nextitem: pytest.Item) -> None:
        """xdist queues items on a busy worker, where a run could wait for minutes while this one idles."""
        while slot := self.ledger.unclaimed(case, self._shares_runs):
            item = _run_item(self._selected[slot.case], slot)
            if item.parent is not nextitem.parent:  # an item that does nothing tears the other file down
                _run_unreported(_run_item(self._selected[slot.case], slot), item)
            self._make_run(item, nextitem)

    def _make_run(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        run = item.stash[_run]
        run.claimed = self.ledger.claim(run.slot, self.worker)
        error = _run_unreported(item, nextitem)
        if error and run.claimed:  # no effect if the run has already ended
            is_skip = isinstance(error, pytest.skip.Exception | pytest.xfail.Exception)
            message = str(error) if is_skip else f"set-up failed: {type(error).__name__}: {error}"
            if isinstance(error, pytest.FixtureLookupError):
                message = f"set-up failed: {error.msg or f'fixture {error.argname!r} not found'}"
            self.evaluator.give_up(
                run.slot, NotMeasuredError(Ending.SKIPPED if is_skip else Ending.BROKEN, message)
            )

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if _run in item.stash and not item.stash[_run].claimed:
            pytest.skip("another item made this run")
        verdict = item.stash.get(_verdict, None)
        if verdict and verdict.case.status == "skipped":
            pytest.skip(verdict.case.reasons[0])
        if verdict and verdict.case.status not in ("passed", "failed"):
            pytest.fail(verdict.explanation, pytrace=False)  # in set-up, so that pytest calls it an ERROR
        if isinstance(item, pytest.Function) and (verdict or _run in item.stash):
            item.funcargs[RUN_ARGUMENT] = None  # no fixture: the agent starts once all fixtures are ready

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        if run := pyfuncitem.stash.get(_run, None):
            graders = graders_for(pyfuncitem, run.plan.case, run.plan.graders)
            with self.signals_deferred():
                extensions = extensions_for(pyfuncitem, run.plan.case)
                try:
                    obtained, graded = self.evaluator.evaluate(run.plan, run.slot, graders, extensions)
                except NotMeasuredError as failure:
                    self.evaluator.give_up(run.slot, failure)
                else:
                    self.evaluator.finish(run.plan, run.slot, obtained, graded)
            return True
        if verdict := pyfuncitem.stash.get(_verdict, None):
            if verdict.case.status == "failed":
                pytest.fail(verdict.explanation, pytrace=False)
            return True
        return None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if verdict := item.stash.get(_verdict, None):
            if call.when == "call":
                report.duration = sum(
                    run.duration_seconds for runs in verdict.case.arms.values() for run in runs
                )
            # An outage is no expected failure.
            if verdict.case.status == "error" and hasattr(report, "wasxfail"):
                del report.wasxfail
                report.outcome = "failed"
        return report


def _run_item(selected: Selected, slot: Slot) -> pytest.Function:
    case, parent = selected.item, selected.item.parent
    assert selected.plan is not None
    if isinstance(case, CaseItem):
        body: Callable[..., object] = no_body
    else:
        body = getattr(parent.obj(), case.originalname) if isinstance(parent, pytest.Class) else case.obj
    # pytest has no public way to copy a parametrized item.
    # The row is set afterwards, or its id would be added twice.
    item = type(case).from_parent(
        parent, name=f"{case.name}[{slot.label}]", callobj=body, fixtureinfo=case._fixtureinfo
    )
    if hasattr(case, "callspec"):
        item.callspec = case.callspec
    item.originalname, item.own_markers = case.originalname, list(case.own_markers)
    item.stash[_run] = _RunItem(plan=selected.plan, slot=slot)
    item.stash[options.planned] = True
    return item


def _run_unreported(item: pytest.Item, nextitem: pytest.Item | None) -> BaseException | None:
    """pytest's protocol without its reports, so that counts, JUnit and `--lf` see whole cases."""

    def phase(when: Literal["setup", "call", "teardown"], **arguments: object) -> BaseException | None:
        hook = getattr(item.ihook, f"pytest_runtest_{when}")
        reraise = (pytest.exit.Exception, KeyboardInterrupt)
        call = pytest.CallInfo.from_call(lambda: hook(item=item, **arguments), when, reraise)
        item.ihook.pytest_runtest_makereport(item=item, call=call)
        return call.excinfo.value if call.excinfo else None

    error = phase("setup") or phase("call")
    error_in_teardown = phase("teardown", nextitem=nextitem)
    return error or error_in_teardown
