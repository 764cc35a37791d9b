"""Notices a run that should have been given the skills of a `.claude/` in a subfolder.

Claude Code loads those when a file tool first reaches that subfolder, but not in a run with a sandbox.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from pytest_plugin_eval.host.links import real
from pytest_plugin_eval.model.trace import ToolCall
from pytest_plugin_eval.plugin.project.layout import FOLDER

_LOADING_TOOLS = ("Read", "Edit", "Write")


def folders_with_skills(names: Iterable[str]) -> tuple[str, ...]:
    """The subfolders that have skills of their own, given the paths of a project's files."""
    folders = []
    for name in names:
        folder, found, _ = name.partition(f"/{FOLDER}/skills/")
        if found and name.endswith("/SKILL.md"):
            folders.append(folder)
    return tuple(dict.fromkeys(folders))


def folder_reached(folders: Collection[str], steps: Iterable[object], workspace: Path) -> str | None:
    """The first of these folders in which a file tool did its work."""
    for step in steps:
        if not isinstance(step, ToolCall) or step.name not in _LOADING_TOOLS:
            continue
        if step.is_error or step.result is None:
            continue
        file = real(Path(os.path.normpath(workspace / str(step.input.get("file_path")))))
        for folder in folders:
            if file.is_relative_to(real(workspace) / folder):
                return folder
    return None
