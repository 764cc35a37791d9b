"""The texts and scripts of the plugin or project that one run used."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.scripts.started import Script
from pytest_plugin_eval.host.links import real
from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.plugin.components import component_files
from pytest_plugin_eval.plugin.project.layout import read_project
from pytest_plugin_eval.reading.documents import text_or_nothing

_CODE_SPAN = re.compile(r"`+([^`]+)`+")


class Instructions:
    """What the run was told to do by the thing under test. `started` are the scripts of its commands."""

    def __init__(self, job: Job, run: Run, started: Sequence[Script], workspace: Path) -> None:
        self._job = job
        self._run = run
        self.started = started
        self._workspace = workspace

    @functools.cached_property
    def scripts(self) -> list[Script]:
        return [script for script in self.started if script.file and self._is_own(script.file)]

    @functools.cached_property
    def text(self) -> str:
        return "\n".join([*self._pages, *(script.text for script in self.scripts)])

    @functools.cached_property
    def code(self) -> str:
        """The scripts, and what the pages set as code."""
        spans = _CODE_SPAN.findall("\n".join(self._pages))
        return "\n".join([*spans, *(script.text for script in self.scripts)])

    @functools.cached_property
    def _pages(self) -> list[str]:
        """The skills, commands and agents that were started, and the other files that Claude read."""
        owners = list(self._job.plugins)
        files = []
        if self._job.projects:
            owners.append(read_project(self._workspace))
            files += [self._workspace / "CLAUDE.md", self._workspace / ".claude/CLAUDE.md"]
        invoked = set(map(_bare, [*self._run.invoked, self._job.main_agent or ""]))
        for owner in owners:
            files += [file for name, file in component_files(owner) if _bare(name) in invoked]
        pages = list(map(text_or_nothing, files))
        for call in self._run.tool_calls:
            if call.name == "Read" and call.result and not call.is_error:
                file = self._workspace / field_of(call.input, "file_path", str)
                if self._is_own(file):
                    pages.append(call.result)
        return pages

    def _is_own(self, file: Path) -> bool:
        file, workspace = real(file), real(self._workspace)
        if file.is_relative_to(workspace):
            name = str(file.relative_to(workspace))
            return any(name in project.names for project in self._job.projects)
        return any(file.is_relative_to(real(plugin.path)) for plugin in self._job.plugins)


def _bare(name: str) -> str:
    """Without the plugin's prefix, which Claude may drop, and without the mark of an agent."""
    return re.split(r"[:/]", name)[-1]
