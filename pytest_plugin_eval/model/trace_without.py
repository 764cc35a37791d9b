"""A trace as it would be without some of its calls, or without what its skills and hooks said."""

from __future__ import annotations

from collections.abc import Callable

from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.trace import ToolCall, message_of, parse_event, trace_lines

_START_OF_A_SKILL = "Base directory for this skill: "
_HOOK_EVENT = "hook_"


def without_plugin_texts(trace: str) -> str:
    """Drop the events that hold the text of a skill or the output of a hook."""
    if _START_OF_A_SKILL not in trace and _HOOK_EVENT not in trace:
        return trace
    return "\n".join(line for line in trace_lines(trace) if not _is_a_plugins_text(line))


def _is_a_plugins_text(line: str) -> bool:
    event = parse_event(line) or {}
    if event.get("type") == "system":
        return field_of(event, "subtype", str).startswith(_HOOK_EVENT)
    if event.get("type") != "user":
        return False
    blocks = field_of(message_of(event), "content", list)
    return any(field_of(block, "text", str).startswith(_START_OF_A_SKILL) for block in blocks)


def trace_without(trace: str, is_left_out: Callable[[ToolCall], bool]) -> str:
    """Drop these calls with their results, and what Claude Code adds: its own events, and skills' texts."""
    kept = []
    left_out = set()
    for line in trace_lines(trace):
        event = parse_event(line) or {}
        is_kept = event.get("type") != "system"
        for block in field_of(message_of(event), "content", list):
            if not isinstance(block, dict):
                continue
            if block.get("type") == "tool_use":
                if is_left_out(ToolCall(name=str(block.get("name")), input=field_of(block, "input", dict))):
                    left_out.add(str(block.get("id")))
                    is_kept = False
            elif block.get("type") == "tool_result":
                if str(block.get("tool_use_id")) in left_out:
                    is_kept = False
            elif event.get("type") == "user" and "reply" not in event:
                is_kept = False
        if is_kept:
            kept.append(line)
    return "\n".join(kept)
