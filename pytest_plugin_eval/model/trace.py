"""What Claude Code's stream of JSON events says about a run."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pytest_plugin_eval.model.event_fields import field_of

Event = dict[str, Any]
AGENT_MARK = "agents/"
BUILT_IN_AGENTS = ("general-purpose", "Explore", "Plan", "claude", "statusline-setup")


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    """A call that the model made, whether or not it ran."""

    name: str
    input: dict[str, Any] = field(default_factory=dict)
    result: str | None = None  # None when the run ended first
    is_error: bool = False
    denied: bool = False  # a hook refused it
    by_subagent: bool = False
    answers: dict[str, str] = field(default_factory=dict)  # to AskUserQuestion, by question
    started_agent: bool = field(default=False, compare=False, repr=False)  # even one that then failed
    # What Claude Code tells of the result beside its text. The model has no part in it.
    report: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    @property
    def was_turned_down(self) -> bool:
        """Whether it ended in an error, and started no subagent."""
        return self.is_error and not self.started_agent


@dataclass(frozen=True, kw_only=True)
class Message:
    """A block of text in the conversation. Skill bodies and subagent prompts come as `user`."""

    role: str
    text: str
    by_subagent: bool = False
    is_reply: bool = False  # the user wrote it, and it starts an exchange


@dataclass(frozen=True, kw_only=True)
class Tokens:
    """How many tokens of each kind were used."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    def __add__(self, other: Tokens) -> Tokens:
        return Tokens(
            input=self.input + other.input,
            output=self.output + other.output,
            cache_read=self.cache_read + other.cache_read,
            cache_write=self.cache_write + other.cache_write,
        )

    @classmethod
    def of(cls, usage: Mapping[str, Any]) -> Tokens:
        """From the API's `usage`, or from Claude Code's camelCase form of it."""
        counts = {}
        for name, count in usage.items():
            if isinstance(count, int) and count > 0:
                counts[name.replace("_", "").lower()] = count
        return cls(
            input=counts.get("inputtokens", 0),
            output=counts.get("outputtokens", 0),
            cache_read=counts.get("cachereadinputtokens", 0),
            cache_write=counts.get("cachecreationinputtokens", 0),
        )


def parse_event(line: str | bytes) -> Event | None:
    """Read one line of a trace. None if it is no event, such as a line that a kill cut short."""
    try:
        event = json.loads(line)
    except (ValueError, RecursionError):
        return None
    if isinstance(event, dict):
        return event
    return None


def trace_lines(trace: str) -> list[str]:
    # Not splitlines(): JSON strings may hold U+2028 and its kin.
    return [line for line in trace.split("\n") if line.strip()]


def parse_events(trace: str) -> list[Event]:
    return [event for event in map(parse_event, trace_lines(trace)) if event is not None]


def message_of(event: Event) -> dict[str, Any]:
    """The API message in an event. It is empty if the event has none."""
    return field_of(event, "message", dict)


def is_model_turn(event: Event) -> bool:
    """Whether the model wrote this event. Claude Code writes some itself, for errors and local commands."""
    return event.get("type") == "assistant" and message_of(event).get("model") != "<synthetic>"


