"""Puts a run's stand-in programs in front of the real ones, for Bash and for hooks."""

from __future__ import annotations

import os
import shlex
from typing import Any

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.mocks.programs.places import Places


def path_for_hooks(job: Job, folder: RunFolder, path: str) -> str:
    """Claude Code's own PATH, which hooks inherit. Its stand-ins hand Claude Code the real programs."""
    if not _names(job):
        return path
    return f"{Places.of(folder, for_hooks=True).bin}{os.pathsep}{path}"


def open_to_bash(job: Job, folder: RunFolder, sandbox: dict[str, Any]) -> None:
    """Add what the stand-ins need to the sandbox's settings."""
    if not _names(job):
        return
    places = Places.of(folder, for_hooks=False)
    rules = sandbox["filesystem"]
    rules["allowRead"] += [f"/{places.root}", f"/{places.calls}"]
    rules["allowWrite"] += [f"/{path}" for path in places.writable]


def prelude_lines(job: Job, folder: RunFolder) -> list[str]:
    """The lines that give a sandboxed shell the stand-ins."""
    names = _names(job)
    if not names:
        return []
    stand_ins = Places.of(folder, for_hooks=False).bin
    return [
        f'export PATH={shlex.quote(str(stand_ins))}:"$PATH"',
        # Claude Code makes functions of a few programs, such as `rg`, and a function comes before PATH.
        f"unset -f {shlex.join(names)} 2>/dev/null",
    ]


def _names(job: Job) -> list[str]:
    if job.mocks is None:
        return []
    return sorted(job.mocks.program_names)
