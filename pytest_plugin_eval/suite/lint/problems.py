"""Mistakes in a case that loads, found before they cost a run."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

from pytest_plugin_eval import javascript
from pytest_plugin_eval.errors import Problem, has_error
from pytest_plugin_eval.grading.settings import GraderSpec, RegexGrader, ToolMatch, ToolUsedGrader
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.grants import split_rules
from pytest_plugin_eval.model.tools import BUILT_IN_TOOLS
from pytest_plugin_eval.plugin.finding import mcp_server_names, skill_names
from pytest_plugin_eval.reading.documents import Severity
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.lint import tool_names, under_test
from pytest_plugin_eval.suite.lint.settled_verdicts import Reach

_regex_error = functools.cache(javascript.regex_error)

# A case may still list these, but no run calls them. Each maps to the tool that does its work.
_WITHDRAWN_TOOLS = {"TodoWrite": "TaskCreate", "NotebookRead": "Read", "TaskOutput": "Read"}

# What other regex dialects write, and what JavaScript has instead.
_DIALECT_ADVICE = {
    r"\(\?([ims]+)\)": r"take out (?\1) and set `flags: \1`",
    r"\(\?P<(\w+)>": r"write (?<\1>...), without the P",
    r"\(\?P=(\w+)\)": r"write \\k<\1>",
}


def lint(
    case: Case,
    *,
    settings: Settings,
    granted_tools: frozenset[str],
    mcp_tools: frozenset[str],
    two_arms: bool,
    prepared_workspace: bool = False,
) -> list[Problem]:
    """Errors and warnings, less those already in `case.warnings`.

    `granted_tools` are the built-in tools that a run will have, and `mcp_tools` the mocked ones.
    `prepared_workspace` says that something other than the case may put files in the workspace.
    """
    reach = Reach(
        case=case,
        settings=settings,
        granted_tools=granted_tools,
        mcp_tools=mcp_tools,
        two_arms=two_arms,
        prepared_workspace=prepared_workspace,
    )
    return list(_Lint(reach).problems())


class _Lint:
    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._case = reach.case

    def problems(self) -> Iterator[Problem]:
        yield from self._set_up()
        sound = []
        for spec in self._case.graders:
            problems = list(self._grader(spec))
            yield from problems
            if not has_error(problems):
                sound.append(spec)
        yield from self._settled_verdicts(sound)

    def _set_up(self) -> Iterator[Problem]:
        case, settings = self._case, self._reach.settings
        if case.scaffold_script and not settings.scaffold:
            message = (
                f"the case needs {case.scaffold_script.name}, which runs as you, outside the sandbox; "
                "read it, then pass --eval-scaffold"
            )
            yield case.problem_at("scaffold_script", message)
        if settings.ablation == "with-without" and not case.plugins:
            message = (
                "--eval-ablation with-without needs a plugin, and none encloses the case; "
                "set `plugins:` or pass --eval-plugin"
            )
            yield case.problem_at("plugins", message)
        has_bash = "Bash" in self._reach.granted_tools
        for field, text in under_test.missing_parts(
            case, has_bash=has_bash, real_servers=settings.real_servers
        ):
            yield case.problem_at(field, text)
        for entry in (entry for value in case.allowed_tools for entry in split_rules(value)):
            name = entry.partition("(")[0]
            if meant := tool_names.meant_built_in(name):
                yield case.problem_at("allowed_tools", f"unknown tool {name!r}; did you mean {meant!r}?")

    def _grader(self, spec: GraderSpec) -> Iterator[Problem]:
        if spec.type == "regex":
            yield from self._pattern(spec, "pattern", spec.pattern, spec.flags)
        elif spec.type == "tool_used":
            yield from self._call(spec, spec, "tool", "input_match")
            yield from self._count(spec)
        elif spec.type == "tool_order":
            yield from self._call(spec, spec.before, "before", "before")
            yield from self._call(spec, spec.after, "after", "after")
            if spec.before == spec.after:
                yield self._in(spec, "after", "no call comes before itself; make 'before' and 'after' differ")

    def _count(self, spec: ToolUsedGrader) -> Iterator[Problem]:
        if spec.max == 0 and spec.min is None:
            yield self._in(spec, "max", "`max: 0` can never pass, since min is 1 unless set; add `min: 0`")
        elif spec.max is not None and spec.min is not None and spec.min > spec.max:
            yield self._in(spec, "max", f"min {spec.min} is above max {spec.max}; swap or change them")

    def _pattern(self, spec: GraderSpec, key: str, pattern: str, flags: str = "") -> Iterator[Problem]:
        if not (error := _regex_error(pattern, flags)):
            return
        advice = "patterns are JavaScript's: put a backslash before ( ) [ ] { } * + ? to mean the character"
        for sign, template in _DIALECT_ADVICE.items():
            if found := re.search(sign, pattern):
                advice = found.expand(template)
        if key != "pattern" and "`flags:" in advice:
            advice = "input_match takes no flags: wrap the pattern as in (?i:...)"
        if flags and _regex_error("", flags):
            key, advice = "flags", "give each flag once, and not both u and v"
        yield self._in(spec, key, f"the pattern does not compile: {error.rpartition(': ')[2]}; {advice}")

    def _call(
        self, spec: GraderSpec, call: ToolMatch | ToolUsedGrader, tool_key: str, pattern_key: str
    ) -> Iterator[Problem]:
        """Checks of one call that a grader looks for."""
        if found := self._name_fault(call.tool):
            yield self._in(spec, tool_key, *found)
        if call.input_match and _regex_error(call.input_match, ""):
            yield from self._pattern(spec, pattern_key, call.input_match)
        elif call.input_match and call.tool == "Skill" and not self._matches_a_skill(call.input_match):
            yield self._in(spec, pattern_key, *self._unmatched_skill(call, call.input_match))
        if call.tool == "Skill" and re.match(r"\s*/[\w:-]+(\s|$)", self._case.prompt):
            message = (
                "a /command prompt starts its skill without a Skill call, so this grader will not see it; "
                "ask in plain words, or grade the result"
            )
            is_scored = spec.type == "tool_order" or spec.arm == "both" or self._has_only_skill_graders
            yield self._in(spec, tool_key, message, "error" if is_scored and _wants(call) else "warning")

    @property
    def _has_only_skill_graders(self) -> bool:
        case = self._case
        if case.python_grader_files:
            return False
        return all(spec.type == "tool_used" and spec.tool == "Skill" for spec in case.graders)

    def _unmatched_skill(self, call: ToolMatch | ToolUsedGrader, pattern: str) -> tuple[str, Severity]:
        """It may mean one of Claude Code's own skills, unless it is a slip for one of the plugin's."""
        if _wants(call) and (message := under_test.skill_that_does_not_load(self._case, pattern)):
            return message, "error"
        message = "input_match matches none of the plugin's skills"
        bare_names = [skill.partition(":")[2] for skill in self._skills]
        if meant := tool_names.one_slip_away(pattern, [*self._skills, *bare_names]):
            return f"{message}; did you mean {meant!r}?", "error"
        skills = f"choose from {', '.join(self._skills)}" if self._skills else "it has none"
        return f"{message}; {skills}", "warning"

    def _name_fault(self, tool: str) -> tuple[str, Severity] | None:
        mocked = self._reach.mcp_tools
        if tool == "Task":
            return "the model calls this tool 'Agent', so 'Task' matches no call; write Agent", "error"
        if tool in _WITHDRAWN_TOOLS:
            return (
                f"today's Claude Code does not offer {tool}; grade {_WITHDRAWN_TOOLS[tool]} instead",
                "warning",
            )
        if tool in BUILT_IN_TOOLS or tool in mocked:
            return None
        if tool in self._skills or any(skill.partition(":")[2] == tool for skill in self._skills):
            return f"{tool!r} is a skill, not a tool; write `tool: Skill` and `input_match: {tool}`", "error"
        meant = tool_names.meant_built_in(tool) or tool_names.meant_mcp_tool(tool, mocked, self._prefixes)
        if not re.fullmatch(r"[\w-]+", tool) and not (meant and re.fullmatch(r"[\w-]+", meant)):
            return f"{tool!r} is no tool's name; give one exact name, and input_match for its input", "error"
        if meant:
            return f"unknown tool {tool!r}; did you mean {meant!r}?", "error"
        if similar := tool_names.similar_mocked_tool(tool, mocked):  # `get_issues` may exist too
            return f"{tool!r} has no mock; did you mean {similar!r}?", "warning"
        if not tool.startswith("mcp__"):
            return f"{tool!r} is not a tool that runs are known to have; check its name in a trace", "warning"
        return None

    def _matches_a_skill(self, pattern: str) -> bool:
        if not self._case.plugins or "args" in pattern:  # arguments could be anything
            return True
        names = [*self._skills, *(skill.partition(":")[2] for skill in self._skills)]
        return any(_is_found(pattern, f'{{"skill":"{name}"}}') for name in names)

    def _settled_verdicts(self, graders: list[GraderSpec]) -> Iterator[Problem]:
        reach = self._reach
        failing = {spec.name: why for spec in graders if (why := reach.why_it_cannot_pass(spec))}
        falls_short = reach.falls_short(failing)
        scored = {spec.name for spec in reach.scored_graders()}
        for spec in graders:
            if why := failing.get(spec.name):
                if spec.name in self._case.gates.required:
                    yield self._in(spec, None, f"required grader {spec.name!r} cannot pass: {why}")
                elif falls_short and spec.name in scored:
                    outcome = f"so the case cannot reach its threshold of {reach.threshold:g}"
                    yield self._in(spec, None, f"grader {spec.name!r} cannot pass, {outcome}: {why}")
                else:
                    yield self._in(spec, None, f"grader {spec.name!r} cannot pass: {why}", "warning")
            elif why := reach.why_it_cannot_fail(spec) or _why_it_always_matches(spec):
                yield self._in(spec, None, f"grader {spec.name!r} cannot fail: {why}", "warning")

    @functools.cached_property
    def _skills(self) -> list[str]:
        return [name for plugin in self._case.plugins_with_dependencies for name in skill_names(plugin)]

    @functools.cached_property
    def _prefixes(self) -> dict[str, str]:
        return {
            server: tool_names.mcp_prefix(plugin.name, server)
            for plugin in self._case.plugins_with_dependencies
            for server in mcp_server_names(plugin)
        }

    def _in(self, spec: GraderSpec, key: str | None, message: str, severity: Severity = "error") -> Problem:
        case = self._case
        place = case.key_places.get(f"graders.{spec.name}.{key}") or case.grader_places.get(spec.name)
        path, line = (place.path, place.line) if place else (case.file, None)
        return Problem(path=path, line=line, message=message, severity=severity)


def _wants(call: ToolMatch | ToolUsedGrader) -> bool:
    """Whether its grader needs this call to be made."""
    return not (isinstance(call, ToolUsedGrader) and call.min == 0)


def _why_it_always_matches(spec: GraderSpec) -> str | None:
    """A pattern that matches nothing at all, with no anchor or lookaround to stop it, matches any text."""
    if not isinstance(spec, RegexGrader) or spec.match != "contains" or not isinstance(spec.target, str):
        return None
    if re.search(r"\$|\\[bB]|\(\?<?[=!]", spec.pattern) or not _is_found(spec.pattern, "", spec.flags):
        return None
    return "its pattern matches any text, even none; look for a stray |, * or ?"


@functools.cache
def _is_found(pattern: str, text: str, flags: str = "") -> bool:
    try:
        return javascript.search(pattern, text, flags) is not None
    except javascript.RegexError:  # too slow: grading will say so
        return False
