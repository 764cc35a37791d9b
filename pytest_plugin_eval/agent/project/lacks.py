"""Gathers what a run may have lacked because only a part of a project reaches it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_plugin_eval.agent.instructions import Instructions
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.project.missed_files import file_sought_in_vain
from pytest_plugin_eval.agent.project.withheld_variables import variable_missed
from pytest_plugin_eval.agent.scripts.started import Script
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.plugin.project.files import ProjectFiles
from pytest_plugin_eval.reading.loose_json import as_object, json_object


def lacks(
    job: Job,
    run: Run,
    instructions: Instructions,
    *,
    of_bash: Sequence[Script],
    of_hooks: Sequence[Script],
    workspace: Path,
) -> Iterator[str | None]:
    """Say what was lacking, and the way out."""
    yield variable_missed(job, run, of_bash, of_hooks)
    for project in job.projects:
        yield file_sought_in_vain(project, [*of_hooks, *of_bash], workspace)
        yield _server_left_out(job, project, instructions)


def _server_left_out(job: Job, project: ProjectFiles, instructions: Instructions) -> str | None:
    """A server of the project's `.mcp.json` whose tools the run was told to use."""
    mocked = [server.name for server in job.mocks.servers] if job.mocks else []
    for name in as_object(json_object(project.root / ".mcp.json").get("mcpServers")):
        named = rf"(?i)mcp__{re.escape(name)}__|(?<![\w-]){re.escape(name)}\W{{1,3}}MCP\b"
        if name not in mocked and re.search(named, instructions.text):
            return f"the project uses its server {name}, which no run starts; mock it in mocks/{name}/"
    return None
