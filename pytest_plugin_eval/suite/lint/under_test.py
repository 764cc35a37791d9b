"""Checks that the runs of a case will have the part of the plugin that it tests."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_plugin_eval import javascript
from pytest_plugin_eval.errors import Problem, did_you_mean, shown_path
from pytest_plugin_eval.grading.settings import RouteGrader, ToolMatch, ToolUsedGrader
from pytest_plugin_eval.model.case import Case, Plugin
from pytest_plugin_eval.plugin import components
from pytest_plugin_eval.plugin.options import unset_options

_COMMAND = re.compile(r"\s*/([\w:.-]+)(?:\s|$)")
_INLINE_SHELL = re.compile(r"(?<!\S)!`([^`\n]+)`|```!\s*([^\n`]+)")


def missing_parts(case: Case, *, has_bash: bool, real_servers: bool) -> Iterator[tuple[str, str]]:
    """The field to point at, and a message, for each thing that the runs would lack."""
    if case.source == "evals_json" and not case.plugins:
        yield "prompt", "this file tests a skill, and none was found for it; pass --eval-plugin"
    for plugin in case.plugins_with_dependencies:
        if names := unset_options(case.plugin_options, plugin, real_servers=real_servers):
            example = ", ".join(f"{name}: ..." for name in names)
            yield "plugin_options", f"{plugin.name} has required options; set `plugin_options: {{{example}}}`"
    for plugin in case.plugins:
        if message := _unknown_command(case, plugin):
            yield "prompt", message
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
    """The plugin's problems for this case: a fault in a skill, command or agent that it tests is an error."""
    if not problems:
        return []
    faulty = {problem.path.resolve() for problem in problems}
    files = components.component_files(plugin)
    tested = {file.resolve() for name, file in files if _is_named(case, name, file)}
    if not tested:  # then it tests whatever there is, so something has to be sound
        skills = {file.resolve() for file in components.skill_files(plugin).values()}
        candidates = skills or {file.resolve() for _, file in files}
        if candidates <= faulty and (skills or not components.runs_own_code(plugin)):
            tested = candidates
    return [replace(each, severity="error") if each.path.resolve() in tested else each for each in problems]


def _unknown_command(case: Case, plugin: Plugin) -> str | None:
    typed = _COMMAND.match(case.prompt)
    if not typed or not typed[1].startswith(f"{plugin.name}:"):
        return None
    if (plugin.path / "workflows").exists() or components.declared(plugin, "workflows"):
        return None  # these are commands too, named by their code
    files = _callable_files(plugin)
    if any(_is_typed(case, name, file) for name, file in files.items()):
        return None
    choices = f"; choose from {', '.join(files)}" if files else "; it has none"
    return f"{plugin.name} has no command /{typed[1]}{did_you_mean(typed[1], files) or choices}"


def _shell_commands(case: Case, plugin: Plugin) -> Iterator[str]:
    """Claude Code refuses a whole skill or command if it may not run one of its inline commands."""
    for name, file in _callable_files(plugin).items():
        if _is_named(case, name, file) and (found := _INLINE_SHELL.search(components.body_of(file))):
            yield (
                f"{name} runs `{found[1] or found[2]}` as it loads ({shown_path(file)}), "
                "and Bash is not granted; pass --eval-allow-tools Bash"
            )


def _callable_files(plugin: Plugin) -> dict[str, Path]:
    return {**components.command_files(plugin), **components.skill_files(plugin)}


def _is_named(case: Case, name: str, file: Path) -> bool:
    """Whether the case calls this component, wants it called, or lies in its folder."""
    if file.name == "SKILL.md" and (case.file.is_relative_to(file.parent) or case.skill == name):
        return True
    if _is_typed(case, name, file):
        return True
    for spec in case.graders:
        if isinstance(spec, RouteGrader) and spec.skill == name:
            return True
        calls: list[ToolMatch | ToolUsedGrader] = []
        if spec.type == "tool_used" and spec.min != 0:
            calls = [spec]
        elif spec.type == "tool_order":
            calls = [spec.before, spec.after]
        for call in calls:
            key = {"Skill": "skill", "Agent": "subagent_type"}.get(call.tool)
            if key and call.input_match and _matches(call.input_match, key, name):
                return True
    return False


def _is_typed(case: Case, name: str, file: Path) -> bool:
    """A skill also answers to the name in its frontmatter."""
    typed = _COMMAND.match(case.prompt)
    if not typed:
        return False
    prefix, _, bare = name.partition(":")
    return typed[1].removeprefix(f"{prefix}:") in (bare, components.declared_name(file))


def _matches(pattern: str, key: str, name: str) -> bool:
    try:
        return any(
            javascript.search(pattern, f'{{"{key}":"{each}"}}', "") is not None
            for each in (name, name.partition(":")[2])
        )
    except javascript.RegexError:  # reported with the grader
        return False
