"""Decides what Bash may read inside the folders that the sandbox hides."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_plugin_eval.agent import toolchains
from pytest_plugin_eval.agent.installations import Needs, needs_of
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.links import is_within, links_on_the_way, links_out_of, real
from pytest_plugin_eval.agent.plugin_files import git_output, repository_root

# In the home these hold every application's files, so they are never opened whole.
_CROWDED = (".local", ".local/share", ".local/state", ".config", ".cache", ".cargo", "Library")
_PERSONAL = ("Desktop", "Documents", "Downloads")
_KEY_FOLDERS = (".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".config/gcloud", ".config/gh")
_KEY_FILES = (".env", ".env.*", ".envrc", ".netrc", ".npmrc", ".pypirc", ".git", "credentials*")
_MARKS_OF_INSTALLED_CODE = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")


@dataclass(frozen=True, kw_only=True)
class Openings:
    """`paths` become readable, but for `closed`. `links` lead to them from places that stay hidden."""

    paths: list[Path]
    closed: list[Path]
    links: list[Path]


def search_path(job: Job, given: str) -> str:
    """PATH for one arm. An entry in a plugin that the arm does not load would run that plugin's code."""
    entries = []
    for entry in given.split(os.pathsep):
        owner = _absent_owner(job, real(Path(entry))) if os.path.isabs(entry) else None
        if owner is None:
            entries.append(entry)
        elif job.arm == "against":
            entries.append(str(job.plugins[0].path / real(Path(entry)).relative_to(owner)))
    return os.pathsep.join(entries)


def find_openings(job: Job, path: str, *, covered: Sequence[Path], secret: Sequence[Path]) -> Openings:
    """`covered` folders are hidden but for what programs need. `secret` paths are never opened."""
    home = real(Path.home())
    covered = [real(folder) for folder in covered]
    secret = [*map(real, secret), *(real(home / name) for name in _KEY_FOLDERS)]
    too_wide = [*covered, *(real(home / name) for name in (*_CROWDED, *_PERSONAL))]
    programs = needs_of(tuple(toolchains.absolute_folders(path)), tuple(toolchains.libraries()), home)
    own = _reached_from_plugins(job)
    loaded = [real(plugin.path) for plugin in job.plugins]

    wanted = {each for each in programs.paths if is_within(each, covered)}
    for folder in [each for each in wanted if each in too_wide and str(each) in path.split(os.pathsep)]:
        wanted |= {entry for entry in folder.iterdir() if _is_program(entry)}
    # The earlier version was checked not to depend on anything that has changed since.
    if job.arm != "against":
        wanted = {each for each in wanted if not _absent_owner(job, each)}
    wanted |= {each for each in own.paths if is_within(each, covered)}

    opened: list[Path] = []
    for each in sorted(wanted):
        if is_within(each, [*secret, *loaded, *opened]):
            continue
        # A plugin that was installed among libraries stays hidden there: the narrower rule wins.
        is_library = each.name in ("lib", "node_modules") and each not in too_wide
        if is_library or not any(is_within(folder, [each]) for folder in too_wide):
            opened.append(each)
    links = [
        link
        for link in sorted(programs.links | own.links)
        if is_within(link, covered) and not is_within(link, [*secret, *loaded, *opened])
    ]
    closed = [each for each in secret if is_within(each, opened)]
    for folder in filter(os.path.isdir, opened):
        closed += [
            file for name in _KEY_FILES for file in folder.glob(name) if _may_hold_keys(file, programs)
        ]
    return Openings(paths=opened, closed=closed, links=links)


def _is_program(path: Path) -> bool:
    return not path.is_symlink() and path.is_file() and os.access(path, os.X_OK)


def _may_hold_keys(path: Path, programs: Needs) -> bool:
    is_code = path.suffix in (".py", ".js", ".rb") or (path in programs.paths and _is_program(path))
    return not path.is_symlink() and not is_code


def _reached_from_plugins(job: Job) -> Needs:
    """The way to each plugin and `add_dirs` folder, what a plugin links to, and packages that it imports."""
    needs = Needs()
    for folder in job.case.add_dirs:
        needs.links.update(links_on_the_way(folder))
    ahead = [plugin.path for plugin in job.plugins]
    for plugin in job.plugins:
        folder = real(plugin.path)
        ahead += [above / "node_modules" for above in folder.parents if (above / "package.json").exists()]
        ahead += [above / "package.json" for above in folder.parents]
    while ahead:
        path = ahead.pop()
        if not os.path.exists(path):
            continue
        needs.links.update(links_on_the_way(path))
        if real(path) in needs.paths or path in job.hidden:
            continue
        needs.paths.add(real(path))
        if not any(is_within(real(plugin.path).parent, [real(path)]) for plugin in job.plugins):
            ahead += [link for link in links_out_of(path) if not is_within(link, job.hidden)]
    for plugin in job.plugins:  # a plugin may bring an environment that is not on PATH
        for marker in plugin.path.glob("*/pyvenv.cfg"):
            found = needs_of((marker.parent / "bin",), (), real(Path.home()))
            needs.paths |= found.paths
            needs.links |= found.links
    return needs


def _absent_owner(job: Job, path: Path) -> Path | None:
    """The plugin whose own file this is, if this arm does not load that plugin."""
    loaded = [plugin.path for plugin in job.plugins]
    for plugin in job.case.plugins:
        root = real(plugin.path)
        if plugin.path not in loaded and is_within(path, [root]) and not _is_installed(path, root):
            return root
    return None


@functools.cache
def _is_installed(path: Path, plugin: Path) -> bool:
    """Whether it was installed or built in the plugin's folder, and is not shipped with the plugin."""
    parts = path.relative_to(plugin).parts
    if not parts or parts[0] in ("bin", "skills", "hooks", "scripts"):
        return False
    for depth in range(1, len(parts) + 1):
        folder = plugin.joinpath(*parts[:depth])
        marked = any(os.path.exists(folder / mark) for mark in _MARKS_OF_INSTALLED_CODE)
        if marked or folder.name in ("node_modules", "target"):
            return True
    is_on_path = any(real(each) in (path, path.parent) for each in map(Path, os.get_exec_path()))
    return bool(
        is_on_path and repository_root(plugin) and git_output(plugin, "check-ignore", "--", str(path))
    )
