"""Adds a session's gates to its tests, and gives each what its cases measured."""

from __future__ import annotations

import functools
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pytest

from pytest_plugin_eval.adapter import options, protocol
from pytest_plugin_eval.adapter.combinations import for_each_combination
from pytest_plugin_eval.adapter.entry import PYTEST_EVALS_MARK
from pytest_plugin_eval.adapter.gates.census import Census, KnownCase
from pytest_plugin_eval.adapter.gates.eval_results import EvalResults, NoVerdict
from pytest_plugin_eval.adapter.gates.keywords import GateKeywords
from pytest_plugin_eval.adapter.gates.last_failed import ASKED, FailedGates
from pytest_plugin_eval.adapter.gates.scopes import check_scopes
from pytest_plugin_eval.adapter.gates.sets import CaseSet, SetGate, find_sets, with_set_gates
from pytest_plugin_eval.adapter.gates.suite_gate import SuiteGate
from pytest_plugin_eval.adapter.printing import SCORES_PROPERTY
from pytest_plugin_eval.adapter.targets import Targets
from pytest_plugin_eval.engine.controller import Controller
from pytest_plugin_eval.engine.records import SessionPlan
from pytest_plugin_eval.results.document import GateResult, Result, SetRate

if TYPE_CHECKING:
    from pytest_plugin_eval.adapter.planning import Selected

FIXTURE = "eval_results"
_given = pytest.StashKey[EvalResults]()


