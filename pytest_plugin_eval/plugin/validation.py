"""Asks Claude Code whether a plugin loads, since a run skips a broken skill without a word."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pytest_plugin_eval.errors import Problem, has_error
from pytest_plugin_eval.host.binary import Claude
from pytest_plugin_eval.model.suite import Plugin
from pytest_plugin_eval.plugin import components
from pytest_plugin_eval.plugin.dropped_hooks import is_dropped, is_mistake
from pytest_plugin_eval.plugin.manifest import has_own_manifest, manifest_file
from pytest_plugin_eval.plugin.marketplace import MARKETPLACE_FILE
from pytest_plugin_eval.plugin.plugin_loading import install_in_place, is_harmless, plugin_arguments
from pytest_plugin_eval.plugin.project.files import files_of_project
from pytest_plugin_eval.plugin.project.layout import SETTINGS, read_project
from pytest_plugin_eval.plugin.project.settings import allowed_settings, settings_problems
from pytest_plugin_eval.reading.loose_json import as_object, json_object, listed
from pytest_plugin_eval.threads import in_background


class _FileProblems(NamedTuple):
    of_manifest: list[Problem]
    of_parts: list[Problem]


def validate_plugin(claude: Claude, plugin: Plugin, *, real_servers: bool = False) -> list[Problem]:
    """What Claude Code finds wrong with the plugin and its dependencies.

    A fault is an error if it keeps the plugin or its hooks from loading, and otherwise a warning.
    """
    if plugin.is_project:
        return _project_problems(claude, plugin)
    # Each of these starts Claude Code, and the first run waits for them all.
    checking_files = in_background(functools.partial(_file_problems, claude, plugin))
    problems = _loading_problems(claude, plugin, real_servers)
    in_files = checking_files.result()
    if not problems:  # else they say what is wrong with the manifest
        problems += in_files.of_manifest
    problems += in_files.of_parts
    for dependency in plugin.dependencies:
        problems += _loading_problems(claude, dependency, real_servers)
    if not has_error(problems) and not plugin.is_ambiguous and components.is_empty(plugin):
        message = (
            f"nothing would be loaded: {plugin.name} has no skill, command, agent, hook or server; "
            "put skills in skills/<name>/SKILL.md, or name another plugin with --eval-plugin"
        )
        problems.append(Problem(path=_definition(plugin), message=message))
    return problems


def fixture_errors(claude: Claude, workspace: Path) -> list[Problem]:
    """What keeps the settings or hooks of a case's `workspace` from loading under `project_files`."""
    if not os.path.isfile(workspace / SETTINGS):
        return []
    problems = settings_problems(workspace)
    if not has_error(problems):
        problems += _file_problems(claude, read_project(workspace)).of_parts
    return [problem for problem in problems if problem.severity == "error"]


def _project_problems(claude: Claude, project: Plugin) -> list[Problem]:
    problems = settings_problems(project.path)
    if has_error(problems):
        return problems
    problems += _file_problems(claude, project).of_parts
    files = files_of_project(project.path)
    for path, reason in files.left_out.items():
        problems.append(
            Problem(path=path, message=f"runs do not get this, since {reason}", severity="warning")
        )
    if not files.listing:
        message = (
            f"nothing would be loaded: no instructions, skill, command, agent or hook of {project.name} "
            "can reach a run; put them in the repository, or name a plugin with --eval-plugin"
        )
        problems.append(Problem(path=project.path, message=message))
    return problems


def _loading_problems(claude: Claude, plugin: Plugin, real_servers: bool) -> list[Problem]:
    if plugin.entry and plugin.entry.folder != plugin.path:
        return []  # a downloaded copy, which the listing would download again
    with _empty_home() as home:
        if plugin.entry:
            install_in_place(plugin, plugin.entry, home / ".claude")
        listing = _ask(claude, home, *plugin_arguments([plugin]), "plugin", "list")
    problems = []
    for row in map(as_object, listed(listing)):
        for message, detail in zip(listed(row.get("errors")), listed(row.get("errorDetails")), strict=False):
            error = {**as_object(detail), "message": message}
            if error.get("type") == "dependency-unsatisfied":  # it is loaded alone here
                continue
            path = Path(str(error.get("path", "")))
            problem = Problem(
                path=path if path.is_file() else _definition(plugin),
                message=str(message),
                severity="warning" if is_harmless(error, real_servers=real_servers) else "error",
            )
            problems.append(problem)
    return problems


