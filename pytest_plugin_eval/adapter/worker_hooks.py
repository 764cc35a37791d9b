"""Runs the items: a case's runs, which pytest's reporters never see, and then the case's own item."""

from __future__ import annotations

import collections
import functools
import os
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import pytest

from pytest_plugin_eval.adapter import options, protocol
from pytest_plugin_eval.adapter.collection import CaseItem, no_body
from pytest_plugin_eval.adapter.gates.hooks import Gates
from pytest_plugin_eval.adapter.outcomes import setup_failure, translated
from pytest_plugin_eval.adapter.planning import Selected, plan_session, select
from pytest_plugin_eval.adapter.printing import SCORES_PROPERTY, for_terminal
from pytest_plugin_eval.adapter.protocol import package_metadata
from pytest_plugin_eval.adapter.python_cases import RUN_ARGUMENT, graders_for
from pytest_plugin_eval.adapter.resources import Resources, extensions_for, files_of_hook
from pytest_plugin_eval.adapter.signals import Interruptions
from pytest_plugin_eval.adapter.targets import Targets, as_usage_error
from pytest_plugin_eval.engine.controller import CaseOutcome, Controller
from pytest_plugin_eval.engine.messages import OpenSession
from pytest_plugin_eval.engine.plan import Plan
from pytest_plugin_eval.engine.replaying import outlook
from pytest_plugin_eval.engine.worker import Obtained, Worker
from pytest_plugin_eval.grading.grade import Graded, after_teardown
from pytest_plugin_eval.grading.grader import Grader
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import NotMeasuredError
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.report.notes import all_runs
from pytest_plugin_eval.report.text import excerpt
from pytest_plugin_eval.report.wording import run_label
from pytest_plugin_eval.suite.plugin_files import surveys

RESULT_HOOKS = "plugin_eval_result_hooks"
# How many items after its runs a case's own item comes. Right after them it would keep a worker waiting,
# and at the end of the session it would defeat -x.
_CASE_LAG_PER_WORKER = 3
_MAX_OUTPUT_CHARACTERS = 20_000  # of each section of a run's output


@dataclass(kw_only=True)
class _RunItem:
    """What an item that stands for one run carries through its set-up, call and teardown."""

    plan: Plan
    slot: Slot
    case: pytest.Function
    graders: Sequence[Grader] = ()
    obtained: Obtained | None = None  # set, with `graded`, once the call has made and graded the run
    graded: Sequence[Graded] = ()


_selected = pytest.StashKey[Selected]()
_run = pytest.StashKey[_RunItem]()
_outcome = pytest.StashKey[CaseOutcome]()


