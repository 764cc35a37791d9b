"""All that goes into one run."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_plugin_eval.agent.model_source import LiveModel, ModelSource
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.grants import Grants
from pytest_plugin_eval.model.replies import QUESTION_TOOL
from pytest_plugin_eval.model.suite import Plugin
from pytest_plugin_eval.plugin.agents import agent_argument
from pytest_plugin_eval.plugin.project.files import ProjectFiles
from pytest_plugin_eval.plugin.project.variables import ProjectEnv

if TYPE_CHECKING:
    from pytest_plugin_eval.mocks.mock_set import MockSet


@dataclass(frozen=True, kw_only=True)
class Job:
    """One arm of one case, with all that is needed to run it. Every run of that arm has an equal job."""

    case: Case
    grants: Grants
    arm: Arm = Arm.WITH
    plugins: tuple[Plugin, ...] = ()  # those of this arm
    projects: tuple[ProjectFiles, ...] = ()  # likewise; they are copied into the workspace
    project_env: ProjectEnv = field(default_factory=ProjectEnv)  # known once the workspace is filled
    own_skills: tuple[str, ...] = ()
    sought_skills: tuple[str, ...] = ()  # patterns of scored graders that name no skill of the plugin
    plugin_hashes: tuple[str, ...] = ()  # of the plugins, and then of the projects
    hidden: tuple[Path, ...] = ()  # never readable, but for the case's `add_dirs`
    mocks: MockSet | None = None
    real_servers: bool = False
    model: str | None = None
    mock_model: str | None = None  # plays the agent mocks and the user
    source: ModelSource = field(default_factory=LiveModel)

    @property
    def main_agent(self) -> str | None:
        """The case's `agent` as Claude Code names it. None in an arm that does not have it."""
        return agent_argument(self.case, self.plugins, self.projects)

    @property
    def loads_project(self) -> bool:
        """Whether Claude Code reads `CLAUDE.md` and `.claude/` in the workspace."""
        return bool(self.projects) or self.case.project_files

    @property
    def offers_questions(self) -> bool:
        """Whether the model is offered AskUserQuestion. Only a conversation has a user to answer it."""
        return self.case.is_conversation and self.grants.has(QUESTION_TOOL)

    @property
    def reaches_outside(self) -> bool:
        """Whether a run may depend on something that no fingerprint covers: the network or a real server."""
        return self.grants.reaches_network or bool(self.mocks and self.mocks.starts_real_servers)
