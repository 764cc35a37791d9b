"""Gathers what the set-up may have done to a run that has ended."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from pytest_plugin_eval.agent.confinement import placeholders
from pytest_plugin_eval.agent.confinement.write_watch import WriteWatch
from pytest_plugin_eval.agent.refused_writes import first_that_matters
from pytest_plugin_eval.agent.scripts.protected_writes import (
    hidden_writes,
    program_that_may_write,
    silenced_installer,
)
from pytest_plugin_eval.agent.scripts.started import Script
from pytest_plugin_eval.host.links import is_within
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.doubt import Doubt
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.reading.loose_json import as_object, json_object, listed


def doubts_about_commands(
    run: Run, scripts: Sequence[Script], folder: RunFolder, roots: Sequence[Path], writes: WriteWatch
) -> list[Doubt]:
    """`scripts` are those that ran in the sandbox, and `roots` the folders of the run's plugins."""
    if not scripts:
        return []
    read_only = _read_only_files(folder)
    doubts = [Doubt("read_only", path) for path in read_only]
    refused = first_that_matters(writes.refused(), run.tool_calls, folder, roots)
    if refused:
        doubts.append(Doubt("refused_write", refused))
    with_gaps = [script for script in scripts if writes.has_gaps_in(script.lineage[-1].text)]
    unwatched = with_gaps if writes.has_heard else scripts
    doubts += [Doubt("hidden_write", path) for path in hidden_writes(unwatched, read_only, roots)]
    installer = None if writes.has_heard else silenced_installer(scripts)
    if installer:
        doubts.append(Doubt("silenced_installer", installer))
    own = [*roots, *(folder.workspace / name for name in read_only)]
    names = [script.name for script in with_gaps if script.file and is_within(script.file, own)]
    doubts += [Doubt("unwatched_script", name) for name in names[:1]]
    program = program_that_may_write(scripts)
    if program:
        doubts.append(Doubt("ran_program", program))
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
