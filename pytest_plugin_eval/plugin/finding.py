"""Which plugin is under test, as Claude Code would have it after installing it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pytest_plugin_eval.errors import Problem, UserError, did_you_mean, has_error
from pytest_plugin_eval.host.links import real
from pytest_plugin_eval.model.suite import Entry, Plugin, Suite
from pytest_plugin_eval.plugin import components
from pytest_plugin_eval.plugin.components import mcp_server_names, runs_own_code, skill_folders, skill_names
from pytest_plugin_eval.plugin.installed import installed_plugins
from pytest_plugin_eval.plugin.manifest import has_own_manifest, manifest_file, read_manifest
from pytest_plugin_eval.plugin.marketplace import (
    ADDED_COMPONENTS,
    MARKETPLACE_FILE,
    entries_around,
    problems_around,
)
from pytest_plugin_eval.plugin.project.layout import is_project, read_project

__all__ = [
    "enclosing_plugin",
    "find_plugin",
    "marketplace_plugin",
    "mcp_server_names",
    "read_plugin",
    "runs_own_code",
    "skill_folders",
    "skill_names",
    "suite_for_skill",
]

_PLUGIN_MARKS = (".claude-plugin/plugin.json", "plugin.json", "SKILL.md", "skills", "commands", "hooks")
_COMPONENT_PATTERNS = ("skills/*/SKILL.md", "commands/*.md", "hooks/hooks.json")


def enclosing_plugin(folder: Path) -> Plugin | None:
    """What a suite in this folder tests.

    That is the nearest plugin with a manifest or a marketplace entry. A suite inside a skill gets a
    plugin that loads that skill, or else the skill alone. Then comes a folder that has only components,
    and last the nearest project.
    """
    entries = entries_around(folder)
    entry_folders = {entry.folder for entry in entries}
    skill = None
    for candidate in (folder, *folder.parents):
        if manifest_file(candidate) or candidate in entry_folders:
            if skill is None:
                return read_plugin(candidate)
            plugin = _narrowest_with(skill, _plugins_in(candidate, entries))
            if plugin:
                return _with_dependencies(plugin)
        elif skill is None and components.is_skill(candidate):
            skill = candidate
    if skill:
        return read_plugin(skill)
    for candidate in _up_to_the_repository(folder):
        if _has_components(candidate):
            return read_plugin(candidate)
    for candidate in _up_to_the_repository(folder):
        if is_project(candidate):
            return read_project(candidate)
    return None


def read_plugin(folder: Path, like: Plugin | None = None) -> Plugin:
    """The plugin in this folder, which needs no manifest. What is wrong with it is in `Plugin.problems`.

    `like` is another version of it. It settles which marketplace entry is meant, and supplies
    the entry and the dependencies if this folder is a copy that has no marketplace around it.
    """
    entries = [entry for entry in entries_around(folder) if entry.folder == folder]
    if like:
        if like.is_project:
            return replace(like, path=folder)
    elif not entries and _is_only_a_project(folder):
        return read_project(folder)
    if like and like.entry:
        entries = [entry for entry in entries if entry.name == like.entry.name] or [like.entry]
    choices = _plugins_in(folder, entries, any_folder=True)
    if len(choices) > 1:
        plugin = _choose(folder, choices)
    elif choices:
        plugin = choices[0]
    else:
        plugin = _plugin(folder, None)
        if not has_own_manifest(folder):
            plugin = replace(plugin, problems=(*plugin.problems, *problems_around(folder)))
    if like:
        return _with_dependencies(plugin, like.dependencies)
    return _with_dependencies(plugin)


def find_plugin(name_or_path: str, cwd: Path | None = None) -> Plugin:
    """What `--eval-plugin` names: a folder, `name@folder` of a marketplace, or an installed plugin."""
    return replace(_find(name_or_path, cwd or Path.cwd()), was_named=True)


def marketplace_plugin(written: str, start: Path) -> Plugin | None:
    """The entry that `name@folder` means, where the folder is a marketplace's, given from `start`."""
    name, _, place = written.partition("@")
    if not place.startswith((".", "/", "~")):
        return None
    root = Path(os.path.normpath(start / os.path.expanduser(place)))
    for entry in entries_around(root):
        if entry.name == name and entry.folder and os.path.isdir(entry.folder):
            return _with_dependencies(_plugin(entry.folder, entry))
    return None


def suite_for_skill(suite: Suite, labels: Iterable[object]) -> Suite:
    """The suite as it is for a file of one skill's evals, which one of these labels may name.

    If its plugin lacks that skill and the repository has it, what loads the skill takes the plugin's place.
    """
    own = suite.plugin
    if own and own.was_named:
        return suite
    for label in labels:
        if not isinstance(label, str):
            continue
        if own and not own.is_ambiguous and _skill_called(label, own):
            return suite
        plugin = _plugin_with_skill(label, suite.root)
        if plugin:
            return replace(suite, plugin=plugin)
    return suite


