"""Works out which skills, commands, agents, hooks and MCP tools of its plugins one run used."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass

from pytest_plugin_eval.mocks.mock_set import MockSet
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.event_fields import field_of, kind_of
from pytest_plugin_eval.model.replies import given_replies
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.suite import Plugin
from pytest_plugin_eval.model.trace import skills_called
from pytest_plugin_eval.plugin.components import (
    agent_files,
    called_name,
    command_files,
    mcp_server_names,
    skill_folders,
)
from pytest_plugin_eval.plugin.declared_hooks import Hook, hooks_of, hooks_that_ran
from pytest_plugin_eval.plugin.skill_aliases import listed_names
from pytest_plugin_eval.results.coverage import ANY_TOOL, PluginUse
from pytest_plugin_eval.suite.lint.tool_names import mcp_prefix

_IN_EVERY_TRACE = ("SessionStart", "Setup")  # as hook events


@dataclass(frozen=True, kw_only=True)
class _Inventory:
    skills: tuple[str, ...]
    commands: tuple[str, ...]
    agents: tuple[str, ...]
    hooks: tuple[Hook, ...]
    servers: tuple[str, ...]  # the prefix of each one's tools


def used_parts(run: Run, case: Case, mocks: MockSet) -> tuple[PluginUse, ...]:
    """What a run with the plugins did with each of them. Their dependencies are not under test."""
    invoked = _invoked(run, case)
    agents = _agents(run, case)
    hooks = _hooks(run, case, agents)
    called = {call.name for call in run.tool_calls}
    tools = _known_tools(run, mocks)
    uses = []
    for plugin in case.plugins:
        inventory = _inventory(plugin)
        parts = {
            "skills": _among(plugin, inventory.skills, invoked),
            "commands": _among(plugin, inventory.commands, invoked),
            "agents": _among(plugin, inventory.agents, agents),
            "hooks": _by_name(inventory.hooks, hooks),
            "mcpTools": _mcp_tools(inventory.servers, tools, called),
        }
        uses.append(PluginUse(plugin=plugin.name, parts=parts))
    return tuple(uses)


@functools.cache
def _inventory(plugin: Plugin) -> _Inventory:
    return _Inventory(
        skills=tuple(skill_folders(plugin)),
        commands=tuple(command_files(plugin)),
        agents=tuple(agent_files(plugin)),
        hooks=tuple(hooks_of(plugin)),
        servers=tuple(mcp_prefix(plugin.name, server) for server in mcp_server_names(plugin)),
    )


def _among(plugin: Plugin, names: Iterable[str], used: set[str]) -> dict[str, bool | None]:
    """Whether each part was used, by its full name or by the one that Claude Code calls it."""
    return {name: name in used or called_name(plugin, name) in used for name in names}


def _invoked(run: Run, case: Case) -> set[str]:
    """The skills and commands that the user typed, or that Claude called without an error."""
    names = set(skills_called(run.tool_calls))
    messages = [reply.text for reply in given_replies(run.events) if reply.question is None]
    for message in (run.prompt, *messages):
        names.update(re.findall(r"\A/(\S+)", message))
    return set(listed_names(names, case.plugins))


def _agents(run: Run, case: Case) -> set[str]:
    """The agents that ran. A routing run ends at the call, before the agent starts."""
    names = {case.agent or ""}
    for call in run.tool_calls:
        if call.name in ("Agent", "Task") and not call.is_error:
            names.add(field_of(call.input, "subagent_type", str))
    for event in run.events:
        if kind_of(event) == "task_started":
            names.add(field_of(event, "subagent_type", str))
    return names - {""}


def _hooks(run: Run, case: Case, agents: set[str]) -> dict[Hook, bool | None]:
    loaded: list[Hook] = []
    for plugin in case.plugins_with_dependencies:
        loaded += _inventory(plugin).hooks
    if run.hooks is not None:
        return hooks_that_ran(loaded, run.hooks, agents)
    # This run was stored without its hooks, so only those that its trace shows are known.
    begun = [field_of(event, "hook_name", str) for event in run.events if kind_of(event) == "hook_started"]
    outcomes = hooks_that_ran(loaded, begun, agents)
    for hook in loaded:
        if hook.event not in _IN_EVERY_TRACE:
            outcomes[hook] = None
    return outcomes


def _by_name(hooks: Iterable[Hook], outcomes: dict[Hook, bool | None]) -> dict[str, bool | None]:
    """Two declarations may have one name. It was used if either was."""
    found: dict[str, bool | None] = {}
    for hook in hooks:
        if outcomes[hook] or found.get(hook.name, False) is False:
            found[hook.name] = outcomes[hook]
    return found


def _known_tools(run: Run, mocks: MockSet) -> dict[str, bool]:
    """Each MCP tool that the run was offered (True), or that only a `_tools.json` lists (False)."""
    tools = {}
    for server in mocks.servers:
        tools.update(dict.fromkeys(map(server.full_name, server.signatures), False))
    for event in run.events:
        if kind_of(event) == "init":
            tools.update(dict.fromkeys(map(str, field_of(event, "tools", list)), True))
    return tools


def _mcp_tools(servers: Iterable[str], tools: dict[str, bool], called: set[str]) -> dict[str, bool | None]:
    found: dict[str, bool | None] = {}
    for prefix in servers:
        own = [name for name in tools if name.startswith(prefix)]
        for name in own:
            found[name] = tools[name] and name in called
        if not own:
            found[prefix + ANY_TOOL] = False
    return found
