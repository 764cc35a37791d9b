"""Checks the tool calls that graders look for against the tools and skills that a run will have."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

from pytest_plugin_eval.grading.patterns import lint_pattern, matches_input, regex_error
from pytest_plugin_eval.grading.spec import GraderSpec, Mistake, SoughtCall, specs_of
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.tools import BUILT_IN_TOOLS
from pytest_plugin_eval.plugin.components import called_name
from pytest_plugin_eval.plugin.finding import mcp_server_names, skill_names
from pytest_plugin_eval.suite.lint import tool_names, under_test

# A case may still list these, but no run calls them. Each maps to the tool that does its work.
_WITHDRAWN_TOOLS = {"TodoWrite": "TaskCreate", "NotebookRead": "Read", "TaskOutput": "Read"}
_TOOL_NAME = re.compile(r"[\w-]+")
_NAMES_A_SKILL = re.compile(r'.*"skill"|[a-z][\w:-]*\Z')
_COMMAND_PROMPT = re.compile(r"\s*/[\w:-]+(\s|$)")


def _never_called(call: SoughtCall, message: str) -> Mistake:
    """No run is offered the tool, so a grader that needs the call would fail them all."""
    if call.is_needed:
        return Mistake(call.tool_key, message)
    return Mistake(call.tool_key, message, "warning")


class CallLinter:
    """Finds the mistakes in the `sought_calls` of one case's graders."""

    def __init__(self, case: Case, mocked_tools: frozenset[str], programs: frozenset[str]) -> None:
        self._case = case
        self._mocked = mocked_tools
        self._programs = programs

    def lint(self, spec: GraderSpec) -> Iterator[Mistake]:
        for call in spec.sought_calls:
            yield from self._lint_tool_name(call)
            pattern = call.input_match
            if pattern and regex_error(pattern, ""):
                yield from lint_pattern(call.pattern_key, pattern)
            elif pattern and call.tool == "Skill" and not self._matches_a_skill(pattern):
                yield self._unmatched_skill(call, pattern)
            if call.tool == "Skill" and _COMMAND_PROMPT.match(self._case.prompt):
                yield self._skill_started_by_command(spec, call)

    def other_skills(self, spec: GraderSpec) -> Iterator[str]:
        """Its patterns that spell out a skill which is not the plugin's. Claude Code may have that one."""
        for call in spec.sought_calls:
            pattern = call.input_match or ""
            if call.tool == "Skill" and _NAMES_A_SKILL.match(pattern) and not self._matches_a_skill(pattern):
                yield pattern

    def _lint_tool_name(self, call: SoughtCall) -> Iterator[Mistake]:
        tool, key = call.tool, call.tool_key
        if tool == "Task":
            yield Mistake(key, "the model calls this tool 'Agent', so 'Task' matches no call; write Agent")
        elif tool in _WITHDRAWN_TOOLS:
            message = f"today's Claude Code does not offer {tool}; grade {_WITHDRAWN_TOOLS[tool]} instead"
            yield _never_called(call, message)
        elif tool in self._programs and tool not in BUILT_IN_TOOLS:
            yield Mistake(key, f"{tool!r} is a program, not a tool; use a regex with `target: mock_calls`")
        elif tool not in BUILT_IN_TOOLS and tool not in self._mocked:
            yield from self._lint_unknown_tool(call)

    def _lint_unknown_tool(self, call: SoughtCall) -> Iterator[Mistake]:
        tool, key = call.tool, call.tool_key
        if tool in self._skill_spellings:
            yield Mistake(
                key, f"{tool!r} is a skill, not a tool; write `tool: Skill` and `input_match: {tool}`"
            )
            return
        meant = tool_names.meant_built_in(tool) or tool_names.meant_mcp_tool(
            tool, self._mocked, self._prefixes
        )
        similar = tool_names.one_slip_away(tool, self._mocked)
        if not _TOOL_NAME.fullmatch(tool) and not (meant and _TOOL_NAME.fullmatch(meant)):
            yield Mistake(
                key, f"{tool!r} is no tool's name; give one exact name, and input_match for its input"
            )
        elif meant:
            yield Mistake(key, f"unknown tool {tool!r}; did you mean {meant!r}?")
        elif similar:  # only a warning, since a server may have both `get_issue` and `get_issues`
            yield Mistake(key, f"{tool!r} has no mock; did you mean {similar!r}?", "warning")
        elif not tool.startswith("mcp__"):
            message = f"{tool!r} is not a tool that runs are known to have; check its name in a trace"
            yield _never_called(call, message)

    def _matches_a_skill(self, pattern: str) -> bool:
        if not self._case.plugins or "args" in pattern:  # arguments could be anything
            return True
        return any(matches_input(pattern, "skill", name) for name in self._skill_spellings)

    def _unmatched_skill(self, call: SoughtCall, pattern: str) -> Mistake:
        """Explain a pattern that matches no skill of the plugin.

        Unless it looks like a slip, this is a warning: it may mean one of Claude Code's own skills.
        """
        if call.is_needed:
            not_loaded = under_test.skill_that_does_not_load(self._case, pattern)
            if not_loaded:
                return Mistake(call.pattern_key, not_loaded)
        message = "input_match matches none of the plugin's skills"
        meant = tool_names.one_slip_away(pattern, self._skill_spellings)
        if meant:
            return Mistake(call.pattern_key, f"{message}; did you mean {meant!r}?")
        if self._skills:
            return Mistake(call.pattern_key, f"{message}; choose from {', '.join(self._skills)}", "warning")
        return Mistake(call.pattern_key, f"{message}; it has none", "warning")

    def _skill_started_by_command(self, spec: GraderSpec, call: SoughtCall) -> Mistake:
        message = (
            "a /command prompt starts its skill without a Skill call, so this grader will not see it; "
            "ask in plain words, or grade the result"
        )
        is_scored = spec.arm == "both" or not spec.only_counts_skill_calls or self._only_counts_skill_calls()
        if is_scored and call.is_needed:
            return Mistake(call.tool_key, message)
        return Mistake(call.tool_key, message, "warning")

    def _only_counts_skill_calls(self) -> bool:
        """Whether the case has no other kind of grader, so that these are scored."""
        if self._case.python_grader_files:
            return False
        return all(spec.only_counts_skill_calls for spec in specs_of(self._case))

    @functools.cached_property
    def _skills(self) -> list[str]:
        """The plugins' skills, as `plugin:name`. A project's have no prefix."""
        names = []
        for plugin in self._case.plugins_with_dependencies:
            for name in skill_names(plugin):
                names.append(called_name(plugin, name))
        return names

    @functools.cached_property
    def _skill_spellings(self) -> list[str]:
        """The same, with and without the prefix."""
        spellings = list(self._skills)
        for plugin in self._case.plugins_with_dependencies:
            spellings += [name.partition(":")[2] for name in skill_names(plugin)]
        return list(dict.fromkeys(spellings))

    @functools.cached_property
    def _prefixes(self) -> dict[str, str]:
        """How the names of the tools of each of the plugins' MCP servers begin."""
        prefixes = {}
        for plugin in self._case.plugins_with_dependencies:
            for server in mcp_server_names(plugin):
                prefixes[server] = tool_names.mcp_prefix(plugin.name, server)
        return prefixes
