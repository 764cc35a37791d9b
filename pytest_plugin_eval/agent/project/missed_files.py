"""Finds a file that a project's script looked for, or may have, and that was not copied."""

from __future__ import annotations

import functools
import glob
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_plugin_eval.agent.project.sought_paths import Sought, sought_by
from pytest_plugin_eval.agent.scripts.started import Script
from pytest_plugin_eval.model import tools
from pytest_plugin_eval.model.trace import Message, ToolCall
from pytest_plugin_eval.plugin.project import references
from pytest_plugin_eval.plugin.project.files import ProjectFiles
from pytest_plugin_eval.plugin.project.layout import SETTINGS, is_local
from pytest_plugin_eval.plugin.project.tree import is_installed_or_private, project_tree
from pytest_plugin_eval.reading.documents import text_or_nothing

_NOT_THERE = re.compile(
    r"no such file|not found|cannot (find|open)|can't open|no module named", re.IGNORECASE
)
_NO_MODULE = re.compile(r"No module named '([\w.]+)'")
# These say what kind of repository a script works on. That is for the case's workspace to say.
_DESCRIBES_A_REPOSITORY = re.compile(
    r"package(-lock)?\.json|.*\.lock[b]?|pnpm-.*|[jt]sconfig.*|pyproject\.toml|setup\.(py|cfg)|requirements.*"
    r"|Cargo\.toml|go\.(mod|sum|work)|Gemfile|composer\.json|pom\.xml|.*\.gradle(\.kts)?|(Make|Docker)file"
    r"|(README|LICENSE|CHANGELOG).*|\.git\w+|\.env\..*|.*(eslint|prettier|biome|ruff).*"
)
# A tool finds its settings by itself, under its own name: `.eslintrc.json`, `ruff.toml`, `biome.jsonc`.
_SETTINGS_OF_A_TOOL = re.compile(
    r"\.?([a-z][\w-]{2,}?)(?:rc(?:\.\w+)?|\.config\.\w+|\.(?:toml|ini|cfg|ya?ml|jsonc?))|\.([a-z][\w-]{2,})"
)
_TABLE_OF_A_TOOL = re.compile(r"^\[tool\.([\w-]+)", re.MULTILINE)
_NOT_TOOLS = ("env", "npm", "yarn", "test")  # their files hold no rules for a check
_LAUNCHER = re.compile(r"npx|bunx|uvx?|pnpm|yarn|poetry|python[\d.]*|bundle")
_PATH_IN_DATA = re.compile(r"(?<![\w./*-])[\w.-][\w./-]{,200}\.(?:json|ya?ml|toml|txt|md|sh)(?![\w/])")
_DATA_SUFFIXES = (".json", ".yaml", ".yml", ".toml", ".ini", ".conf", ".txt")
_MAX_MATCHES = 200
_MAX_NAMED = 20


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


def file_sought_in_vain(project: ProjectFiles, scripts: Iterable[Script], workspace: Path) -> str | None:
    """Say which files these scripts may have missed without an error, and the way out.

    `scripts` are the project's hooks and whatever else ran. Only those that came from the project count.
    """
    seekers: dict[str, str] = {}  # by file. All are named, since each try is paid for.
    settings = functools.cache(lambda: _settings_left_out(project, workspace))
    for script in scripts:
        folder = _folder_in_project(script, project, workspace)
        if folder is None:
            continue
        for sought in sought_by(script):
            for name in _left_out(sought, folder, project, workspace):
                seekers.setdefault(name, script.name)
        for tool, name in settings().items():
            if _runs(script, tool):
                seekers.setdefault(name, script.name)
        for name in _named_by_data(script, project, workspace):
            seekers.setdefault(name, script.name)
    if not seekers:
        return None
    named = [f"{script} may look for {name}" for name, script in seekers.items()]
    if len(named) > _MAX_NAMED:
        return (
            f"{named[0]}, one of {len(named)} files that the project has and the run did not get; "
            "start the case from a clone of the project"
        )
    return (
        f"{', '.join(named)}, which the project has and the run did not get; name each file in its script, "
        f"as in $CLAUDE_PROJECT_DIR/{next(iter(seekers))}, if only in a comment, or give the case its own"
    )