def conversation(events: list[Event]) -> list[Message | ToolCall]:
    """List text and tool calls in the order they were made, each call with its result."""
    steps: list[Message | ToolCall] = []
    open_calls: dict[str, tuple[int, ToolCall]] = {}  # by id, with their place in `steps`
    for event in events:
        role = event.get("type")
        if role == "user_answer" and str(event.get("tool_use_id")) in open_calls:
            _, call = open_calls[str(event.get("tool_use_id"))]
            call.answers[field_of(event, "question", str)] = field_of(event, "text", str)
        if event.get("subtype") == "task_started" and str(event.get("tool_use_id")) in open_calls:
            index, call = open_calls[str(event.get("tool_use_id"))]
            open_calls[str(event.get("tool_use_id"))] = index, replace(call, started_agent=True)
        if role not in ("user", "assistant") or (role == "assistant" and event.get("error")):
            continue
        by_subagent = bool(event.get("parent_tool_use_id"))
        for block in _blocks(message_of(event).get("content")):
            kind = block.get("type")
            if kind == "text":
                text = str(block.get("text", ""))
                steps.append(
                    Message(role=role, text=text, by_subagent=by_subagent, is_reply="reply" in event)
                )
            elif kind == "tool_use":
                arguments = field_of(block, "input", dict)
                call = ToolCall(name=str(block.get("name")), input=arguments, by_subagent=by_subagent)
                open_calls[str(block.get("id"))] = len(steps), call
                steps.append(call)
            elif kind == "tool_result" and str(block.get("tool_use_id")) in open_calls:
                index, call = open_calls.pop(str(block.get("tool_use_id")))
                steps[index] = _with_result(call, block, event)
    return steps


def _with_result(call: ToolCall, result: dict[str, Any], event: Event) -> ToolCall:
    if call.answers:  # without the words that Claude Code puts around them
        return replace(call, result="\n".join(call.answers.values()))
    texts = [str(part["text"]) for part in _blocks(result.get("content")) if "text" in part]
    report: dict[str, Any] = {}
    for meta in _blocks(event.get("tool_result_meta")):
        if meta.get("id") == str(result.get("tool_use_id")):
            report |= meta
    if call.name == "WebFetch":
        report["http_status"] = field_of(event.get("tool_use_result"), "code", int)
    return replace(
        call,
        result="\n".join(texts),
        is_error=bool(result.get("is_error")),
        denied=report.get("refused_by") == "hook",
        report=report,
    )


def last_said(steps: Sequence[Message | ToolCall]) -> str:
    """The model's last block of text that is not blank."""
    for step in reversed(steps):
        if isinstance(step, Message) and step.role == "assistant" and step.text.strip():
            return step.text
    return ""


def skills_called(steps: Iterable[Message | ToolCall]) -> list[str]:
    """The skill that each call of the Skill tool started, and each `/command` that the user sent."""
    names = []
    for step in steps:
        if isinstance(step, Message):
            if step.is_reply:
                names += re.findall(r"\A/([\w:-]+)(?!\S)", step.text)
        elif step.name == "Skill" and not step.was_turned_down:
            names.append(str(step.input.get("skill", "")).strip().removeprefix("/"))
    return names


def agent_label(name: str) -> str:
    """How an agent is named among skills, one of which may share its name: `demo:agents/reviewer`."""
    plugin, colon, bare = name.partition(":")
    if not colon:
        return f"{AGENT_MARK}{name}"
    return f"{plugin}:{AGENT_MARK}{bare}"


def parts_called(steps: Iterable[Message | ToolCall]) -> list[str]:
    """The skills and agents that were started, in order. An agent is given by its label."""
    names = []
    for step in steps:
        names += skills_called([step])
        if isinstance(step, ToolCall) and step.name in ("Agent", "Task") and not step.was_turned_down:
            agent = field_of(step.input, "subagent_type", str).strip()
            if agent and agent not in BUILT_IN_AGENTS:
                names.append(agent_label(agent))
    return names


def chosen_skill(called: Iterable[str], own_skills: Sequence[str], awaited: str | None = None) -> str | None:
    """The full name of the skill or agent that Claude chose: `awaited` if it was called, else the first."""
    chosen = []
    for name in called:
        for own in own_skills:
            if name in (own, own.partition(":")[2]):  # Claude may drop the plugin's prefix
                chosen.append(own)
    if awaited in chosen:
        return awaited
    return next(iter(chosen), None)


def _blocks(content: Any) -> Iterator[dict[str, Any]]:
    """The blocks of a message's content. Plain text counts as one block."""
    if isinstance(content, str):
        yield {"type": "text", "text": content}
    elif isinstance(content, list):
        for block in content:
            if isinstance(block, dict):
                yield block
