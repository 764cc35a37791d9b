"""Puts a project's files into a filled workspace, in place of those that the workspace has of its own.

This happens before the workspace is recorded, so none of them counts as the agent's work.
"""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.project.case_material import case_material
from pytest_plugin_eval.errors import has_error, shown_path
from pytest_plugin_eval.host.git import git_output
from pytest_plugin_eval.host.links import is_within, real
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.host.supervisor_process import remove_tree
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.plugin.project.files import ProjectFiles, files_in_workspace
from pytest_plugin_eval.plugin.project.layout import FOLDER, INSTRUCTION_FILES, LOADED, SETTINGS
from pytest_plugin_eval.plugin.project.settings import combined, settings_problems
from pytest_plugin_eval.plugin.project.variables import ProjectEnv

_REMOVED_FROM_CLAUDE_FOLDER = (*LOADED, "hooks", "settings.json", "settings.local.json")


@dataclass(frozen=True, kw_only=True)
class Placed:
    """What a run needs to know besides the files."""

    warnings: Sequence[str] = ()
    env: ProjectEnv = field(default_factory=ProjectEnv)  # of the fixture and the project


def place_project(job: Job, folder: RunFolder) -> Placed:
    """Leave in the workspace just what this arm loads.

    The baseline of a project loses the workspace's own files too, so the arms differ only by the project.
    """
    tests_project = any(plugin.is_project for plugin in job.case.plugins)
    if not (tests_project or job.case.project_files):
        return Placed()
    for project in job.projects:
        _check_imports(project)
    projects, warnings = [], []
    for project in job.projects:
        kept = case_material(job.case, project, folder.workspace)
        projects.append(_without(kept, project))
        for name in kept:
            if _differ(project.root / name, folder.workspace / name):
                warnings.append(f"the case names {name}, so the workspace's own was used, not the project's")
    layers = list(projects)
    if job.case.project_files:
        _check_own_settings(folder.workspace)
        layers.insert(0, files_in_workspace(folder.workspace))
        _check_has_files_to_load(layers[0])
    changed_by_the_case = _changed_in_git(folder)

    # The workspace's own files are copied too, so that none of them stays a link.
    staged = folder.root / "project"
    for layer in layers:
        _copy(layer, staged, folder.workspace)
    settings = combined(layer.settings for layer in layers)
    env = ProjectEnv({name: value for layer in layers for name, value in layer.env.written.items()})
    if "hooks" in settings:
        settings["hooks"] = env.in_hooks(settings["hooks"])
    if settings:
        (staged / FOLDER).mkdir(parents=True, exist_ok=True)
        (staged / SETTINGS).write_text(json.dumps(settings, indent=2))
    _remove_loadable_files(folder.workspace)
    replaced = _move_in(staged, folder.workspace)
    remove_tree(staged)

    added: list[str] = []
    for project in projects:
        added += project.listing
    _hide_from_git(folder, added, _changed_in_git(folder) - changed_by_the_case)
    warnings += [f"the project's {name} took the place of the workspace's own" for name in replaced]
    return Placed(warnings=warnings, env=env)


def _without(names: Collection[str], project: ProjectFiles) -> ProjectFiles:
    return replace(
        project,
        names=tuple(name for name in project.names if name not in names),
        listing={name: state for name, state in project.listing.items() if name not in names},
    )


def _check_imports(project: ProjectFiles) -> None:
    if project.lacking:
        message = (
            f"the project imports {shown_path(project.lacking[0])} from outside its folder, which no run "
            "gets; put a link to it inside the project, and import that"
        )
        raise NotMeasuredError(Ending.BROKEN, message)


def _check_own_settings(workspace: Path) -> None:
    for problem in settings_problems(workspace):
        if has_error([problem]):
            raise NotMeasuredError(Ending.BROKEN, f"the workspace's {SETTINGS}: {problem.message}")


def _check_has_files_to_load(own: ProjectFiles) -> None:
    """A script in `.claude/hooks/` does not count, since nothing runs it without settings."""
    if own.settings or own.env.written:
        return
    for name in own.names:
        if Path(name).name in INSTRUCTION_FILES or f"/{FOLDER}/hooks/" not in f"/{name}":
            return
    message = (
        f"project_files is true, and the workspace has no CLAUDE.md, nor anything in {FOLDER}/ that runs "
        "load; add them with `workspace` or `files`, or set `project_files: false`"
    )
    raise NotMeasuredError(Ending.BROKEN, message)