def _file_problems(claude: Claude, plugin: Plugin) -> _FileProblems:
    """The errors of `claude plugin validate`. Its warnings are advice, but for those of dropped hooks."""
    originals: dict[Path, Path] = {}
    with _empty_home() as home:
        folder = plugin.path
        if plugin.entry or not has_own_manifest(folder):
            folder = home / "copy"
            originals = _copy_components(plugin, folder)
        report = _ask(claude, home, "plugin", "validate", folder / ".claude-plugin" / "plugin.json")
    if not isinstance(report, dict):
        message = "`claude plugin validate --json` gave no report, so the plugin's files were not checked"
        return _FileProblems([], [Problem(path=plugin.path, message=message, severity="warning")])
    of_manifest = []
    if folder == plugin.path:  # a copy's manifest is ours
        of_manifest = _problems_in([report.get("manifest")], originals)
    return _FileProblems(of_manifest, _problems_in(listed(report.get("contents")), originals))


def _problems_in(parts: Sequence[object], originals: Mapping[Path, Path]) -> list[Problem]:
    """The problems in these parts of a report. `originals` has the origin of each file that is a copy."""
    problems = []
    for part in map(as_object, parts):
        file = Path(str(part.get("file")))
        for error in listed(part.get("errors")):
            problem = Problem(
                path=originals.get(file, file),
                message=f"{error['path']}: {error['message']}",
                severity="error" if part.get("type") == "hooks" else "warning",
            )
            problems.append(problem)
        for warning in listed(part.get("warnings")):
            if is_dropped(warning["message"]):
                problems.append(_dropped_hook(originals.get(file, file), warning["message"]))
    return problems


def _dropped_hook(file: Path, message: str) -> Problem:
    if is_mistake(message):
        return Problem(path=file, message=f"{message}; mend or remove it")
    return Problem(path=file, message=message, severity="warning")


def _copy_components(plugin: Plugin, folder: Path) -> dict[Path, Path]:
    """Make a plugin of the usual shape, as the command checks no other. Returns each copy's origin."""
    (folder / ".claude-plugin").mkdir(parents=True)
    kinds = {
        "skills/s{}/SKILL.md": components.skill_files(plugin),
        "commands/c{}.md": components.command_files(plugin),
        "agents/a{}.md": components.agent_files(plugin),
    }
    originals = {}
    for pattern, files in kinds.items():
        for number, file in enumerate(files.values()):
            copy = folder / pattern.format(number)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(components.text_of(file), "utf-8")
            originals[copy] = originals[copy.resolve()] = file
    hook_files = []
    for number, (file, hooks) in enumerate(_hooks_by_file(plugin)):
        copy = folder / f"h{number}.json"
        copy.write_text(json.dumps({"hooks": hooks}))
        originals[copy] = originals[copy.resolve()] = file
        hook_files.append(f"./{copy.name}")
    (folder / ".claude-plugin" / "plugin.json").write_text(json.dumps({"name": "copy", "hooks": hook_files}))
    return originals


def _hooks_by_file(plugin: Plugin) -> list[tuple[Path, object]]:
    """Each table of hooks that the plugin has, with the file in which it is written."""
    if plugin.is_project:
        return [(plugin.path / SETTINGS, allowed_settings(plugin.path).get("hooks", {}))]
    tables: list[tuple[Path, object]] = []
    for entry in ["hooks/hooks.json", *components.declared(plugin, "hooks")]:
        if isinstance(entry, str):
            tables.append((plugin.path / entry, json_object(plugin.path / entry).get("hooks", {})))
        else:
            tables.append((_definition(plugin), as_object(entry).get("hooks", entry)))
    return tables


def _definition(plugin: Plugin) -> Path:
    """The file that defines the plugin, for a problem that names no other."""
    if plugin.entry and plugin.entry.folder:
        return plugin.entry.root / MARKETPLACE_FILE
    return manifest_file(plugin.path) or plugin.path


@contextlib.contextmanager
def _empty_home() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="plugin-eval-", ignore_cleanup_errors=True) as home:
        yield Path(home)


def _ask(claude: Claude, home: Path, *arguments: str | Path) -> Any:
    """The command's JSON report, or None."""
    env = {
        "HOME": str(home),
        "PATH": os.environ.get("PATH", ""),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_CERT_STORE": "bundled",  # it needs none, and the system's are slow to load
    }
    command = [claude.path, *arguments, "--json"]
    try:
        done = subprocess.run(
            command, capture_output=True, stdin=subprocess.DEVNULL, cwd=home, env=env, timeout=60
        )
        return json.loads(done.stdout)
    except (subprocess.TimeoutExpired, ValueError):
        return None
