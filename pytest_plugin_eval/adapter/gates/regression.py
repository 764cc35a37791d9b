"""The test that `--eval-fail-on-regression` adds to a session."""

from __future__ import annotations

import pytest

from pytest_plugin_eval.adapter import protocol
from pytest_plugin_eval.adapter.combinations import set_combination
from pytest_plugin_eval.adapter.gates.eval_results import NoVerdict
from pytest_plugin_eval.adapter.gates.hooks import Gates
from pytest_plugin_eval.adapter.gates.suite_gate import SuiteGate
from pytest_plugin_eval.adapter.printing import SCORES_PROPERTY
from pytest_plugin_eval.results.regression import judge_regression
from pytest_plugin_eval.settings import Settings


class RegressionGate(SuiteGate):
    """Fails if the cases of one model and effort score lower than with the plugin's earlier version."""

    kind = "regression"
    gates_in_session = 1

    def runtest(self) -> None:
        verdict = judge_regression(self.cases, self.gates_in_session)
        self.user_properties.append((SCORES_PROPERTY, verdict.reason))
        if verdict.status == "error":
            raise NoVerdict(verdict.reason, pytrace=False)
        if verdict.status == "skipped":
            pytest.skip(verdict.reason)
        if verdict.status == "failed":
            pytest.fail(verdict.reason, pytrace=False)


class RegressionGates:
    """Adds a gate for each model and effort, so that a rise in one cannot hide a fall in another."""

    def __init__(self, settings: Settings, gates: Gates) -> None:
        self._combinations = settings.combinations
        self._gates = gates

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        for combination in self._combinations:
            gate = RegressionGate.from_parent(session, name=f"no_regression{combination.suffix}")
            gate.gates_in_session = len(self._combinations)
            protocol.match_stored_id(gate)
            set_combination(gate, combination)
            self._gates.add(gate)
