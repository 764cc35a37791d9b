"""Decides what Bash may read inside the folders that the sandbox hides."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.host.git import git_output, repository_root
from pytest_plugin_eval.host.links import is_within, links_on_the_way, links_out_of, real, within
from pytest_plugin_eval.host.programs import toolchains
from pytest_plugin_eval.host.programs.installations import Needs, needs_of
from pytest_plugin_eval.model.suite import Plugin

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
    links: dict[Path, str]


def search_path(job: Job, given: str) -> str:
    """Adapt PATH to one arm.

    An entry in a plugin that the arm does not load would run that plugin's code. It is dropped, or leads
    to the same place in the version that the arm does load.
    """
    entries = []
    for entry in given.split(os.pathsep):
        owner = None
        if os.path.isabs(entry):
            owner = _absent_owner(job, real(Path(entry)))
        if owner is None:
            entries.append(entry)
            continue
        earlier = _counterpart(job, owner, real(Path(entry)))
        if earlier is not None:
            entries.append(str(earlier))
    return os.pathsep.join(entries)


def find_openings(job: Job, path: str, *, covered: Sequence[Path], secret: Sequence[Path]) -> Openings:
    """Find what the programs on `path`, and the job's plugins, need of the `covered` folders.

    `secret` paths are never opened.
    """
    home = real(Path.home())
    covered = list(map(real, covered))
    secret = [*map(real, secret), *_in_home(home, _KEY_FOLDERS)]
    programs = needs_of(tuple(toolchains.absolute_folders(path)), tuple(toolchains.libraries()), home)
    own = _reached_from_plugins(job)
    settled = [*secret, *(real(plugin.path) for plugin in job.plugins)]  # closed for good, or already open

    is_covered = within(covered)
    wanted = set(filter(is_covered, own.paths))
    absent: dict[Path, Plugin] = {}  # files of plugins that this arm does not load
    for each in filter(is_covered, programs.paths):
        owner = _absent_owner(job, each)
        if owner is None:
            wanted.add(each)
        else:
            absent[each] = owner

    opened = _safe_to_open(wanted, settled, too_wide=[*covered, *_in_home(home, (*_CROWDED, *_PERSONAL))])
    links = _links_to_earlier_version(job, absent, opened, secret)
    is_decided = within([*settled, *opened])
    for link in sorted(filter(is_covered, programs.links | own.links)):
        if not is_decided(link) and not is_within(link, links):
            links[link] = os.readlink(link)
    closed = [each for each in secret if is_within(each, opened)]
    return Openings(paths=opened, closed=[*closed, *_key_files(opened, programs)], links=links)


def _in_home(home: Path, names: Sequence[str]) -> list[Path]:
    return [real(home / name) for name in names]


def _safe_to_open(wanted: set[Path], settled: Sequence[Path], too_wide: Sequence[Path]) -> list[Path]:
    """Choose the outermost wanted paths that hold none of the `too_wide` folders."""
    opened: list[Path] = []
    for each in sorted(wanted):
        if is_within(each, [*settled, *opened]):
            continue
        # A plugin that was installed among libraries stays hidden there: the narrower rule wins.
        is_library = each.name in ("lib", "node_modules") and each not in too_wide
        if is_library or not any(is_within(folder, [each]) for folder in too_wide):
            opened.append(each)
    return opened


def _links_to_earlier_version(
    job: Job, absent: dict[Path, Plugin], opened: Sequence[Path], secret: Sequence[Path]
) -> dict[Path, str]:
    """Make what leads to today's plugin lead to the earlier version, in the arm that loads that."""
    links: dict[Path, str] = {}
    for each, owner in sorted(absent.items()):
        earlier = _counterpart(job, owner, each)
        holds_opened = any(is_within(one, [each]) for one in opened)
        if earlier and not holds_opened and not is_within(each, [*secret, *links]):
            links[each] = str(earlier)
    return links


def _key_files(opened: Sequence[Path], programs: Needs) -> list[Path]:
    """The files at the top of opened folders whose names suggest that they hold keys."""
    found = []
    for folder in filter(os.path.isdir, opened):
        for name in _KEY_FILES:
            for file in folder.glob(name):
                if _may_hold_keys(file, programs):
                    found.append(file)
    return found


def _may_hold_keys(path: Path, programs: Needs) -> bool:
    is_code = path.suffix in (".py", ".js", ".rb") or path in programs.paths
    return not path.is_symlink() and not is_code


def linked_parts(job: Job) -> list[Path]:
    """What this arm's plugins link to in their own repositories, and the packages that they import."""
    parts: list[Path] = []
    for plugin in job.plugins:
        folder = real(plugin.path)
        origin = _origin(folder)
        ahead = []
        for above in folder.parents:
            if is_within(above, [origin]):
                ahead += [above / "node_modules", above / "package.json"]
        ahead += links_out_of(plugin.path)
        reached = [folder]
        while ahead:
            path = ahead.pop()
            target = real(path)
            if not target.exists() or is_within(path, job.hidden) or is_within(folder, [target]):
                continue
            is_package = "node_modules" in path.parts and (path.name == "node_modules" or path.is_dir())
            if is_package or is_within(target, [origin]):
                parts.append(path)
                if not is_within(target, reached):
                    reached.append(target)
                    ahead += links_out_of(path)
    return parts


def _origin(plugin: Path) -> Path:
    """The repository or marketplace that a plugin comes from. Installing it skips links that leave that."""
    for folder in (plugin, *plugin.parents):
        if is_within(real(Path.home()), [folder]):
            break
        if (folder / ".git").exists() or (folder / ".claude-plugin/marketplace.json").exists():
            return folder
    return plugin


def _reached_from_plugins(job: Job) -> Needs:
    """Find what the job's plugins and `add_dirs` link to, and what a plugin's own Python needs."""
    needs = Needs()
    parts = linked_parts(job)
    needs.paths.update(map(real, parts))
    for path in (*job.case.add_dirs, *(plugin.path for plugin in job.plugins), *parts):
        needs.links.update(links_on_the_way(path))
    for plugin in job.plugins:  # a plugin may bring an environment that is not on PATH
        for marker in plugin.path.glob("*/pyvenv.cfg"):
            found = needs_of((marker.parent / "bin",), (), real(Path.home()))
            needs.paths |= found.paths
            needs.links |= found.links
    return needs


def _counterpart(job: Job, owner: Plugin, path: Path) -> Path | None:
    """The same place in the version of that plugin which this arm loads, if it loads one."""
    versions = [plugin for plugin in job.plugins if plugin.name == owner.name]
    loads_earlier_version = job.arm.is_baseline and job.arm.has_plugin
    if loads_earlier_version and owner == job.case.plugins[0]:  # its name may have changed
        versions = [job.plugins[0]]
    if not versions:
        return None
    return versions[0].path / path.relative_to(real(owner.path))


def _absent_owner(job: Job, path: Path) -> Plugin | None:
    """The plugin whose own file this is, if this arm does not load that plugin."""
    loaded = [plugin.path for plugin in job.plugins]
    for plugin in job.case.plugins_with_dependencies:
        if plugin.is_project:  # the code in its repository is not what is tested, so both arms get it
            continue
        root = real(plugin.path)
        if plugin.path not in loaded and is_within(path, [root]) and not _is_installed(path, root):
            return plugin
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
