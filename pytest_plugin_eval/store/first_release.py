"""Finds the runs that 0.1.0 scored although an outage may have ended them."""

from __future__ import annotations

from pytest_plugin_eval.host.disk import found_no_room
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.event_fields import kind_of
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.plugin.format_1_hash import FIRST_SET_UP

_MAY_ASK_A_MODEL = ("Agent", "Task", "Skill", "WebFetch", "WebSearch")


def is_of_first_release(run: Run) -> bool:
    return run.fingerprint.get("set-up") == FIRST_SET_UP


def why_not_measured(run: Run) -> str | None:
    """None for a run of a later release, which would not have been stored as measured."""
    if not is_of_first_release(run):
        return None
    if run.ending is Ending.NO_MODEL_TURN and run.cost_usd != 0:  # a prompt that a hook blocks is free
        return "0.1.0 stored this run, in which the API's answer was empty"
    if any(kind_of(event) == "model_refusal_fallback" for event in run.events):
        return "0.1.0 stored this run, in which another model took over after a refusal"
    if any(map(found_no_room, run.tool_calls)):
        return "0.1.0 stored this run, in which the disk was full"
    is_in_a_tool = any(call.result is None and call.name not in _MAY_ASK_A_MODEL for call in run.tool_calls)
    if run.ending is Ending.TIME_LIMIT and not is_in_a_tool:
        return "0.1.0 did not record whether the API was silent when this run reached its time limit"
    return None
