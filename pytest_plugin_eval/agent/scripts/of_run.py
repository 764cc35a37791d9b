"""The scripts that one run started: those of Claude's commands, and those of its hooks."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.scripts.started import Script, ScriptFinder
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.suite import Plugin
from pytest_plugin_eval.model.trace import ToolCall
from pytest_plugin_eval.plugin.declared_hooks import CommandHook, command_hooks
from pytest_plugin_eval.plugin.project.layout import read_project
from pytest_plugin_eval.reading.documents import text_or_nothing

_NOT_GRANTED = "Permission to use Bash"
_INLINE_COMMAND = re.compile(r"!`([^`]+)`")


def loaded_by_job(job: Job, workspace: Path) -> list[Plugin]:
    """The run's plugins, and its workspace if that is loaded as a project."""
    owners = list(job.plugins)
    if job.loads_project:
        owners.append(read_project(workspace))
    return owners


def hooks_of_job(job: Job, workspace: Path) -> list[CommandHook]:
    """The command hooks of all that the run loads."""
    hooks = []
    for owner in loaded_by_job(job, workspace):
        hooks += command_hooks(owner)
    return hooks


def scripts_of_hook(hook: CommandHook, workspace: Path, *, into_code: bool) -> list[Script]:
    """What a hook runs. Only with `into_code` are Python and JavaScript followed into further files."""
    finder = ScriptFinder([hook.root, workspace], into_code=into_code)
    return list(finder.follow(Script(name=f"a {hook.event} hook", text=hook.command, language="sh")))


def scripts_of_agent(
    steps: Iterable[object], plugins: Iterable[Plugin], folder: RunFolder, skills: Iterable[str] = ()
) -> list[Script]:
    """What Claude's commands ran, and the `` !`command` `` lines of the skills that were invoked."""
    roots = [plugin.path for plugin in plugins]
    finder = ScriptFinder([folder.workspace, *roots, folder.home, folder.tmp])
    scripts: list[Script] = []
    for step in steps:
        if not isinstance(step, ToolCall) or step.denied:
            continue
        if step.name in ("Write", "Edit") and not step.is_error:
            text = str(step.input.get("content") or step.input.get("new_string"))
            finder.written.setdefault(os.path.basename(str(step.input.get("file_path"))), []).append(text)
        elif step.name == "Bash" and not (step.is_error and (step.result or "").startswith(_NOT_GRANTED)):
            command = str(step.input.get("command"))
            scripts += finder.follow(Script(name="a command", text=command, language="bash"))
    for skill in dict.fromkeys(skills):
        for command in _inline_commands(skill, [*roots, folder.workspace / ".claude"]):
            scripts += finder.follow(Script(name=f"the skill {skill}", text=command, language="bash"))
    return scripts


def _inline_commands(skill: str, roots: Iterable[Path]) -> list[str]:
    name = skill.rpartition(":")[2]
    if not re.fullmatch(r"[\w-]{1,200}", name):
        return []
    commands = []
    for root in roots:
        for file in (root / "skills" / name / "SKILL.md", root / "commands" / f"{name}.md"):
            if os.path.isfile(file):
                for command in _INLINE_COMMAND.findall(text_or_nothing(file)):
                    commands.append(command.replace("${CLAUDE_SKILL_DIR}", f"'{file.parent}'"))
    return commands