def _copy(layer: ProjectFiles, staged: Path, workspace: Path) -> None:
    """Copy a layer over the earlier ones. Two `CLAUDE.md` files of one folder are joined."""
    for name in layer.names:
        if _describes_repository(name, layer) and os.path.lexists(workspace / name):
            continue
        source, target = layer.root / name, staged / name
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                remove_tree(target)
                shutil.copytree(source, target, symlinks=True)
            elif target.name in INSTRUCTION_FILES and target.exists() and _differ(source, target):
                target.write_bytes(target.read_bytes() + b"\n\n" + source.read_bytes())
            else:
                shutil.copyfile(source, target)
                target.chmod(0o755 if os.access(source, os.X_OK) else 0o644)
        except OSError as error:
            raise NotMeasuredError(Ending.BROKEN, f"the project's {name} was not copied: {error}") from None


def _describes_repository(name: str, layer: ProjectFiles) -> bool:
    """Whether it is a file such as an imported `package.json`, of which a workspace keeps its own."""
    path = Path(name)
    if FOLDER in path.parts or name in layer.scripts:
        return False
    return path.suffix != ".md" or path.stem == "README"


def _remove_loadable_files(workspace: Path) -> None:
    """Remove all that Claude Code would load from the workspace, at any depth. No link is followed."""
    for parent, folders, files in os.walk(workspace):
        here = Path(parent)
        for name in INSTRUCTION_FILES:
            if name in files:
                _remove(here / name)
        if (here / FOLDER).is_symlink():
            _remove(here / FOLDER)
        elif FOLDER in folders:
            for name in _REMOVED_FROM_CLAUDE_FOLDER:
                _remove(here / FOLDER / name)
            if not any((here / FOLDER).iterdir()):
                _remove(here / FOLDER)
        folders[:] = [name for name in folders if name != ".git"]


def _move_in(staged: Path, workspace: Path) -> list[str]:
    """Move the staged files into the workspace. Returns the names of the different ones that were there."""
    replaced = []
    for parent, folders, files in os.walk(staged):
        links = [name for name in folders if os.path.islink(Path(parent, name))]
        place = Path(parent).relative_to(staged)
        is_inside = is_within(real(workspace / place), [real(workspace)])
        for file in (*files, *links):
            name = place / file
            source, target = staged / name, workspace / name
            if not is_inside:
                message = f"the project's {name} has no place: the workspace's {place} is a link out of it"
                raise NotMeasuredError(Ending.BROKEN, message)
            if source.is_file() and target.is_file() and _differ(source, target):
                replaced.append(str(name))
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                source.replace(target)
            except OSError as error:
                message = f"the project's {name} has no place in the workspace: {error.strerror}"
                raise NotMeasuredError(Ending.BROKEN, message) from None
    return sorted(replaced)


def _hide_from_git(folder: RunFolder, added: Iterable[str], changed: set[str]) -> None:
    """Keep `git status` as the case left it, so that it is the same in both arms."""
    storage, prefix = folder.workspace / ".git", "/"
    if not storage.is_dir() or storage.is_symlink():
        storage, prefix = folder.home / ".git", f"/{folder.workspace.name}/"
    rules = ""
    for name in added:
        literal = re.sub(r"[\[\]*?\\ ]", r"\\\g<0>", name)
        rules += f"{prefix}{literal}\n"
    if rules:
        (storage / "info").mkdir(exist_ok=True)
        with (storage / "info" / "exclude").open("ab") as file:
            file.write(os.fsencode(f"\n{rules}"))
    if changed:
        _git(folder, "update-index", "--skip-worktree", "--", *sorted(changed))


def _changed_in_git(folder: RunFolder) -> set[str]:
    """The tracked files that were changed or removed."""
    if not any(os.path.exists(place / ".git" / "index") for place in (folder.workspace, folder.home)):
        return set()
    return set(filter(None, _git(folder, "ls-files", "-z", "--modified").split("\0")))


def _git(folder: RunFolder, *arguments: str) -> str:
    env = {**folder.git_env(), "PATH": os.environ.get("PATH", os.defpath)}
    return git_output(folder.workspace, *arguments, env=env) or ""


def _differ(one: Path, other: Path) -> bool:
    return one.read_bytes() != other.read_bytes()


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        remove_tree(path)
    else:
        path.unlink(missing_ok=True)
