"""Checks that the runs of a case will have the part of the plugin that it tests."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_plugin_eval.errors import Problem, did_you_mean, shown_path
from pytest_plugin_eval.grading.patterns import matches_input
from pytest_plugin_eval.grading.spec import specs_of
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.suite import Plugin
from pytest_plugin_eval.model.trace import agent_label
from pytest_plugin_eval.plugin import components
from pytest_plugin_eval.plugin.options import unset_options
from pytest_plugin_eval.suite.lint.tool_names import one_slip_away

_COMMAND = re.compile(r"\s*/([\w:.-]+)(?:\s|$)")
_FOR_CLAUDE_ALONE = re.compile(r"""^user-invocable:[ \t]*["']?false\b""", re.MULTILINE)
# These are never taken for a slip, whatever the plugin's commands are called.
_CLAUDE_CODES_COMMANDS = frozenset(
    {"agents", "batch", "clear", "code-review", "color", "compact", "config", "context", "cost", "dataviz"}
    | {"debug", "deep-research", "doctor", "effort", "fast", "goal", "init", "insights", "loop", "mcp"}
    | {"model", "new", "recap", "rename", "reset", "review", "run", "security-review", "simplify", "stats"}
    | {"usage", "verify"}
)
_NAME_FIELDS = {"Skill": "skill", "Agent": "subagent_type"}  # where the input names a component
_INLINE_SHELL = re.compile(r"(?<!\S)!`([^`\n]+)`|```!\s*([^\n`]+)")


def missing_parts(case: Case, *, has_bash: bool, real_servers: bool) -> Iterator[tuple[str, str]]:
    """The field to point at, and a message, for each thing that the runs would lack."""
    if case.source == "evals_json" and not case.plugins:
        yield "prompt", "this file tests a skill, and none was found for it; pass --eval-plugin"
    for plugin in case.plugins_with_dependencies:
        names = unset_options(case.plugin_options, plugin, real_servers=real_servers)
        if names:
            example = ", ".join(f"{name}: ..." for name in names)
            yield "plugin_options", f"{plugin.name} has required options; set `plugin_options: {{{example}}}`"
    for plugin in case.plugins:
        for field, message in _users_messages(case):
            if not message.lstrip().startswith("/"):
                continue
            unknown = _unknown_command(message, plugin)
            if not case.project_files:  # a fixture's commands have no prefix
                unknown = unknown or _missing_prefix(message, plugin) or _slip(message, plugin, case)
            unknown = unknown or _cannot_be_typed(message, plugin)
            if unknown:
                yield field, unknown
        if not has_bash and not case.is_routing:
            for message in _shell_commands(case, plugin):
                yield "prompt", message


def skill_that_does_not_load(case: Case, pattern: str) -> str | None:
    """A message, if this `input_match` is for a skill that is in the plugin's folder and not in its runs."""
    for plugin in case.plugins:
        for name, folder in components.skills_left_out(plugin).items():
            if _matches(pattern, "skill", f"{plugin.name}:{name}"):
                return (
                    f"{plugin.name} does not load the skill {name!r} ({shown_path(folder)}); "
                    "list it in the plugin, or name its folder with --eval-plugin"
                )
    return None


def weigh(case: Case, plugin: Plugin, problems: Sequence[Problem]) -> list[Problem]:
    """Return the plugin's problems, with those in a component that the case tests made into errors."""
    if not problems:
        return []
    tested = _tested_files(case, plugin, faulty={problem.path.resolve() for problem in problems})
    weighed = []
    for problem in problems:
        if problem.path.resolve() in tested:
            weighed.append(replace(problem, severity="error"))
        else:
            weighed.append(problem)
    return weighed


def _tested_files(case: Case, plugin: Plugin, faulty: set[Path]) -> set[Path]:
    """The files of the skills, commands and agents without which the case means nothing."""
    every_file = set()
    named = set()
    for name, file in components.component_files(plugin):
        every_file.add(file.resolve())
        if _is_named(case, name, file):
            named.add(file.resolve())
    if named:
        return named
    # A case that names none tests whatever there is, so at least one part has to be sound.
    skills = {file.resolve() for file in components.skill_files(plugin).values()}
    candidates = skills or every_file
    if candidates <= faulty and (skills or not components.runs_own_code(plugin)):
        return candidates
    return set()


def _users_messages(case: Case) -> Iterator[tuple[str, str]]:
    """The prompt and the set replies, each after its field."""
    yield "prompt", case.prompt
    if case.is_conversation:
        for reply in case.replies:
            yield "replies", reply.say


def _missing_prefix(text: str, plugin: Plugin) -> str | None:
    """A message, if the text starts with a command of the plugin that runs only by its full name."""
    typed = _COMMAND.match(text)
    if not typed or plugin.is_project:
        return None
    files = _callable_files(plugin)
    full_name = f"{plugin.name}:{typed[1]}"
    if full_name not in files or typed[1] in map(components.declared_name, files.values()):
        return None
    return f"Claude Code would not run /{typed[1]} as {plugin.name}'s command; write /{full_name}"