class WorkerHooks:
    """Plays a worker's part, which without xdist is played by the only process.

    After collection it puts an item for each run before each case. A run's item is claimed in the ledger,
    set up, called and torn down, and only then finished. The case's own item then reports the outcome.
    """

    def __init__(
        self,
        targets: Targets,
        resources: Resources,
        controller: Controller,
        interruptions: Interruptions,
        gates: Gates,
        *,
        workers: int,
    ) -> None:
        self._targets = targets
        self._resources = resources
        self._interruptions = interruptions
        self._gates = gates
        self._lag = _CASE_LAG_PER_WORKER * workers if workers > 1 else 0
        self._selected: dict[str, Selected] = {}
        self._shares_runs = False
        self._workers = workers
        self._has_begun = False
        self._scheduled: pytest.Item | None = None  # the item whose turn it is, while others run out of turn
        self.controller = controller

    @functools.cached_property
    def worker(self) -> Worker:
        return Worker(self._resources.planner, self._resources.runner, self.controller)

    @property
    def _replays(self) -> bool:
        settings = self._resources.planner.settings
        return settings.reuse == "unchanged" and not settings.regrade

    def signals_deferred(self) -> AbstractContextManager[None]:
        return self._interruptions.deferred(lambda: self.worker.holds_unstored_run)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        package_metadata.forget()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        is_xdist_worker = hasattr(session.config, "workerinput")
        stops_at_errors = not is_xdist_worker and not session.config.option.continue_on_collection_errors
        if session.testsfailed and stops_at_errors:
            return
        with as_usage_error():
            selected = select(session.items, self._targets, self._resources)
            self._gates.choose(session.items, selected)
            if selected and self.controller.should_open():
                plan = plan_session(selected, self._resources)
                if self._replays and self._lag:
                    plans = [each.plan for each in selected if each.plan]
                    self.controller.send(outlook(plans, self._resources.planner))
                self.controller.send(OpenSession(self._gates.described(plan), surveys.remembered()))
            elif selected:
                surveys.adopt(self.controller.surveys())
        self._selected = {each.item.nodeid: each for each in selected}
        # Other modes keep certain tests together on purpose.
        mode = protocol.distribution_mode(session.config)
        self._shares_runs = bool(selected and self._lag) and mode in ("no", "load", "worksteal")
        for each in selected:
            each.item.stash[_selected] = each
            if session.config.pluginmanager.has_plugin("timeout"):  # a case has its own limits
                each.item.add_marker(pytest.mark.timeout(0), append=False)
        session.items[:] = self._gates.placed(self._with_runs(session.items))

    def _with_runs(self, items: Sequence[pytest.Item]) -> list[pytest.Item]:
        """Put an item for each run in its case's place, and the case's own item a little after them."""
        placed: list[pytest.Item] = []
        due: collections.deque[tuple[int, pytest.Item]] = collections.deque()  # with the earliest position

        def place(item: pytest.Item) -> None:
            while due and due[0][0] <= len(placed):
                placed.append(due.popleft()[1])
            placed.append(item)

        for item in items:
            selected = item.stash.get(_selected, None)
            if selected is None or not selected.slots:
                place(item)
                continue
            for slot in selected.slots:
                place(_run_item(selected, slot))
            due.append((len(placed) + self._lag, item))
        for _, item in due:
            placed.append(item)
        return placed

    @pytest.hookimpl(specname="pytest_runtest_protocol", wrapper=True, tryfirst=True)
    def pytest_make_spare_runs_first(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, object, object]:
        """Make the runs that this worker would otherwise wait for, before a case, a gate or its last item.

        This wraps the other wrappers, so that no such run gets this item's time limit or warning filters.
        """
        if self._scheduled:
            return (yield)
        self._scheduled = item
        try:
            if self._shares_runs and self._replays and not self._has_begun:
                self._has_begun = True  # paid runs take longest, so the replays go on beside them
                for slot in self.controller.likely_redone()[: self._workers]:
                    self._make_out_of_turn(slot, item)
            if _run in item.stash:
                self._make_runs_needed_by(item.stash[_run].slot, item)
            if nextitem is None and self._shares_runs:
                self._make_spare_runs(None, item)
            if _selected in item.stash:
                self._make_spare_runs(item.nodeid, item)
            for case in self._gates.awaited_by(item):
                self._make_spare_runs(case, item)
            self._gates.prepare(item, self.controller)
            return (yield)
        except NotMeasuredError:  # the controller has gone
            raise KeyboardInterrupt from None
        finally:
            self._scheduled = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if _run in item.stash:
            self._make_run(item, nextitem)
            return True
        if _selected in item.stash:
            return self._await_outcome(item.stash[_selected], nextitem)
        if self._gates.is_cut_off(item):
            self._report_teardown(protocol.leave_for(item, nextitem), item)
            return True
        return None

    def _await_outcome(self, selected: Selected, nextitem: pytest.Item | None) -> bool | None:
        """Get a case's outcome. Returns None to let pytest run the item, which reports it."""
        item = selected.item
        outcome = self.controller.outcome(item.nodeid)
        item.stash[_outcome] = outcome
        if outcome.cut_off:
            self._report_teardown(protocol.leave_for(item, nextitem), item)
            return True
        protocol.drop_fixtures(item)  # they belong to the runs; here they would check a body that never ran
        figures = outcome.case.aggregates.model_dump(by_alias=True, exclude_none=True)
        item.user_properties.append((SCORES_PROPERTY, outcome.scores))
        for name, figure in figures.items():
            item.user_properties.append((name, str(figure)))
        return None

    def _make_spare_runs(self, case: str | None, scheduled: pytest.Item) -> None:
        """Make unclaimed runs out of turn. xdist may have queued them for minutes behind a busy worker."""
        while slot := self.controller.spare_slot(case, of_any_case=self._shares_runs):
            self._make_runs_needed_by(slot, scheduled)
            self._make_out_of_turn(slot, scheduled)

    def _make_runs_needed_by(self, slot: Slot, scheduled: pytest.Item) -> None:
        """Make the plugin's runs that must be claimed before this baseline.

        The first one shows whether a stored baseline stands. An earlier version may replay them all.
        """
        if slot.arm.is_baseline and self._lag:
            first = Slot(slot.case, Arm.WITH, 1)
            if self.controller.spare_slot(slot.case, of_any_case=False) == first:
                self._make_out_of_turn(first, scheduled)
        if slot.arm is Arm.AGAINST and self._replays:
            for other in self._selected[slot.case].slots:
                if other.arm is Arm.WITH:
                    self._make_out_of_turn(other, scheduled)

    def _make_out_of_turn(self, slot: Slot, scheduled: pytest.Item) -> None:
        item = _run_item(self._selected[slot.case], slot)
        self._report_teardown(protocol.leave_for(scheduled, item), scheduled)
        protocol.run_out_of_turn(item, scheduled)

    def _make_run(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        run = item.stash[_run]
        if not self.controller.claim(run.slot):
            self._report_teardown(protocol.leave_for(item, nextitem), item)
            return
        with self.signals_deferred():
            observed = protocol.run_unreported(item, run.case, nextitem)
            self._finish(run, observed)
        run.obtained, run.graded, run.graders = None, (), ()  # pytest keeps its items to the end
        self._report_teardown(observed.shared_teardown, item)

    def _finish(self, run: _RunItem, observed: protocol.Observed) -> None:
        if run.obtained is None:
            error = observed.setup_error or next(iter(observed.errors), observed.teardown_error)
            if error:  # no effect if the call has already given up
                self.worker.give_up(run.slot, setup_failure(error))
            return
        has_body = run.plan.case.source == "python"
        of_fixtures = translated(filter(None, [observed.teardown_error]))
        errors = translated(observed.errors)
        graded = after_teardown(run.graded, run.graders, errors, of_fixtures, has_body=has_body)
        output = {}
        for title, text in observed.output.items():
            if text:  # secrets go before the cut, which could leave half of one
                output[title] = excerpt(for_terminal(text), _MAX_OUTPUT_CHARACTERS)
        self.worker.finish(run.plan, run.slot, run.obtained, graded, output)

    def _report_teardown(self, report: pytest.TestReport | None, item: pytest.Item) -> None:
        """Report a shared fixture's failed teardown. As in pytest, its last user gets the error."""
        if report and self._scheduled:
            subject = item.stash[_run].case if _run in item.stash else item
            protocol.log_teardown_failure(report, subject.nodeid, self._scheduled)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Tell the controller which conftests want the result, since it may not have loaded them."""
        config = session.config
        if hasattr(config, "workeroutput"):
            files = [
                file for file in files_of_hook(config.hook.pytest_eval_result) if file.name == "conftest.py"
            ]
            config.workeroutput[RESULT_HOOKS] = [os.path.relpath(file, config.rootpath) for file in files]

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        outcome = item.stash.get(_outcome, None)
        if outcome and outcome.case.status == "skipped":
            pytest.skip(outcome.case.reasons[0])
        if outcome and outcome.case.status not in ("passed", "failed"):
            pytest.fail(outcome.explanation, pytrace=False)  # in set-up, so that pytest calls it an ERROR
        if isinstance(item, pytest.Function) and _run in item.stash:
            protocol.reserve_argument(item, RUN_ARGUMENT)  # the agent starts once all fixtures are ready

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        if _run in pyfuncitem.stash:
            self._obtain_and_grade(pyfuncitem, pyfuncitem.stash[_run])
            return True
        if _outcome in pyfuncitem.stash:
            outcome = pyfuncitem.stash[_outcome]
            if outcome.case.expected_to_fail:  # its set's gate judges the miss
                pyfuncitem.add_report_section("call", "miss", outcome.explanation)
                pytest.xfail(f"a miss within its set: {outcome.case.reasons[0]}")
            if outcome.case.status == "failed":
                pytest.fail(outcome.explanation, pytrace=False)
            return True
        return None

    def _obtain_and_grade(self, item: pytest.Function, run: _RunItem) -> None:
        run.graders = graders_for(item, run.plan.case, run.plan.graders)
        extensions = extensions_for(item, run.plan.case)
        try:
            run.obtained, run.graded = self.worker.obtain_and_grade(
                run.plan, run.slot, run.graders, extensions
            )
        except NotMeasuredError as failure:
            self.worker.give_up(run.slot, failure)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if _outcome in item.stash:
            outcome = item.stash[_outcome]
            report.sections += _output_of(outcome)
            if call.when == "call":
                report.duration = sum(run.duration_seconds for _, run in all_runs(outcome.case))
            # An outage is no expected failure.
            if outcome.case.status == "error" and hasattr(report, "wasxfail"):
                protocol.report_as_error(report)
        return report


def _run_item(selected: Selected, slot: Slot) -> pytest.Function:
    """A copy of the case's item, with the same fixtures and marks, that stands for one run."""
    case, parent = selected.item, selected.item.parent
    assert selected.plan is not None
    body: Callable[..., object]
    if isinstance(case, CaseItem):
        body = no_body
    elif isinstance(parent, pytest.Class):
        body = getattr(parent.obj(), case.originalname)  # each run has an instance of its own
    else:
        body = case.obj
    item = protocol.copy_item(case, f"{case.name}[{slot.label}]", body)
    item.stash[_run] = _RunItem(plan=selected.plan, slot=slot, case=case)
    item.stash[options.planned] = True
    return item


def _output_of(outcome: CaseOutcome) -> list[tuple[str, str]]:
    """What the runs printed, as sections of the case's report. Runs that printed the same share one."""
    labels: dict[tuple[str, str], list[str]] = {}
    for arm, run in all_runs(outcome.case):
        for section in (run.output or {}).items():
            labels.setdefault(section, []).append(run_label(arm, run))
    return [(f"{title} ({', '.join(runs)})", text) for (title, text), runs in labels.items()]
