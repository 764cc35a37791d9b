"""Writes a long trace as its steps, without the ids and counters that are most of its characters."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

from pytest_plugin_eval.grading.judge.shortening import Part
from pytest_plugin_eval.model.trace import Event, message_of, parse_event

_BOOKKEEPING = ("uuid", "session_id", "timestamp", "written_at", "usage", "modelUsage")


def trace_steps(lines: Iterable[str]) -> list[Part]:
    """A line of JSON for each call, result, message and other event. Calls are numbered from 1."""
    numbers: dict[str, int] = {}  # of the calls, by their ids
    steps: list[Part] = []
    for line in lines:
        event = parse_event(line) or {}
        if event.get("type") in ("assistant", "user") and message_of(event).get("content"):
            steps += _message_steps(event, numbers)
        elif event.get("type") in ("system", "result"):
            fields = {key: value for key, value in event.items() if key not in _BOOKKEEPING}
            steps.append(Part(_compact(fields), is_minor=True))
        else:
            steps.append(Part(line))  # a `baseline_file` may hold anything
    return steps


def _message_steps(event: Event, numbers: dict[str, int]) -> Iterator[Part]:
    content = message_of(event)["content"]
    if not isinstance(content, list):
        content = [content]
    for block in content:
        if not isinstance(block, dict):
            block = {"type": "text", "text": block}
        fields = _block_fields(block, event["type"], numbers)
        parent = event.get("parent_tool_use_id")
        if parent:
            fields["in_subagent_of_call"] = numbers.get(str(parent))
        yield Part(_compact(fields), is_minor=block.get("type") not in ("tool_use", "text"))


def _block_fields(block: dict[str, Any], role: str, numbers: dict[str, int]) -> dict[str, Any]:
    kind = block.get("type")
    if kind == "tool_use":
        number = numbers.setdefault(str(block.get("id")), len(numbers) + 1)
        return {"call": number, "name": block.get("name"), "input": block.get("input")}
    if kind == "tool_result":
        fields: dict[str, Any] = {"result_of_call": numbers.get(str(block.get("tool_use_id")))}
        if block.get("is_error"):
            fields["is_error"] = True
        return {**fields, "content": block.get("content")}
    if kind == "text":
        return {role: block.get("text")}
    if kind == "thinking":
        return {"thinking": block.get("thinking")}
    return dict(block)


def _compact(fields: dict[str, Any]) -> str:
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