def _slip(text: str, plugin: Plugin, case: Case) -> str | None:
    """A message, if the text starts with a bare command that is one letter from one of the plugin's.

    Any other command that does not exist is noticed in the run, since Claude Code has many of its own.
    """
    typed = _COMMAND.match(text)
    if not typed or typed[1] in _CLAUDE_CODES_COMMANDS or os.path.exists(f"/{typed[1]}"):
        return None
    for loaded in case.plugins_with_dependencies:
        if any(_is_typed(text, name, file) for name, file in _callable_files(loaded).items()):
            return None
    spellings = {}
    for name, file in _callable_files(plugin).items():
        for spelling in (name, name.partition(":")[2], components.declared_name(file) or name):
            spellings[spelling] = components.called_name(plugin, name)
    meant = one_slip_away(typed[1], spellings)
    if meant is None or (plugin.path / "workflows").exists():
        return None
    return f"{plugin.name} has no command /{typed[1]}; did you mean /{spellings[meant]}?"


def _cannot_be_typed(text: str, plugin: Plugin) -> str | None:
    """A message, if the text starts with a command of the plugin that Claude Code will not run."""
    punctuated = re.match(r"\s*(/[\w:-]+)([,;!?])(?:\s|$)", text)
    for name, file in _callable_files(plugin).items():
        if punctuated and _is_typed(punctuated[1], name, file):
            return f"Claude Code takes {punctuated[0].strip()!r} for text; put a space after the command"
        if _is_typed(text, name, file) and _FOR_CLAUDE_ALONE.search(components.frontmatter_of(file)):
            return f"{name} has `user-invocable: false`, so it is no /command; ask for it in plain words"
    return None


def _unknown_command(text: str, plugin: Plugin) -> str | None:
    """A message, if the text starts with a `/plugin:command` that the plugin does not have."""
    typed = _COMMAND.match(text)
    if not typed or not typed[1].startswith(f"{plugin.name}:"):
        return None
    if plugin.is_project:
        if f"{plugin.name}:{typed[1]}" in _callable_files(plugin):  # in a folder that has the project's name
            return None
        return f"a project's commands have no prefix; write /{components.called_name(plugin, typed[1])}"
    if (plugin.path / "workflows").exists() or components.declared(plugin, "workflows"):
        return None  # these are commands too, named by their code
    files = _callable_files(plugin)
    if any(_is_typed(text, name, file) for name, file in files.items()):
        return None
    message = f"{plugin.name} has no command /{typed[1]}"
    if not files:
        return f"{message}; it has none"
    return message + (did_you_mean(typed[1], files) or f"; choose from {', '.join(files)}")


def _shell_commands(case: Case, plugin: Plugin) -> Iterator[str]:
    """A message for each tested skill or command that has an inline shell command.

    Without Bash, Claude Code refuses to load it at all.
    """
    for name, file in _files_with_inline_shell(plugin).items():
        if not _is_named(case, name, file):
            continue
        found = _INLINE_SHELL.search(components.body_of(file))
        if found:
            yield (
                f"{name} runs `{found[1] or found[2]}` as it loads ({shown_path(file)}), "
                "and Bash is not granted; pass --eval-allow-tools Bash"
            )


@functools.cache
def _files_with_inline_shell(plugin: Plugin) -> dict[str, Path]:
    """Found once for all cases. A command that is written later is still noticed, in the run."""
    files = _callable_files(plugin)
    return {name: file for name, file in files.items() if _INLINE_SHELL.search(components.body_of(file))}


def _callable_files(plugin: Plugin) -> dict[str, Path]:
    return {**components.command_files(plugin), **components.skill_files(plugin)}


def _is_named(case: Case, name: str, file: Path) -> bool:
    """Whether the case calls this component, wants it called, or lies in its folder."""
    if file.name == "SKILL.md" and (case.file.is_relative_to(file.parent) or case.skill == name):
        return True
    if any(_is_typed(message, name, file) for _, message in _users_messages(case)):
        return True
    if case.route and case.route.skill in (name, agent_label(name)):
        return True
    if case.agent == name:
        return True
    for spec in specs_of(case):
        for call in spec.sought_calls:
            field = _NAME_FIELDS.get(call.tool)
            if field and call.is_needed and call.input_match and _matches(call.input_match, field, name):
                return True
    return False


def _is_typed(text: str, name: str, file: Path) -> bool:
    """Whether the text starts with this component's command, or with the name in its frontmatter."""
    typed = _COMMAND.match(text)
    if not typed:
        return False
    prefix, _, bare = name.partition(":")
    return typed[1].removeprefix(f"{prefix}:") in (bare, components.declared_name(file))


def _matches(pattern: str, field: str, name: str) -> bool:
    """Whether an `input_match` selects the call of this `plugin:name`, with or without its prefix."""
    return matches_input(pattern, field, name) or matches_input(pattern, field, name.partition(":")[2])
