"""What Claude Code's stream of JSON events says about a run."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

Event = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    """A call that the model made, whether or not it ran."""

    name: str
    input: dict[str, Any] = field(default_factory=dict)
    result: str | None = None  # None when the run ended first
    is_error: bool = False
    denied: bool = False  # a hook refused it
    by_subagent: bool = False


@dataclass(frozen=True, kw_only=True)
class Message:
    """A block of text in the conversation. Skill bodies and subagent prompts come as `user`."""

    role: str
    text: str
    by_subagent: bool = False


@dataclass(frozen=True, kw_only=True)
class Tokens:
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    def __add__(self, other: Tokens) -> Tokens:
        return Tokens(**{name: count + getattr(other, name) for name, count in vars(self).items()})

    @classmethod
    def of(cls, usage: Mapping[str, Any]) -> Tokens:
        """From the API's `usage`, or from Claude Code's camelCase form of it."""
        counts = {
            name.replace("_", "").lower(): count
            for name, count in usage.items()
            if isinstance(count, int) and count > 0
        }
        return cls(
            input=counts.get("inputtokens", 0),
            output=counts.get("outputtokens", 0),
            cache_read=counts.get("cachereadinputtokens", 0),
            cache_write=counts.get("cachecreationinputtokens", 0),
        )


def parse_event(line: str | bytes) -> Event | None:
    """None for a line that is no event, such as one cut short by a kill."""
    try:
        event = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return event if isinstance(event, dict) else None


def trace_lines(trace: str) -> list[str]:
    # Not splitlines(): JSON strings may hold U+2028 and its kin.
    return [line for line in trace.split("\n") if line.strip()]


def parse_events(trace: str) -> list[Event]:
    return [event for event in map(parse_event, trace_lines(trace)) if event is not None]


def message_of(event: Event) -> dict[str, Any]:
    message = event.get("message")
    return message if isinstance(message, dict) else {}


def is_model_turn(event: Event) -> bool:
    """Claude Code also writes assistant events of its own, to report errors and local commands."""
    return event.get("type") == "assistant" and message_of(event).get("model") != "<synthetic>"


def conversation(events: list[Event]) -> list[Message | ToolCall]:
    """Text and tool calls in the order they were made, each call with its result."""
    steps: list[Message | ToolCall] = []
    open_calls: dict[str, tuple[int, ToolCall]] = {}
    for event in events:
        role = event.get("type")
        if role not in ("user", "assistant") or (role == "assistant" and event.get("error")):
            continue
        by_subagent = bool(event.get("parent_tool_use_id"))
        for block in _blocks(message_of(event).get("content")):
            kind = block.get("type")
            if kind == "text":
                steps.append(Message(role=role, text=str(block.get("text", "")), by_subagent=by_subagent))
            elif kind == "tool_use":
                given = block.get("input")
                arguments = given if isinstance(given, dict) else {}
                call = ToolCall(name=str(block.get("name")), input=arguments, by_subagent=by_subagent)
                open_calls[str(block.get("id"))] = len(steps), call
                steps.append(call)
            elif kind == "tool_result" and (call_id := str(block.get("tool_use_id"))) in open_calls:
                index, call = open_calls.pop(call_id)
                steps[index] = replace(
                    call,
                    result="\n".join(str(p["text"]) for p in _blocks(block.get("content")) if "text" in p),
                    is_error=bool(block.get("is_error")),
                    denied=any(
                        meta.get("id") == call_id and meta.get("refused_by") == "hook"
                        for meta in _blocks(event.get("tool_result_meta"))
                    ),
                )
    return steps


def skills_called(steps: Iterable[Message | ToolCall]) -> list[str]:
    calls = (step for step in steps if isinstance(step, ToolCall) and step.name == "Skill")
    return [str(call.input.get("skill", "")).strip().removeprefix("/") for call in calls]


def chosen_skill(called: Iterable[str], own_skills: Sequence[str], awaited: str | None = None) -> str | None:
    """`awaited` if it was called, else the plugin's first, by its full name. Claude may drop the prefix."""
    chosen = [own for name in called for own in own_skills if name in (own, own.partition(":")[2])]
    return awaited if awaited in chosen else next(iter(chosen), None)


def _blocks(content: Any) -> Iterator[dict[str, Any]]:
    if isinstance(content, str):
        yield {"type": "text", "text": content}
    elif isinstance(content, list):
        yield from (block for block in content if isinstance(block, dict))
