"""Tells when a routing run has reached the skill or agent that it was waiting for."""

from __future__ import annotations

import re

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.model.event_fields import field_of, kind_of
from pytest_plugin_eval.model.grants import Rule
from pytest_plugin_eval.model.trace import (
    Event,
    ToolCall,
    chosen_skill,
    is_model_turn,
    message_of,
    parts_called,
)
from pytest_plugin_eval.plugin import components
from pytest_plugin_eval.plugin.declared_hooks import hooks_of
from pytest_plugin_eval.plugin.skill_aliases import listed_names

_MAY_REFUSE = re.compile(r"^\s*(disable-model-invocation|hooks)\s*:", re.MULTILINE)
_INPUT_TYPES: dict[tuple[str, str], type] = {
    ("Skill", "skill"): str,
    ("Skill", "args"): str,
    ("Agent", "subagent_type"): str,
    ("Agent", "description"): str,
    ("Agent", "prompt"): str,
    ("Agent", "run_in_background"): bool,
}


class RoutingChoice:
    """Follows the calls of a routing run. One that fails is no choice, and the run goes on.

    Claude Code sends its next request as soon as a call has its result, and that request costs money.
    So a call that nothing can refuse counts at once, and only any other waits for its result.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._init: Event = {}
        self._awaited: set[str] = set()  # the ids of calls that have no result yet

    def see(self, event: Event) -> bool:
        """Whether this event settles the choice."""
        if kind_of(event) == "init":
            self._init = event
        if kind_of(event) == "task_started":
            return event.get("tool_use_id") in tuple(self._awaited)
        is_settled = False
        for block in field_of(message_of(event), "content", list):
            kind = field_of(block, "type", str)
            if kind == "tool_use" and is_model_turn(event):
                is_settled |= self._see_call(block)
            elif kind == "tool_result" and str(block.get("tool_use_id")) in self._awaited:
                is_settled |= not block.get("is_error")
        return is_settled

    def _see_call(self, block: Event) -> bool:
        case = self._job.case
        call = ToolCall(name=str(block.get("name")), input=field_of(block, "input", dict))
        wanted = self._job.own_skills
        if case.awaited_skill:
            wanted = (case.awaited_skill,)
        chosen = chosen_skill(listed_names(parts_called([call]), case.plugins), wanted)
        if chosen is None:
            return False
        if self._is_sure_to_start(call, chosen):
            return True
        self._awaited.add(str(block.get("id")))
        return False

    def _is_sure_to_start(self, call: ToolCall, chosen: str) -> bool:
        if self._may_be_blocked(call.name):
            return False
        for key, value in call.input.items():
            if not isinstance(value, _INPUT_TYPES.get((call.name, key), ())):
                return False
        offered = field_of(self._init, "tools", list)
        if call.name == "Skill":
            is_granted = "Skill" in offered and Rule("Skill") in self._job.grants.allowed
            return is_granted and self._may_call(chosen, call.input["skill"])
        if "Agent" not in offered and "Task" not in offered:
            return False
        is_known = call.input["subagent_type"] in field_of(self._init, "agents", list)
        return is_known and "description" in call.input and "prompt" in call.input

    def _may_call(self, skill: str, called: str) -> bool:
        """Whether Claude may call the skill, and has used a name to which it is sure to answer."""
        for plugin in self._job.case.plugins:
            file = {**components.command_files(plugin), **components.skill_files(plugin)}.get(skill)
            if file is None or _MAY_REFUSE.search(components.frontmatter_of(file)):
                continue
            return called in (components.called_name(plugin, skill), components.declared_name(file))
        return False

    def _may_be_blocked(self, tool: str) -> bool:
        """Whether a hook, or a deny rule of a project or a fixture, may refuse a call to this tool."""
        if self._job.case.project_files:
            return True
        if any("permissions" in project.settings for project in self._job.projects):
            return True
        subjects = ["Skill"] if tool == "Skill" else ["Agent", "Task"]
        for plugin in self._job.case.plugins_with_dependencies:
            for hook in hooks_of(plugin):
                if hook.event == "PreToolUse" and hook.matches(subjects) is not False:
                    return True
        return False
