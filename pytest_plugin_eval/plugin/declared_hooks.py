"""The hooks that a plugin declares, and which of them the hook events of a run stand for.

Claude Code reports that a hook began as `Event` or `Event:subject`, such as `PreToolUse:Write`. It does not
say which declaration that was, so the matchers are applied again here.
"""

from __future__ import annotations

import functools
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from pytest_plugin_eval.model.suite import Plugin
from pytest_plugin_eval.plugin.components import (
    agent_files,
    command_files,
    declared,
    frontmatter_of,
    skill_files,
)
from pytest_plugin_eval.plugin.project.layout import SETTINGS
from pytest_plugin_eval.reading import core_yaml
from pytest_plugin_eval.reading.loose_json import as_object, json_object, listed

_LIST_OF_NAMES = re.compile(r"[\w ,|-]+", re.ASCII)
_HOOKS_KEY = re.compile(r"^hooks:.*(?:\n(?![A-Za-z]).*)*", re.MULTILINE)
_NEVER_REPORTED = ("SessionEnd",)  # it runs after Claude Code's last event
_IGNORE_THEIR_MATCHER = ("Stop", "UserPromptSubmit", "PostToolBatch")


@dataclass(frozen=True, kw_only=True)
class Hook:
    """One matcher of one event, with its handlers."""

    plugin: str
    event: str
    matcher: str
    is_reported: bool  # Claude Code tells when a command begins, but not a hook that asks a model
    has_condition: bool  # each of its commands has an `if`, so a match does not show that one ran
    has_sure_question: bool = False  # one of its handlers asks a model, and has no `if`

    @property
    def name(self) -> str:
        if self.matcher:
            return f"{self.event}:{self.matcher}"
        return self.event

    def matches(self, subjects: Collection[str]) -> bool | None:
        """Whether its matcher takes any of these. None if that cannot be told."""
        if self.matcher in ("", "*") or self.event in _IGNORE_THEIR_MATCHER:
            return True
        if not subjects:
            return None
        if _LIST_OF_NAMES.fullmatch(self.matcher):
            return any(name.strip() in subjects for name in re.split("[,|]", self.matcher))
        try:
            return any(re.search(self.matcher, subject) for subject in subjects)
        except re.error:
            return None


@dataclass(frozen=True, kw_only=True)
class CommandHook:
    """One command of a hook, as a shell would be given it."""

    hook: Hook
    command: str
    root: Path  # of its plugin or project
    is_async: bool = False
    uses_shell: bool = True  # else it was declared with `args`
    part: str = ""  # the bare name of the skill, command or agent whose frontmatter has it

    @property
    def event(self) -> str:
        return self.hook.event

    def may_be_among(self, begun: Iterable[str]) -> bool:
        """Whether one of the names that Claude Code reported may stand for it."""
        for name in begun:
            event, _, subject = name.partition(":")
            if event == self.event and self.hook.matches(_subjects(event, subject, ())) is not False:
                return True
        return False


def hooks_of(plugin: Plugin) -> list[Hook]:
    """Those of `hooks/hooks.json`, and those that the manifest or the marketplace entry adds.

    A project has its hooks in its settings.
    """
    hooks = [_hook(plugin.name, event, group) for event, group in _groups(plugin)]
    return list(dict.fromkeys(hooks))


def command_hooks(plugin: Plugin) -> list[CommandHook]:
    """Each handler that runs a command, of those hooks and of the ones in frontmatter."""
    groups = [("", event, group) for event, group in _groups(plugin)]
    groups += _groups_in_frontmatter(plugin) if plugin.is_project else _remembered_groups(plugin)
    found = []
    for part, event, group in groups:
        for handler in map(as_object, listed(group["hooks"])):
            if "command" not in handler:
                continue
            command = str(handler["command"])
            if "args" in handler:  # it is started without a shell
                command = shlex.join([command, *map(str, listed(handler["args"]))])
            found.append(
                CommandHook(
                    hook=_hook(plugin.name, event, group),
                    command=command,
                    root=plugin.path,
                    is_async=bool(handler.get("async") or handler.get("asyncRewake")),
                    uses_shell="args" not in handler,
                    part=part,
                )
            )
    return found


