"""Verdicts that are settled before any run, by the tools and mocks that the run will have."""

from __future__ import annotations

import functools
from collections.abc import Collection
from dataclasses import dataclass
from fractions import Fraction

from pytest_plugin_eval.grading.settings import FileTarget, GraderSpec, Target
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.tools import BUILT_IN_TOOLS, HARMLESS_TOOLS, NEED_A_USER, NEVER_GRANTED
from pytest_plugin_eval.plugin.finding import runs_own_code
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.lint.indicators import with_only

_NEVER_WRITE = HARMLESS_TOOLS | {"WebFetch", "WebSearch"}
_GRANT_WRITE = "no granted tool can make a file; pass --eval-allow-tools Write"


@dataclass(frozen=True, kw_only=True)
class Reach:
    """Each answer is certain: where a hook, a server or a script might change it, there is none."""

    case: Case
    settings: Settings
    granted_tools: frozenset[str]
    mcp_tools: frozenset[str]
    two_arms: bool
    prepared_workspace: bool

    def why_it_cannot_pass(self, spec: GraderSpec) -> str | None:
        match spec.type:
            case "tool_used" if spec.min != 0:
                return self._why_absent(spec.tool)
            case "tool_order":
                return self._why_absent(spec.before.tool) or self._why_absent(spec.after.tool)
            case "file_exists" if spec.exists and not self._makes_files:
                return _GRANT_WRITE
            case "regex":
                return self._why_unreadable(spec.target)
            case "llm":
                return self._why_unreadable(spec.focus)
        return None

    def why_it_cannot_fail(self, spec: GraderSpec) -> str | None:
        if spec.type == "tool_used" and spec.min == 0:
            if spec.max is None:
                return "`min: 0` allows any number of calls; add `max: 0` to forbid the tool"
            return self._why_absent(spec.tool)
        if spec.type == "file_exists" and not spec.exists and not self._makes_files:
            return _GRANT_WRITE
        return None

    @property
    def threshold(self) -> float:
        own = self.case.gates.threshold
        return self.settings.threshold if own is None else own

    def scored_graders(self) -> list[GraderSpec]:
        graders = list(self.case.graders)
        plugin_only = bool(self.mcp_tools) and all(t.startswith("mcp__plugin_") for t in self.mcp_tools)
        scored = [spec for spec in graders if not with_only(spec, mocks_are_plugin_only=plugin_only)]
        return scored if self.two_arms and (scored or self._has_python_graders) else graders

    def falls_short(self, failing: Collection[str]) -> bool:
        """Whether the case misses its threshold when these graders fail, whatever the others do."""
        weights = {spec.name: Fraction(str(spec.weight)) for spec in self.scored_graders()}
        lost = sum(weight for name, weight in weights.items() if name in failing)
        if self._has_python_graders:  # their weights are not known here
            return lost > 0 and self.threshold == 1
        return lost > (1 - Fraction(str(self.threshold))) * sum(weights.values())

    @property
    def _has_python_graders(self) -> bool:
        return bool(self.case.python_grader_files) or self.case.source == "python"

    @functools.cached_property
    def _makes_files(self) -> bool:
        return (
            not self.granted_tools <= _NEVER_WRITE
            or self.settings.real_servers
            or any(map(runs_own_code, self.case.plugins_with_dependencies))
        )

    def _why_absent(self, tool: str) -> str | None:
        if tool in NEED_A_USER:
            return f"runs have no user to answer, so {tool} is never offered; grade the reply's text instead"
        if tool in NEVER_GRANTED:
            return f"{tool} is never available in a run; grade something else"
        if tool in self.granted_tools or tool in self.mcp_tools:
            return None
        if tool in (*self.case.disallowed_tools, *self.settings.disallow_tools):
            return f"{tool} is disallowed; take it off that list"
        if tool in BUILT_IN_TOOLS - HARMLESS_TOOLS:
            return f"{tool} is not granted; pass --eval-allow-tools {tool}"
        if tool.startswith("mcp__") and not self.settings.real_servers:
            return f"{tool} has no mock; add one under mocks/, or pass --eval-allow-real-servers"
        return None

    def _why_unreadable(self, target: Target) -> str | None:
        if target == "mock_calls" and not self.mcp_tools:
            if self.settings.mocks == "off":
                return "it reads mock_calls, and mocks are off; drop --eval-mocks off"
            return "it reads mock_calls, and the case has no mocks; add mocks/<server>/<tool>.md"
        if not isinstance(target, FileTarget) or target.path.startswith(("/", "..")):
            return None
        seeded = (
            self.case.scaffold_script
            or self.case.workspace_files
            or self.case.inline_files
            or self.prepared_workspace
        )
        return None if seeded or self._makes_files else _GRANT_WRITE
