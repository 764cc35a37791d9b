"""Makes `--lf` select the cases of a gate that failed, since a gate without its cases would be skipped."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pytest

from pytest_plugin_eval.adapter import protocol
from pytest_plugin_eval.adapter.gates.census import Census, KnownCase, named
from pytest_plugin_eval.adapter.gates.sets import find_sets, loaded
from pytest_plugin_eval.adapter.gates.suite_gate import SuiteGate

_CACHE_KEY = "plugin_eval/failed_gates"
# An attribute of a gate's report: the names that the gate asked `eval_results` for. None is the whole suite.
ASKED = "plugin_eval_asked"


@dataclass(frozen=True)
class _Collected:
    item: pytest.Item
    case: KnownCase


class FailedGates:
    """Remembers each failed gate in pytest's cache, until a session judges it again and it does not fail.

    pytest's own record is not enough: it forgets a test that is skipped, and a case that passes.
    """

    def __init__(self, config: pytest.Config, census: Census, added: Sequence[SuiteGate]) -> None:
        self._added = added
        self._config = config
        self._census = census
        self._cache: pytest.Cache | None = None
        self._earlier: dict[str, list[str | None]] = {}
        self._judged: set[str] = set()
        self._failed: dict[str, list[str | None]] = {}

    def is_rerun(self, gate: str) -> bool:
        """Whether `--lf` selects the gate with this node id."""
        return bool(self._config.getoption("lf", False)) and gate in self._earlier

    def pytest_sessionstart(self) -> None:
        self._cache = getattr(self._config, "cache", None)  # None with -p no:cacheprovider
        if self._cache:
            self._earlier = self._cache.get(_CACHE_KEY, {})
        if any(map(self.is_rerun, self._earlier)):
            protocol.collect_all_despite_last_failed(self._config)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if not any(map(self.is_rerun, self._earlier)):
            return
        collected = []
        for item in items:
            case = self._census.known(item)
            if case:
                collected.append(_Collected(item, case))
        needed: set[str] = set()
        for case_set in find_sets((each.item, each.case, loaded(each.case)) for each in collected):
            if self.is_rerun(case_set.gate.nodeid):
                needed.update(case.id for case in case_set.cases)
        for item in (*items, *self._added):
            if self.is_rerun(item.nodeid):
                needed.add(item.nodeid)
                needed.update(case.id for case in self._cases_of(item, [each.case for each in collected]))
        for item in items:
            if item.nodeid in needed:
                protocol.count_as_last_failed(item)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not hasattr(report, ASKED):
            return
        if report.failed:
            self._failed[report.nodeid] = getattr(report, ASKED)
        elif report.skipped or report.when == "call":
            self._judged.add(report.nodeid)

    def pytest_sessionfinish(self) -> None:
        failed = {gate: asked for gate, asked in self._earlier.items() if gate not in self._judged}
        for gate, asked in self._failed.items():
            failed[gate] = list(dict.fromkeys([*self._earlier.get(gate, ()), *asked]))
        if self._cache and failed != self._earlier and not hasattr(self._config, "workerinput"):
            self._cache.set(_CACHE_KEY, failed)

    def _cases_of(self, gate: pytest.Item, cases: Sequence[KnownCase]) -> list[KnownCase]:
        """The cases that a gate other than a set's is going to ask for."""
        cases = self._census.seen_from(gate, cases)
        names = list(self._earlier[gate.nodeid])
        if None in names or isinstance(gate, SuiteGate):
            return cases
        if isinstance(gate, pytest.Function):  # it may have failed before it asked for all of them
            names += [each for each in gate.function.__code__.co_consts if isinstance(each, str)]
        found = []
        for name in filter(None, names):
            found += named(name, cases, gate.path)
        return found