def _groups(plugin: Plugin) -> Iterator[tuple[str, dict[str, object]]]:
    """Each matcher with its handlers, after its event."""
    entries = ["hooks/hooks.json", *declared(plugin, "hooks")]
    if plugin.is_project:
        entries = [json_object(plugin.path / SETTINGS).get("hooks")]
    for entry in entries:
        content = as_object(entry)
        if isinstance(entry, str):
            content = json_object(plugin.path / entry)
        yield from _groups_in(content)


def _groups_in(content: dict[str, object]) -> Iterator[tuple[str, dict[str, object]]]:
    for event, groups in as_object(content.get("hooks", content)).items():
        for group in map(as_object, listed(groups)):
            if group.get("hooks"):
                yield str(event), group


@functools.lru_cache(maxsize=64)
def _remembered_groups(plugin: Plugin) -> list[tuple[str, str, dict[str, object]]]:
    """A plugin may have hundreds of skills. A project is not remembered, since it is a run's workspace."""
    return list(_groups_in_frontmatter(plugin))


def _groups_in_frontmatter(plugin: Plugin) -> Iterator[tuple[str, str, dict[str, object]]]:
    """As `_groups`, after the bare name of the skill, command or agent."""
    agents = agent_files(plugin) if plugin.is_project else {}  # a plugin's agents cannot have hooks
    for name, file in [*skill_files(plugin).items(), *command_files(plugin).items(), *agents.items()]:
        # Only this key is parsed, since Claude Code accepts invalid YAML in the others.
        block = _HOOKS_KEY.search(frontmatter_of(file))
        if block is None:
            continue
        try:
            content = as_object(core_yaml.load(block[0]))
        except yaml.YAMLError:
            continue
        for event, group in _groups_in(content):
            is_agents_stop = event == "Stop" and agents.get(name) == file
            yield name.rpartition(":")[2], "SubagentStop" if is_agents_stop else event, group


def hooks_that_ran(
    hooks: Sequence[Hook], begun: Iterable[str], agents: Collection[str]
) -> dict[Hook, bool | None]:
    """Whether each hook ran, or None where that cannot be told.

    `hooks` are those of every loaded plugin, `begun` is what Claude Code reported, and `agents` are the
    run's subagents.
    """
    ran: set[Hook] = set()
    may_have_run = {hook for hook in hooks if not hook.is_reported}
    for name in begun:
        event, _, subject = name.partition(":")
        subjects = _subjects(event, subject, agents)
        candidates = []
        for hook in hooks:
            if hook.is_reported and hook.event == event and hook.matches(subjects) is not False:
                candidates.append(hook)
        for hook in candidates:
            if len(candidates) == 1 or (hook.matches(subjects) and not hook.has_condition):
                ran.add(hook)
            else:
                may_have_run.add(hook)
    outcomes: dict[Hook, bool | None] = dict.fromkeys(hooks, False)
    outcomes.update(dict.fromkeys(may_have_run, None))
    outcomes.update(dict.fromkeys(ran, True))
    return outcomes


def _subjects(event: str, subject: str, agents: Collection[str]) -> Collection[str]:
    """What the event's matchers were compared with."""
    if event == "SubagentStop" and not subject:
        return agents
    if subject == "Agent":  # a matcher may use the tool's earlier name
        return ("Agent", "Task")
    if subject:
        return (subject,)
    return ()


def _hook(plugin: str, event: str, group: dict[str, object]) -> Hook:
    handlers = list(map(as_object, listed(group["hooks"])))
    questions = [handler for handler in handlers if handler.get("type") in ("prompt", "agent")]
    commands = [handler for handler in handlers if handler.get("type") == "command"]
    return Hook(
        plugin=plugin,
        event=event,
        matcher=str(group.get("matcher") or ""),
        is_reported=bool(commands) and event not in _NEVER_REPORTED,
        has_condition=all("if" in command for command in commands),
        has_sure_question=any("if" not in question for question in questions),
    )
