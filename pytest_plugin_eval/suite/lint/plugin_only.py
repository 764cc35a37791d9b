"""Finds the graders whose verdict is settled in the baseline, because they look for a part of the plugin."""

from __future__ import annotations

import ast
import contextlib
import functools
import re
import textwrap
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_plugin_eval import javascript
from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.grading.settings import GraderSpec
from pytest_plugin_eval.model.case import Case, Plugin
from pytest_plugin_eval.plugin.finding import skill_folders, skill_names
from pytest_plugin_eval.reading.documents import read_text

_PLUGIN_TOOL_PREFIX = "mcp__plugin_"
_BUILT_IN_AGENTS = ("general-purpose", "Explore", "Plan")
_FILE_FOLDERS = ("scripts", "references", "assets")
_INNERMOST_GROUP = re.compile(r"\(([^()]*)\)([?*]|\{0)?")
_FOUND = "\0"  # stands for one of the plugin's names, in a pattern that is being reduced


@dataclass(frozen=True, kw_only=True)
class PluginOnly:
    """Knows what a case's runs have only with the plugin: its skills, agents, MCP tools and files."""

    case: Case
    plugin_mocks: Collection[str] = ()  # full names of the mocked tools of the plugin's servers
    shared_mocks: Collection[str] = ()  # those that the baseline has too

    def has_nothing_to_read(self, spec: GraderSpec) -> bool:
        """Whether it grades `mock_calls`, while the baseline has no mocks."""
        target = getattr(spec, "target", None) or getattr(spec, "focus", None)
        return target == "mock_calls" and not self.shared_mocks

    def settles(self, spec: GraderSpec) -> bool:
        """Whether the baseline cannot pass this grader or cannot fail it, whatever it does."""
        if spec.type == "tool_used":
            return self._is_own_call(spec.tool, spec.input_match)
        if spec.type == "tool_order":
            return any(self._is_own_call(side.tool, side.input_match) for side in (spec.before, spec.after))
        if spec.type == "regex" and spec.target == "mock_calls":
            return needs_one_of(spec.pattern, self._own_tool_names())
        if spec.type == "regex" and spec.target == "trace":
            return needs_one_of(spec.pattern, [_PLUGIN_TOOL_PREFIX, *self._prefixes()])
        return False

    def settles_python(self, source: str) -> bool:
        """Whether the function always asserts a call that only the plugin allows."""
        try:
            function = ast.parse(textwrap.dedent(source)).body[0]
        except (SyntaxError, IndexError):
            return False
        for statement in getattr(function, "body", []):
            if any(isinstance(node, ast.Return) for node in ast.walk(statement)):
                return False  # what follows may not be reached
            for tool, pattern in _calls_demanded_by(statement):
                if self._is_own_call(tool, pattern):
                    return True
        return False

    def _is_own_call(self, tool: str, pattern: str | None) -> bool:
        if tool.startswith(_PLUGIN_TOOL_PREFIX):
            return True
        if pattern is None:
            return tool == "Skill"
        if tool == "Skill":
            skills = [name for plugin in self.case.plugins for name in _skill_names(plugin)]
            return self._picks(pattern, "skill", skills)
        if tool == "Agent":
            if any(_matches_call(pattern, "subagent_type", name) for name in _BUILT_IN_AGENTS):
                return False
            agents = [name for plugin in self.case.plugins for name in _agent_names(plugin)]
            return self._picks(pattern, "subagent_type", agents)
        if tool in ("Bash", "Read"):
            return needs_one_of(pattern, self._own_file_names())
        return False

    def _picks(self, pattern: str, field: str, names: Sequence[str]) -> bool:
        """Whether the pattern asks for one of these `plugin:name`s, with or without the prefix."""
        if needs_one_of(pattern, self._prefixes()):
            return True
        if _matches_call(pattern, field, ""):
            return False
        return any(_matches_call(pattern, field, name) for name in names)

    def _prefixes(self) -> list[str]:
        return [f"{plugin.name}:" for plugin in self.case.plugins]

    def _own_tool_names(self) -> list[str]:
        names = [_PLUGIN_TOOL_PREFIX]
        for full_name in self.plugin_mocks:
            tool = full_name.rpartition("__")[2]
            if not any(tool in shared for shared in self.shared_mocks):
                names.append(tool)
        return names

    def _own_file_names(self) -> list[str]:
        """Without those that the case mentions, since its workspace may have a file of the same name."""
        mentions = [self.case.prompt, *self.case.workspace_files, *self.case.inline_files]
        if self.case.scaffold_script:
            mentions.append(_text(self.case.scaffold_script))
        mentioned = "\n".join(mentions)
        names = [name for plugin in self.case.plugins for name in _file_names(plugin)]
        return [name for name in names if name not in mentioned]


