"""Finds a project's hooks that had their occasion in a run and were not run."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.event_fields import field_of, kind_of
from pytest_plugin_eval.model.trace import Event, ToolCall, conversation, is_model_turn
from pytest_plugin_eval.plugin.declared_hooks import Hook

_MODEL_HOOK_ASKED = re.compile(r"\[API REQUEST\] \S+ source=hook_")
_MAY_ASK_A_MODEL = ("UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop")


def skipped_event(
    hooks: Iterable[Hook], events: list[Event], *, case: Case, begun: Collection[str], log: str
) -> str | None:
    """The first event at which one of these hooks was due, and none ran.

    `begun` names the hooks that Claude Code reported. Its debug `log` tells of the others.
    """
    occasions = _occasions(events, case)
    reported = {name.partition(":")[0] for name in begun}
    for hook in hooks:
        if hook.event not in occasions or not hook.matches(occasions[hook.event]):
            continue
        if hook.is_reported and not hook.has_condition and hook.event not in reported:
            return hook.event
        if hook.has_sure_question and hook.event in _MAY_ASK_A_MODEL and not _MODEL_HOOK_ASKED.search(log):
            return hook.event
    return None


def _occasions(events: list[Event], case: Case) -> dict[str, set[str]]:
    """The hook events that certainly took place, each with what its matchers were compared with."""
    found: dict[str, set[str]] = defaultdict(set)
    found["SessionStart"].add("resume" if case.history_file else "startup")
    if not case.prompt.lstrip().startswith("/"):
        found["UserPromptSubmit"] = set()
    for step in conversation(events):
        # A call that failed may have been turned down before any hook was due.
        if isinstance(step, ToolCall) and step.result is not None and not step.is_error:
            found["PreToolUse"].add(step.name)
            found["PostToolUse"].add(step.name)
    agents = {}
    last_turn: Event = {}
    for event in events:
        kind, task = kind_of(event), field_of(event, "task_id", str)
        if kind == "task_started" and event.get("task_type") == "local_agent":
            agents[task] = field_of(event, "subagent_type", str)
        elif kind == "task_notification" and task in agents and event.get("status") == "completed":
            found["SubagentStart"].add(agents[task])
            if event.get("report_message_uuids"):  # so it ended by itself, and not at a limit
                found["SubagentStop"].add(agents[task])
        elif kind == "compact_boundary":
            found["PreCompact"].add(field_of(event.get("compact_metadata"), "trigger", str))
        elif is_model_turn(event) and not event.get("parent_tool_use_id"):
            last_turn = event
        elif kind == "result" and last_turn and _came_to_its_end(event):
            found["Stop"] = set()
            if "PostToolUse" in found:
                found["PostToolBatch"] = set()
    return found


def _came_to_its_end(result: Event) -> bool:
    is_complete = result.get("terminal_reason") == "completed" and result.get("stop_reason") == "end_turn"
    return is_complete and not result.get("is_error")