def _settings_left_out(project: ProjectFiles, workspace: Path) -> dict[str, str]:
    """By tool, the project's files of settings for which the workspace has none of its own."""
    given = _settings_by_tool(workspace)
    left_out = {}
    for tool, name in _settings_by_tool(project.root).items():
        if tool not in given and not project_tree(project.root).is_ignored(project.root / name):
            left_out[tool] = name
    return left_out


def _settings_by_tool(folder: Path) -> dict[str, str]:
    found = dict.fromkeys(
        _TABLE_OF_A_TOOL.findall(text_or_nothing(folder / "pyproject.toml")), "pyproject.toml"
    )
    for file in sorted(folder.iterdir()):
        named = _SETTINGS_OF_A_TOOL.fullmatch(file.name)
        if named and file.is_file() and not is_local(file):
            found[named[1] or named[2]] = file.name
    if "tsconfig" in found:
        found["tsc"] = found["tsconfig"]
    return found


def _runs(script: Script, tool: str) -> bool:
    """Directly or through a launcher, as in `npx eslint` and `python3 -m mypy`."""
    if tool in _NOT_TOOLS:
        return False
    if script.language == "other":
        started = (
            rf"""(run|Popen|call|check_output|exec\w*|spawn\w*)\([^)\n]{{,60}}["'` ]{re.escape(tool)}["'` ]"""
        )
        return re.search(started, script.text) is not None
    for command in script.commands:
        words = command.call[:4] if _LAUNCHER.fullmatch(command.program) else [script.program_of(command)]
        if tool in map(os.path.basename, words):
            return True
    return False


def _named_by_data(script: Script, project: ProjectFiles, workspace: Path) -> Iterator[str]:
    """The files whose paths stand in a data file that the script reads, and that was copied."""
    for data in project.names:
        if data.endswith(_DATA_SUFFIXES) and data != SETTINGS and os.path.basename(data) in script.text:
            for path in dict.fromkeys(_PATH_IN_DATA.findall(text_or_nothing(project.root / data))):
                yield from _left_out(Sought(path), os.path.dirname(data), project, workspace)


def _folder_in_project(script: Script, project: ProjectFiles, workspace: Path) -> str | None:
    """Where a script of the project lies. Code that is written inside another script lies with that."""
    for each in script.lineage:
        if each.file:
            name = os.path.relpath(each.file, workspace)
            return os.path.dirname(name) if name in project.listing else None
    return None if script.lineage[-1].name == "a command" else ""


def _left_out(sought: Sought, folder: str, project: ProjectFiles, workspace: Path) -> Iterator[str]:
    """The files that the project has at this path, unless the case gave the run something in their place."""
    for start in _starts(sought, folder):
        path = os.path.normpath(os.path.join(glob.escape(start), sought.pattern))
        if path.startswith(("..", "/")):
            continue
        patterns = [path]
        if "*" not in path and not os.path.lexists(workspace / path):
            patterns += [f"{path}.js", f"{path}.ts"]
            patterns += [f"{path}/*", f"{path}/*/*"] if sought.is_built else []
        if any(name not in project.listing for name in _files(patterns, workspace)):
            continue
        for name in _files(patterns, project.root):
            if not os.path.lexists(workspace / name) and _is_part_of_a_clone(name, project.root):
                yield name


def _starts(sought: Sought, folder: str) -> list[str]:
    """The folders that a path may start from. At the top, a script's neighbours are the source."""
    if "*" in sought.pattern and not sought.is_built:
        return []
    if "*" not in sought.pattern.partition("/")[0]:
        return [folder, ""]
    return [folder] if sought.is_beside and folder else []


def _files(patterns: Iterable[str], root: Path) -> Iterator[str]:
    for pattern in patterns:
        for name in sorted(itertools.islice(glob.iglob(pattern, root_dir=root), _MAX_MATCHES)):
            if os.path.isfile(root / name):
                yield name


def _is_part_of_a_clone(name: str, root: Path) -> bool:
    """Whether everyone with the repository has the file, and a run could be given it."""
    file = root / name
    if name == SETTINGS or is_local(file) or _DESCRIBES_A_REPOSITORY.fullmatch(file.name):
        return False
    if any(is_installed_or_private(root / folder) for folder in Path(name).parents[:-1]):
        return False
    return not project_tree(root).is_ignored(file)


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