def needs_one_of(pattern: str, names: Collection[str]) -> bool:
    """Whether every way to match the regex spells out one of the names. When in doubt, it does not."""
    text = re.sub(r"\\([-.:/_])", r"\1", pattern)
    text = re.sub(r"\\.|\[[^\]]*\]", " ", text)  # other escapes, and classes
    for name in names:
        start = r"(?<![A-Za-z0-9-])"
        end = r"(?![\w-])" if name[-1].isalnum() else ""
        if name in text:
            text = re.sub(start + re.escape(name) + end, _FOUND, text)
    text = f"({text})"
    while _INNERMOST_GROUP.search(text):
        text = _INNERMOST_GROUP.sub(_reduce_group, text)
    return text == _FOUND


def _reduce_group(group: re.Match[str]) -> str:
    is_optional = bool(group[2])
    is_negative = group[1].startswith(("?!", "?<!"))
    if is_optional or is_negative:
        return " "
    return _FOUND if all(_FOUND in choice for choice in group[1].split("|")) else " "


def _calls_demanded_by(statement: ast.stmt) -> list[tuple[str, str | None]]:
    """The tools and patterns of an `assert_tool_used` or `assert_tool_order` with literal arguments."""
    if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)):
        return []
    call = statement.value
    helper = ast.unparse(call.func).rpartition(".")[2]
    try:
        arguments = [ast.literal_eval(argument) for argument in call.args[1:]]
        keywords = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (ValueError, TypeError):
        return []
    if helper == "assert_tool_used" and keywords.get("min") != 0:
        sides = [{"tool": arguments[0], **keywords} if arguments else keywords]
    elif helper == "assert_tool_order":
        sides = [*arguments, *keywords.values()]
    else:
        return []
    calls: list[tuple[str, str | None]] = []
    for side in sides:
        if not isinstance(side, dict):
            calls.append((str(side), None))
        elif isinstance(side.get("input_match"), str | None):
            calls.append((str(side.get("tool")), side.get("input_match")))
    return calls


@functools.cache
def _matches_call(pattern: str, field: str, name: str) -> bool:
    try:
        return javascript.search(pattern, f'{{"{field}":"{name}"}}') is not None
    except javascript.RegexError:  # lint reports it
        return False


_skill_names = functools.cache(skill_names)


@functools.cache
def _agent_names(plugin: Plugin) -> list[str]:
    names = []
    for file in sorted((plugin.path / "agents").rglob("*.md")):
        declared = re.search(r"""^name:[ \t]*["']?([\w-]+)""", _text(file), re.MULTILINE)
        names.append(f"{plugin.name}:{declared[1] if declared else file.stem}")
    return names


@functools.cache
def _file_names(plugin: Plugin) -> list[str]:
    """How a pattern would name the files that the plugin has Claude read or run."""
    skills = skill_folders(plugin).values()
    names = ["CLAUDE_PLUGIN_ROOT", *(f"{skill.name}/SKILL.md" for skill in skills)]
    names += [program.name for program in plugin.path.glob("bin/*")]
    for root in (plugin.path, *skills):
        for folder in _FILE_FOLDERS:
            for file in root.glob(f"{folder}/*.*"):
                names.append(file.name if folder == "scripts" else f"{folder}/{file.name}")
    return names


def _text(file: Path) -> str:
    with contextlib.suppress(LoadError):
        return read_text(file)
    return ""
