"""Gathers what the set-up may have done to a run that has ended."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from pytest_plugin_eval.agent.confinement import placeholders
from pytest_plugin_eval.agent.scripts.protected_writes import doubts_about_writes, refused_in_plugin
from pytest_plugin_eval.agent.scripts.started import Script
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.doubt import Doubt
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.reading.loose_json import as_object, json_object, listed


def doubts_about_commands(
    run: Run, scripts: Sequence[Script], folder: RunFolder, roots: Sequence[Path]
) -> list[Doubt]:
    """`scripts` are those that ran in the sandbox, and `roots` the folders of the run's plugins."""
    if not scripts:
        return []
    read_only = _read_only_files(folder)
    doubts = [Doubt("read_only", path) for path in read_only]
    doubts += doubts_about_writes(scripts, read_only, roots)
    doubts += refused_in_plugin(run.tool_calls, roots)
    if sys.platform == "linux":
        where = placeholders.where_they_showed(run, scripts)
        if where:
            doubts.append(Doubt("placeholders", where))
    return doubts


def _read_only_files(folder: RunFolder) -> list[str]:
    """The files of the workspace that this run's own settings protect."""
    sandbox = as_object(json_object(folder.config / "settings.json").get("sandbox"))
    start = f"/{folder.workspace}{os.sep}"
    paths = map(str, listed(as_object(sandbox.get("filesystem")).get("denyWrite")))
    return [path.removeprefix(start) for path in paths if path.startswith(start)]
