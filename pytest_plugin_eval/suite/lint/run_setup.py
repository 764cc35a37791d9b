"""What the runs of a case will be given, and so what they cannot do."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from pytest_plugin_eval.grading.spec import GraderSpec, specs_of
from pytest_plugin_eval.grading.targets import FileTarget, WrittenTarget
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.grants import resolve_grants
from pytest_plugin_eval.model.replies import QUESTION_TOOL
from pytest_plugin_eval.model.tools import BUILT_IN_TOOLS, HARMLESS_TOOLS, NEED_A_USER, NEVER_GRANTED
from pytest_plugin_eval.plugin.finding import runs_own_code
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.conversation_fields import why_no_questions

_NEVER_WRITE = HARMLESS_TOOLS | {"WebFetch", "WebSearch"}


@dataclass(frozen=True, kw_only=True)
class RunSetup:
    """The tools, mocks and files of a case's runs. Graders ask it what is ruled out, as `RunLimits`.

    It gives a reason only when that is certain. If a hook, a server or a script might help, it gives none.
    """

    case: Case
    settings: Settings
    granted_tools: frozenset[str]
    mcp_tools: frozenset[str]
    programs: frozenset[str]
    two_arms: bool
    prepared_workspace: bool
    withheld: tuple[str, ...] = ()  # the rules that the case lists, and that the user did not grant

    def why_no_call_to(self, tool: str) -> str | None:
        if tool == QUESTION_TOOL:
            denied = set(NEED_A_USER) - self.granted_tools
            grants = resolve_grants([*self.case.allowed_tools, *self.settings.allow_tools], (), denied)
            return why_no_questions(self.case, grants)
        if tool in NEED_A_USER:
            return f"runs have no plan mode, so {tool} is never offered; grade the reply's text instead"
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

    def why_no_new_file(self) -> str | None:
        if self._makes_files:
            return None
        return "no granted tool can make a file; pass --eval-allow-tools Write"

    def why_unreadable(self, target: WrittenTarget) -> str | None:
        if target == "mock_calls" and not self.mcp_tools and self.programs:
            if self._baseline_runs_commands or any(map(runs_own_code, self.case.plugins_with_dependencies)):
                return None
            return f"no granted tool can run {min(self.programs)}; pass --eval-allow-tools Bash"
        if target == "mock_calls" and not self.mcp_tools:
            if self.settings.mocks == "off":
                return "it reads mock_calls, and mocks are off; drop --eval-mocks off"
            return (
                "it reads mock_calls, and the case has no mocks; add mocks/<server>/<tool>.md or mocks/_bin/"
            )
        if not isinstance(target, FileTarget) or target.path.startswith(("/", "..")):
            return None
        case = self.case
        if case.workspace or case.files:
            return None
        if case.scaffold_script or case.workspace_files or case.inline_files or self.prepared_workspace:
            return None
        return self.why_no_new_file()

    def scored_graders(self) -> list[GraderSpec]:
        """The graders that count towards the score, apart from those written in Python."""
        specs = list(specs_of(self.case))
        shared = [tool for tool in self.mcp_tools if not tool.startswith("mcp__plugin_")]
        if self._baseline_runs_commands:
            shared += self.programs
        plugin_only = bool(self.mcp_tools or self.programs) and not shared
        scored = [spec for spec in specs if not spec.is_indicator(mocks_are_plugin_only=plugin_only)]
        if self.two_arms and (scored or self._has_python_graders):
            return scored
        return specs

    def case_can_fail(self) -> bool:
        """Whether some run might fail a scored grader."""
        if self._has_python_graders:
            return True
        return not all(spec.why_it_cannot_fail(self) for spec in self.scored_graders())

    @property
    def _baseline_runs_commands(self) -> bool:
        """Through Bash, or through the hooks of a workspace's own `.claude/`."""
        return "Bash" in self.granted_tools or self.case.project_files

    @property
    def _has_python_graders(self) -> bool:
        return bool(self.case.python_grader_files) or self.case.source == "python"

    @property
    def _agent_can_write(self) -> bool:
        return not self.granted_tools <= _NEVER_WRITE or self.settings.real_servers

    @functools.cached_property
    def _makes_files(self) -> bool:
        if self._agent_can_write or self.case.project_files:  # a fixture may have hooks
            return True
        return any(map(runs_own_code, self.case.plugins_with_dependencies))
