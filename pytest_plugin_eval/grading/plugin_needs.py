"""Tells from how a grader dealt with a run whether only a run with the plugin can meet it."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from pytest_plugin_eval.grading.demands import Demands
from pytest_plugin_eval.grading.judge.side_questions import NEEDS_PLUGIN, side_answer
from pytest_plugin_eval.grading.watched_run import CALL_ATTRIBUTES, PLUGIN_ATTRIBUTES
from pytest_plugin_eval.model.run import Run


def judge_needed_plugin(run: Run, demands: Demands, answers: Sequence[str], *, has_credit: bool) -> bool:
    """The judge's own word on it. If it gave none, whether the criteria name what only the calls show."""
    said = side_answer(NEEDS_PLUGIN, answers)
    if said is not None:
        return said
    if demands.parts is None or not has_credit:
        return False
    for criteria in demands.criteria_on_calls:
        for name in demands.parts.names_in(criteria):
            if demands.parts.is_only_in_own_calls(name, run):
                return True
    return False


def code_needed_plugin(texts: Collection[str], demands: Demands) -> bool:
    """Whether the code read which parts were used, or read the calls and holds the name of a part."""
    parts = demands.parts
    if parts is None:
        return False
    if demands.attributes & PLUGIN_ATTRIBUTES:
        return True
    if "mock_calls" in demands.attributes and parts.has_only_own_mocks:
        return True
    if demands.attributes & CALL_ATTRIBUTES:
        return any(map(parts.is_own_name, texts))
    return False
