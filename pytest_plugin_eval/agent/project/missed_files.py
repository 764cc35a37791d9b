"""Finds a file that a project's script looked for, and that was not copied since no text gives its path."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_plugin_eval.model import tools
from pytest_plugin_eval.model.trace import Message, ToolCall
from pytest_plugin_eval.plugin.project import references
from pytest_plugin_eval.plugin.project.files import ProjectFiles

_NOT_THERE = re.compile(
    r"no such file|not found|cannot (find|open)|can't open|no module named", re.IGNORECASE
)
_NO_MODULE = re.compile(r"No module named '([\w.]+)'")


def missed_file(project: ProjectFiles, steps: Iterable[Message | ToolCall], workspace: Path) -> str | None:
    """A file beside one of the project's scripts that a command which names that script did not find."""
    for step in steps:
        if not (isinstance(step, ToolCall) and step.name in tools.SHELL_TOOLS):
            continue
        for script in map(Path, project.scripts):
            # At the top, a script's neighbours are the repository's source.
            if script.parent.name and script.name in str(step.input.get("command")):
                for name in _not_found(step.result or "", workspace, script.parent):
                    is_left_out = os.path.isfile(project.root / name) and not os.path.exists(workspace / name)
                    if is_left_out and name.is_relative_to(script.parent):
                        return str(name)
    return None


def _not_found(output: str, workspace: Path, folder: Path) -> Iterator[Path]:
    """The paths, from the workspace, that the output's errors may mean."""
    for line in filter(_NOT_THERE.search, output.splitlines()):
        line = line.replace(f"{workspace}/", "")
        for start in (Path(), folder):
            for path in references.paths_in(line, start):
                yield from (path, Path(f"{path}.js"))
        for module in _NO_MODULE.findall(line):
            path = folder / module.replace(".", "/")
            yield from (Path(f"{path}.py"), path / "__init__.py")
