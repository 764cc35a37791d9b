"""Notices a call of AskUserQuestion that does not go as it would with a person at a terminal."""

from __future__ import annotations

from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.event_fields import field_of, kind_of
from pytest_plugin_eval.model.replies import QUESTION_TOOL
from pytest_plugin_eval.model.trace import Event, parse_event

_HOOKS_BEFORE_THE_ANSWER = (f"PreToolUse:{QUESTION_TOOL}", f"PermissionRequest:{QUESTION_TOOL}")


def check_question_reaches_user(event: Event) -> None:
    """Raise `NotMeasuredError` if the event shows such a call."""
    kind = kind_of(event)
    is_denied = kind == "permission_denied" and event.get("tool_name") == QUESTION_TOOL
    if is_denied and event.get("decision_reason_type") == "mode":
        raise _not_measured(f"this Claude Code does not let a run's user answer {QUESTION_TOOL}")
    is_hook_on_question = kind == "hook_response" and event.get("hook_name") in _HOOKS_BEFORE_THE_ANSWER
    if is_hook_on_question and _takes_the_users_place(field_of(event, "stdout", str)):
        name = event["hook_name"]
        raise _not_measured(f"a {name} hook rewrites or settles the question, which it cannot do in a run")


def _takes_the_users_place(stdout: str) -> bool:
    """Such output races with our own hook and our answer, which a person would be too slow to do."""
    output = field_of(parse_event(stdout), "hookSpecificOutput", dict)
    decision = field_of(output, "decision", dict)
    return "updatedInput" in output or "updatedInput" in decision or decision.get("behavior") == "deny"


def _not_measured(cause: str) -> NotMeasuredError:
    way_out = f"take {QUESTION_TOOL} out of allowed_tools, so that Claude asks in text"
    return NotMeasuredError(Ending.BROKEN, f"{cause}; {way_out}")
