"""A trace as it would be without some of its calls."""

from __future__ import annotations

from collections.abc import Callable

from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.trace import ToolCall, message_of, parse_event, trace_lines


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
