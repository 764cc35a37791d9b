"""Finds mistakes in the use of gates, before anything is spent."""

from __future__ import annotations

import pytest

from pytest_plugin_eval.adapter.gates.census import function_id
from pytest_plugin_eval.adapter.gates.hooks import FIXTURE, uses_eval_results
from pytest_plugin_eval.adapter.gates.sets import FIELD
from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.model.case import Case

_rates = pytest.StashKey[dict[str, float]]()  # the first that each function gave


def check_gates(item: pytest.Function, case: Case) -> None:
    """Raise `LoadError` if the case cannot have what it asks of gates."""
    if uses_eval_results(item):
        message = f"a case cannot use {FIXTURE}, which is ready only after all cases; use it in a plain test"
        raise LoadError(case.problem_at("prompt", message))
    _check_pass_rate(item, case)


def _check_pass_rate(item: pytest.Function, case: Case) -> None:
    """Raise `LoadError` if the case has a `pass_rate` that makes no set."""
    rate = case.gates.pass_rate
    if rate is None or FIELD in case.inherited:
        return
    if case.source != "python" or not hasattr(item, "callspec"):
        message = (
            "pass_rate is the share of a set's cases that must pass, and this case is in no set; put it in a "
            "defaults.yaml or on a parametrized eval_case, or use threshold for one case's runs"
        )
        raise LoadError(case.problem_at(FIELD, message))
    first = item.config.stash.setdefault(_rates, {}).setdefault(function_id(item), rate)
    if rate != first:
        message = (
            f"the rows of {item.originalname} are one set, but have pass_rate {first:g} and {rate:g}; "
            "give them one rate, or split the function"
        )
        raise LoadError(case.problem_at(FIELD, message))
