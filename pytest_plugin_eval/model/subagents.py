"""The subagents of a run, as its trace shows them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from pytest_plugin_eval.model.event_fields import field_of, kind_of
from pytest_plugin_eval.model.trace import Event, ToolCall, conversation, last_said


@dataclass(frozen=True, kw_only=True)
class Subagent:
    """One agent that Claude, a forked skill or another subagent started."""

    name: str  # `plugin:name`, or a built-in one such as `general-purpose`
    prompt: str = ""
    last_message: str = ""  # its report; if it was stopped, the last text that the trace has of it
    tool_calls: list[ToolCall] = field(default_factory=list)  # its own, not those of agents that it started


def subagents(events: list[Event]) -> list[Subagent]:
    """Every subagent that started, in that order. A call of Agent that was refused starts none."""
    starts: dict[str, Event] = {}
    own_events = defaultdict(list)
    reports: dict[str, str] = {}
    typed = None  # a forked skill that the user started as a `/command`
    for event in events:
        task = field_of(event, "task_id", str)
        if kind_of(event) == "task_started" and event.get("task_type") == "local_agent":
            starts.setdefault(task, event)  # it starts again each time that it is woken
            if not event.get("tool_use_id"):
                typed = task
        elif kind_of(event) == "result" and typed:
            reports.setdefault(typed, field_of(event, "result", str))
            typed = None
        elif kind_of(event) == "task_notification" and event.get("report_message_uuids"):
            reports[task] = field_of(event, "summary", str)
        # A forked skill's report is only in the result of its call.
        outcome = field_of(event, "tool_use_result", dict)
        if outcome.get("status") == "forked":
            reports[field_of(outcome, "agentId", str)] = field_of(outcome, "result", str)
        own_events[field_of(event, "agent_id", str)].append(event)

    found = []
    for task, start in starts.items():
        steps = conversation(own_events[task])
        found.append(
            Subagent(
                name=field_of(start, "subagent_type", str),
                prompt=field_of(start, "prompt", str),
                last_message=reports.get(task) or last_said(steps),
                tool_calls=[step for step in steps if isinstance(step, ToolCall)],
            )
        )
    return found