class Gates:
    """The gates of one process.

    After selection, `choose` finds them, `placed` puts them among the items and `described` tells the
    controller of them. Before a gate's turn, the worker makes the runs of `awaited_by` and calls `prepare`.
    A set has a gate only if all its cases were selected.
    """

    def __init__(self, config: pytest.Config, targets: Targets) -> None:
        self._config = config
        self._added: list[SuiteGate] = []
        self._census = Census(config, targets)
        self._failed_gates = FailedGates(config, self._census, self._added)
        self._keywords = GateKeywords(self._census)
        self._selected: list[KnownCase] = []
        self._sets: dict[str, CaseSet] = {}  # by the node id of the gate
        self._tests: dict[str, pytest.Item] = {}  # the other gates, which run last
        self._notes: list[str] = []
        self._targets = targets
        self._result: Result | None = None
        self._is_cut_off = False
        config.pluginmanager.register(self._census, "plugin-eval-census")
        config.pluginmanager.register(self._failed_gates, "plugin-eval-failed-gates")
        config.pluginmanager.register(self._keywords, "plugin-eval-gate-keywords")

    def add(self, gate: SuiteGate) -> None:
        """Take a gate that pytest does not collect."""
        self._added.append(gate)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """Give each model and effort its own copy of a test that uses `eval_results`."""
        report = yield
        nodes: list[pytest.Item | pytest.Collector] = []
        for node in report.result:
            if isinstance(node, pytest.Function) and uses_eval_results(node):
                nodes += for_each_combination(node, self._targets.settings)
            else:
                nodes.append(node)
        report.result = nodes
        return report

    def choose(self, items: Sequence[pytest.Item], selected: Sequence[Selected]) -> None:
        """Find the gates, given all the session's items and the cases among them."""
        cases = []
        lacking_runs = []
        for each in selected:
            known = self._census.known(each.item)
            assert known is not None
            self._selected.append(known)
            cases.append((each.item, known, each.plan.case if each.plan else None))
            if each.plan and each.slots != each.plan.slots:
                lacking_runs.append(known)
        for case_set in find_sets(cases):
            self._add_gate(case_set, [*lacking_runs, *self._left_out])
        for item in items:
            if uses_eval_results(item) and options.planned not in item.stash:
                check_scopes(item, FIXTURE)
                self._tests[item.nodeid] = item
        for gate in self._added:
            if self._census.seen_from(gate, self._selected) and not self._is_deselected(gate):
                self._tests[gate.nodeid] = gate
                _count_as_collected(gate)

    def placed(self, items: Sequence[pytest.Item]) -> list[pytest.Item]:
        """The items with each set's gate after its cases, and the tests that use `eval_results` last."""
        others = [item for item in items if item.nodeid not in self._tests]
        return [*with_set_gates(others, self._sets.values()), *self._tests.values()]

    def described(self, plan: SessionPlan) -> SessionPlan:
        """The session's plan with its gates, in which each case of a set names the set's gate."""
        gates = []
        set_ids: dict[str, str] = {}
        for gate_id, each in self._sets.items():
            rate = SetRate(wanted=each.rate)
            gates.append(GateResult(id=gate_id, name=each.name, kind="pass_rate", pass_rate=rate))
            set_ids |= dict.fromkeys([case.id for case in each.cases], gate_id)
        for item in self._tests.values():
            kind = item.kind if isinstance(item, SuiteGate) else "test"
            gates.append(GateResult(id=item.nodeid, name=item.name, kind=kind))
        cases = []
        for case in plan.cases:
            description = case.description.model_copy(update={"set_id": set_ids.get(case.id)})
            cases.append(replace(case, description=description))
        return replace(plan, cases=tuple(cases), gates=tuple(gates), notes=tuple(self._notes))

    def awaited_by(self, item: pytest.Item) -> list[str]:
        """The node ids of the cases whose runs must end before this item. Only a gate has any."""
        if item.nodeid in self._sets:
            return [case.id for case in self._sets[item.nodeid].cases]
        if item.nodeid in self._tests and self._result is None:
            return [case.id for case in self._selected]
        return []

    def prepare(self, item: pytest.Item, controller: Controller) -> None:
        """If the item is a gate, wait for the runs that other workers are making, and get the outcome."""
        if isinstance(item, SetGate):
            item.outcome = controller.set_outcome(item.nodeid)
            item.user_properties.append((SCORES_PROPERTY, item.outcome.rate))
        elif self.awaited_by(item):
            outcome = controller.suite_outcome()
            self._result, self._is_cut_off = outcome.result, outcome.cut_off
        if isinstance(item, SuiteGate):
            ids = {case.id for case in self._census.seen_from(item, self._selected)}
            item.cases = [case for case in self._whole_result().cases if case.id in ids]

    def is_cut_off(self, item: pytest.Item) -> bool:
        """Whether this is a gate that is not reported, since pytest was stopping before its cases ended."""
        if isinstance(item, SetGate):
            return item.outcome.cut_off
        return item.nodeid in self._tests and self._is_cut_off

    def results_for(self, item: pytest.Item) -> EvalResults:
        """The value of the fixture."""
        if item.nodeid not in self._tests:
            pytest.fail(
                f"{FIXTURE} is for a test that runs after the cases: name it as an argument, "
                "of a test that is not itself an eval_case",
                pytrace=False,
            )
        item.stash[_given] = EvalResults(
            result=self._whole_result,
            selected=self._census.seen_from(item, self._selected),
            left_out=self._census.seen_from(item, self._left_out),
            file=item.path,
            is_rerun=self._failed_gates.is_rerun(item.nodeid),
        )
        return item.stash[_given]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if item.nodeid not in self._sets and item.nodeid not in self._tests:
            return report
        raised = call.excinfo.value if call.excinfo else None
        given = item.stash.get(_given, None)
        if given is None:
            setattr(report, ASKED, [])
        elif not given.lacked_cases:  # otherwise --lf must go on remembering an earlier failure
            setattr(report, ASKED, given.asked)
        has_no_verdict = isinstance(raised, NoVerdict)
        if isinstance(item, SetGate) and raised:
            has_no_verdict = item.outcome.gate.status in ("error", "not_run") and not _is_skip(raised)
        if has_no_verdict:
            protocol.report_as_error(report)
        return report

    @functools.cached_property
    def _left_out(self) -> list[KnownCase]:
        return self._census.left_out({case.id for case in self._selected}, self._targets.suites)

    def _whole_result(self) -> Result:
        assert self._result is not None  # it is asked for only when a case was selected
        return self._result

    def _is_deselected(self, gate: pytest.Item) -> bool:
        """Whether the command line leaves out this gate, which pytest's own selection never saw."""
        prefixes = tuple(self._config.getoption("deselect") or ())
        return gate.nodeid.startswith(prefixes) or gate.nodeid in self._keywords.refused

    def _add_gate(self, case_set: CaseSet, incomplete: Sequence[KnownCase]) -> None:
        gate = case_set.gate
        if self._is_deselected(gate):
            return
        lacking = next(filter(case_set.holds, incomplete), None)
        if lacking:
            self._notes.append(
                f"{case_set.name}: pass_rate is not checked, and each miss fails, "
                f"since the set is not selected whole ({lacking.name} is not)"
            )
            return
        self._sets[gate.nodeid] = case_set
        _count_as_collected(gate)


def _count_as_collected(gate: pytest.Item) -> None:
    """Tell the reporters of a test that is added after collection."""
    assert gate.parent is not None
    gate.stash[options.planned] = True  # its module may have the mark `eval_case`
    gate.ihook.pytest_collectreport(report=pytest.CollectReport(gate.parent.nodeid, "passed", None, [gate]))


def uses_eval_results(item: pytest.Item) -> bool:
    """Whether the item gets our fixture. A suite, or pytest-evals, may have one by that name."""
    if not isinstance(item, pytest.Function) or FIXTURE not in item.fixturenames:
        return False
    if item.get_closest_marker(PYTEST_EVALS_MARK):
        return False
    return protocol.fixture_module(item, FIXTURE).startswith("pytest_plugin_eval.")


def _is_skip(error: BaseException) -> bool:
    return isinstance(error, pytest.skip.Exception)