def _has_components(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _COMPONENT_PATTERNS)


def _is_only_a_project(folder: Path) -> bool:
    """Whether the folder is a project and no plugin. Many plugins have a `CLAUDE.md` for their authors."""
    if manifest_file(folder) or components.is_skill(folder) or _has_components(folder):
        return False
    return is_project(folder)


def _plugin_with_skill(label: str, root: Path) -> Plugin | None:
    """What loads the skill of this name below `root`: a marketplace's plugin, or else the skill alone."""
    plugins = []
    skills = set()
    for entry in entries_around(root):
        if entry.folder and entry.folder.is_relative_to(root):
            plugins.append(_plugin(entry.folder, entry))
            skill = _skill_called(label, plugins[-1])
            if skill:
                skills.add(skill)
    if len(skills) == 1:
        plugin = _narrowest_with(skills.pop(), plugins)
        if plugin:
            return _with_dependencies(plugin)
    folder = components.skills_near(root).get(label)
    if folder:
        return read_plugin(folder)
    return None


def _skill_called(label: str, plugin: Plugin) -> Path | None:
    for name, folder in skill_folders(plugin).items():
        if label in (name, name.partition(":")[2], folder.name):
            return folder
    return None


def _find(written: str, cwd: Path) -> Plugin:
    folder = Path(os.path.normpath(cwd / os.path.expanduser(written)))
    is_listed = any(entry.folder == folder for entry in entries_around(folder))
    if is_listed or is_project(folder) or any(os.path.exists(folder / mark) for mark in _PLUGIN_MARKS):
        return read_plugin(folder)
    plugin = marketplace_plugin(written, cwd)
    if plugin:
        return plugin
    installed = installed_plugins(cwd)
    matches = [key for key in installed if written in (key, key.rpartition("@")[0])]
    if len(matches) > 1:
        raise UserError(f"--eval-plugin {written} is ambiguous; choose from {', '.join(matches)}")
    if matches:
        path, entry = installed[matches[0]]
        if not os.path.isdir(path):
            raise UserError(f"--eval-plugin {written}: its folder {path} is gone; install it again")
        return _with_dependencies(replace(_plugin(path, entry), id=matches[0]))
    for entry in entries_around(cwd):
        if written in (entry.name, entry.id) and entry.folder and os.path.isdir(entry.folder):
            return _with_dependencies(_plugin(entry.folder, entry))
    if os.path.exists(folder):
        raise UserError(
            f"--eval-plugin {written}: {folder} is not a plugin; "
            "name the folder that has .claude-plugin/plugin.json, SKILL.md or CLAUDE.md"
        )
    close = did_you_mean(written, [*installed, *(key.rpartition("@")[0] for key in installed)])
    choices = "None is installed: give a path"
    if installed:
        choices = f"Installed: {', '.join(installed)}"
    raise UserError(f"--eval-plugin {written}: no such folder or plugin{close or '.'} {choices}")


def _plugin(folder: Path, entry: Entry | None) -> Plugin:
    """The plugin that a folder and its marketplace entry make together, as yet without dependencies."""
    manifest = read_manifest(folder)
    name, version, problems = manifest.name, manifest.version, manifest.problems
    if has_own_manifest(folder):
        if entry and not any(entry.fields.get(key) for key in (*ADDED_COMPONENTS, "dependencies")):
            entry = None  # it changes nothing
    elif entry:
        name, problems = entry.name, tuple(each for each in problems if each.severity == "error")
        if isinstance(entry.fields.get("version"), str):
            version = entry.fields["version"]
    elif components.is_skill(folder) and os.path.isdir(folder / "skills"):
        # Claude Code would pass over the skill itself, and load only those below it.
        definition = json.dumps({"name": folder.name, "skills": ["./"]})
        entry = Entry(name=folder.name, marketplace="local", root=folder, folder=None, definition=definition)
    return Plugin(name=name or folder.name, path=folder, version=version, entry=entry, problems=problems)


def _plugins_in(folder: Path, entries: list[Entry], *, any_folder: bool = False) -> list[Plugin]:
    """The different plugins that can be installed from this folder."""
    plugins: dict[str | None, Plugin] = {}
    for entry in entries:
        if any_folder or entry.folder == folder:
            plugin = _plugin(folder, entry)
            if plugin.entry:
                plugins.setdefault(plugin.entry.name, plugin)
            else:  # entries that change nothing all give the same plugin
                plugins.setdefault(None, plugin)
    if not plugins and manifest_file(folder):
        return [_plugin(folder, None)]
    return list(plugins.values())


