"""A run's trace as it would be without some of its calls, or without what its skills and hooks said.

Neither has the user's replies, which are no more the agent's work than the prompt is.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator

from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import Event, ToolCall, message_of, parse_event, trace_lines

_START_OF_A_SKILL = "Base directory for this skill: "
_LABELS_OF_CALLS = frozenset({"subagent_type", "subagent_stats", "permission_denials"})


def without_plugin_texts(run: Run, *, keeps_start: bool) -> str:
    """Drop the text of skills and the output of hooks. The start of a session lists the plugin's parts."""
    kept = []
    for line, event in _lines_and_events(run):
        if not is_a_plugins_text(event) and (keeps_start or event.get("subtype") != "init"):
            kept.append(line)
    return "\n".join(kept)


def is_a_plugins_text(event: Event) -> bool:
    """Whether the event holds the text of a skill or the output of a hook."""
    if event.get("type") == "system":
        return field_of(event, "subtype", str).startswith("hook_")
    if event.get("type") != "user":
        return False
    blocks = field_of(message_of(event), "content", list)
    return any(field_of(block, "text", str).startswith(_START_OF_A_SKILL) for block in blocks)


def trace_without(run: Run, is_left_out: Callable[[ToolCall], bool]) -> str:
    """Drop these calls with their results, and what Claude Code adds: its own events, and skills' texts."""
    kept = []
    left_out = set()
    for line, event in _lines_and_events(run):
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
            elif event.get("type") == "user":
                is_kept = False
        if is_kept and left_out and not _LABELS_OF_CALLS.isdisjoint(event):
            # A subagent's work stays, but not the name of the agent that did it.
            rest = {name: value for name, value in event.items() if name not in _LABELS_OF_CALLS}
            kept.append(json.dumps(rest, ensure_ascii=False, separators=(",", ":")))
        elif is_kept:
            kept.append(line)
    return "\n".join(kept)


def _lines_and_events(run: Run) -> Iterator[tuple[str, Event]]:
    lines = trace_lines(run.trace)
    events = run.events
    if len(events) != len(lines):  # some line is no event, as when a kill cut it short
        events = [parse_event(line) or {} for line in lines]
    for line, event in zip(lines, events, strict=True):
        if "reply" not in event:
            yield line, event