def _narrowest_with(skill: Path, plugins: list[Plugin]) -> Plugin | None:
    """Of the plugins that load this skill, the one with the fewest others."""
    real = skill.resolve()
    sizes = {}
    for plugin in plugins:
        folders = skill_folders(plugin).values()
        # A manifest that cannot be read may well list the skill, and its error must be seen.
        is_broken = has_error(plugin.problems)
        if is_broken or skill in folders or real in (folder.resolve() for folder in folders):
            sizes[plugin] = len(folders)
    return min(sizes, key=sizes.__getitem__, default=None)


def _choose(folder: Path, choices: list[Plugin]) -> Plugin:
    """Choose among marketplace entries that share a folder: the one with the manifest's name.

    If there is none, the result is ambiguous, with a problem that asks the user to choose.
    """
    own_name = read_manifest(folder).name
    entries = []
    for plugin in choices:
        if plugin.entry is None or plugin.entry.name == own_name:
            return plugin
        entries.append(plugin.entry)
    message = (
        f"{len(entries)} entries share this suite's folder: {', '.join(entry.name for entry in entries)}; "
        f"choose one, as in --eval-plugin {entries[0].name}@{_as_typed(entries[0].root)}"
    )
    problem = Problem(path=entries[0].root / MARKETPLACE_FILE, message=message)
    return Plugin(name=own_name or folder.name, path=folder, problems=(problem,), is_ambiguous=True)


def _as_typed(folder: Path) -> str:
    relative = os.path.relpath(folder)
    if relative.startswith("."):
        return relative
    return f"./{relative}"


def _with_dependencies(plugin: Plugin, at_hand: tuple[Plugin, ...] = ()) -> Plugin:
    """The plugin with all that it depends on, directly or not. What cannot be found goes into `unmet`.

    `at_hand` are plugins to fall back on.
    """
    found = [plugin]
    unmet = {}
    for needing in found:  # the list grows on the way
        for name, marketplace in components.dependencies_of(needing):
            if _called(name, found):
                continue
            dependency = _dependency(name, marketplace, needing) or _called(name, at_hand)
            if dependency is None:
                unmet[name] = _missing(name, marketplace, needing)
            elif dependency not in found:
                found.append(dependency)
    return replace(plugin, dependencies=tuple(found[1:]), unmet=tuple(unmet.items()))


def _called(name: str, plugins: Iterable[Plugin]) -> Plugin | None:
    for plugin in plugins:
        if plugin.is_called(name):
            return plugin
    return None


def _dependency(name: str, marketplace: str, needing: Plugin) -> Plugin | None:
    """Find a dependency: in the marketplace around the plugin that needs it, or else among the installed."""
    entries = []
    if not needing.id:
        entries = entries_around(needing.path)
    for entry in entries:
        is_meant = entry.name == name and marketplace in ("", entry.marketplace)
        if is_meant and entry.folder and os.path.isdir(entry.folder):
            return _as_dependency(entry.folder, entry)
    installed = installed_plugins(Path.cwd())
    if marketplace:
        keys = [f"{name}@{marketplace}"]
    else:
        keys = [f"{name}@{(needing.id or '').rpartition('@')[2]}"]
        keys += [entry.id for entry in entries if entry.name == name]
        keys += [key for key in installed if key.rpartition("@")[0] == name]
    for key in keys:
        if key in installed and os.path.isdir(installed[key].folder):
            return replace(_as_dependency(*installed[key]), id=key)
    return None


def _as_dependency(folder: Path, entry: Entry | None) -> Plugin:
    """The plugin, keeping an entry of another name, since Claude Code finds a dependency by that name."""
    plugin = _plugin(folder, entry)
    if entry and entry.name != plugin.name:
        return replace(plugin, entry=entry)
    return plugin


def _missing(name: str, marketplace: str, needing: Plugin) -> Problem:
    wanted = name
    if marketplace:
        wanted = f"{name}@{marketplace}"
    file = manifest_file(needing.path) or needing.path
    if needing.entry and not has_own_manifest(needing.path):
        file = needing.entry.root / MARKETPLACE_FILE
    message = (
        f"{needing.name} depends on {wanted}, which is neither installed nor a folder of its marketplace; "
        f"run `claude plugin install {wanted}`, or list its folder under `plugins:`"
    )
    return Problem(path=file, message=message)


def _up_to_the_repository(folder: Path) -> list[Path]:
    """This folder and, in a git repository, those above it. The home folder is never a plugin."""
    folders = []
    for candidate in (folder, *folder.parents):
        if real(candidate) == real(Path.home()):
            break
        folders.append(candidate)
        if os.path.exists(candidate / ".git"):
            return folders
    return folders[:1]
