"""The plugin as it is at a git ref or in another folder, for `--eval-against`."""

from __future__ import annotations

import contextlib
import functools
import json
import tempfile
from pathlib import Path

from pytest_plugin_eval.errors import LoadError, UserError
from pytest_plugin_eval.host.git import git_output, repository_root
from pytest_plugin_eval.host.links import is_within, real
from pytest_plugin_eval.host.supervisor_process import remove_tree
from pytest_plugin_eval.model.fingerprint import hash_of
from pytest_plugin_eval.model.suite import Entry, Plugin
from pytest_plugin_eval.plugin.earlier import untracked_parts
from pytest_plugin_eval.plugin.earlier.export import Export
from pytest_plugin_eval.plugin.earlier.project_gaps import complete_project
from pytest_plugin_eval.plugin.earlier.vanished import MANIFEST, SIGNS_OF_A_PLUGIN, vanished_since
from pytest_plugin_eval.plugin.finding import read_plugin
from pytest_plugin_eval.plugin.manifest import has_own_manifest
from pytest_plugin_eval.plugin.marketplace import ADDED_COMPONENTS, MARKETPLACE_FILE
from pytest_plugin_eval.plugin.project.layout import is_project
from pytest_plugin_eval.reading.loose_json import as_object, listed


def check_against(plugin: Plugin, against: str) -> str | None:
    """The commit that `against` names, or None if it names a folder.

    Raises `UserError` unless that version can be run as it really was.
    """
    today = real(plugin.path)
    commit = _commit_named(today, against)
    if commit:
        if not _exists_at(plugin, commit):
            move = _sign_of_a_move(plugin, commit, against)
            if move:
                raise UserError(
                    f"--eval-against: {plugin.name} {move}; pass a folder that holds that version"
                )
            raise UserError(f"--eval-against: {plugin.name} does not exist at {against}")
        fault = _fault_of_commit(plugin, commit)
    elif Path(against).expanduser().is_dir():
        fault = _fault_of_folder(plugin, real(Path(against).expanduser()))
    else:
        raise UserError(
            f"--eval-against: {against!r} is neither a folder nor a ref of the plugin's repository; "
            "in a shallow clone, fetch it first"
        )
    if fault:
        raise UserError(f"--eval-against: {plugin.name} at {against} uses {fault}")
    return commit


def is_new_since(plugin: Plugin, against: str) -> bool:
    """Whether `against` is a commit from before the plugin. A plugin that may have moved is not new."""
    commit = _commit_named(real(plugin.path), against)
    return bool(commit and not _exists_at(plugin, commit) and not _sign_of_a_move(plugin, commit, against))


def earlier_version(plugin: Plugin, against: str, scratch: Path) -> Plugin:
    """The plugin as it is at `against`. A commit is written out below `scratch`."""
    commit = check_against(plugin, against)
    if commit is None:
        return _sound(read_plugin(Path(against).expanduser().resolve(), like=plugin))
    today = real(plugin.path)
    folder = scratch / commit[:12] / hash_of(today)[:8]  # each plugin has its own packages in its copy
    remove_tree(folder)
    export, _ = _export(plugin, commit, folder, links_only=False)
    return _sound(read_plugin(export.then(today), like=plugin))


def has_same_surroundings(plugin: Plugin, against: str) -> bool:
    """Whether what the plugin uses outside its own folder, such as a workspace's package, is unchanged."""
    today = real(plugin.path)
    commit = _commit_named(today, against)
    if commit is None:  # another folder finds its packages above itself
        folder = real(Path(against).expanduser())
        return _packages_above(folder) == _packages_above(today)
    with tempfile.TemporaryDirectory() as scratch:
        export, parts = _export(plugin, commit, Path(scratch), links_only=True)
        outside = [part for part in parts if not is_within(part, [export.then(today)])]
        return not any(untracked_parts.differs(part, export.today(part)) for part in outside)


def _packages_above(folder: Path) -> list[Path]:
    packages = [parent / untracked_parts.PACKAGES for parent in folder.parents]
    return list(filter(Path.is_dir, packages))


def _commit_named(folder: Path, ref: str) -> str | None:
    return git_output(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")


def _sign_of_a_move(plugin: Plugin, commit: str, against: str) -> str | None:
    moved_from = _manifest_with_its_name(plugin, commit)
    if moved_from:
        return f"has moved since {against}, where it has {moved_from}"
    gone = vanished_since(plugin, commit)
    return gone and f"may have moved since {against}, whose {gone} is gone"


def _manifest_with_its_name(plugin: Plugin, commit: str) -> str | None:
    """The path of a `plugin.json` in the commit that has this plugin's name."""
    today = real(plugin.path)
    search = ("grep", "-lzF", "--full-name", "-e", f'"{plugin.name}"', commit)
    found = git_output(today, *search, "--", f":(top,glob)**/{MANIFEST}") or ""
    for blob in filter(None, found.split("\0")):
        with contextlib.suppress(ValueError):
            if as_object(json.loads(git_output(today, "show", blob) or "")).get("name") == plugin.name:
                return blob.partition(":")[2]
    return None


def _exists_at(plugin: Plugin, commit: str) -> bool:
    today = real(plugin.path)
    if git_output(today, "cat-file", "-t", f"{commit}:./") != "tree":
        return False
    if plugin.is_project:
        return True
    # A folder may be older than its plugin, as a repository's root is.
    signs = list(SIGNS_OF_A_PLUGIN)
    if plugin.entry and not has_own_manifest(today):
        name = f'"{plugin.entry.name}"'
        if git_output(plugin.entry.root, "grep", "-lF", "-e", name, commit, "--", MARKETPLACE_FILE):
            return True
        signs = _paths_listed_by(plugin.entry) or signs  # the rest of the folder may be another entry's
    return bool(git_output(today, "ls-tree", commit, "--", *signs))


def _paths_listed_by(entry: Entry) -> list[str]:
    paths = []
    for kind in ADDED_COMPONENTS:
        paths += [path for path in listed(entry.fields.get(kind)) if isinstance(path, str)]
    return paths


def _export(plugin: Plugin, commit: str, folder: Path, *, links_only: bool) -> tuple[Export, list[Path]]:
    """Write the commit out to `folder`. Returns the export, and the parts of it that the plugin uses.

    The whole tree is written, since a plugin may link to files beside it.
    """
    today = real(plugin.path)
    repository = repository_root(today) or today
    export = Export(repository, real(folder) / repository.name)  # its name may be the plugin's
    export.write(commit)
    if plugin.is_project:
        return export, complete_project(export, today, links_only=links_only)
    parts = []
    dependencies = [real(dependency.path) for dependency in plugin.dependencies]
    for each in (today, *dependencies):
        if is_within(each, [repository]) and export.then(each).is_dir():
            parts += untracked_parts.add_packages(export, export.then(each), links_only=links_only)
    untracked_parts.note_ignored_files(export, parts)
    return export, parts


@functools.cache
def _fault_of_commit(plugin: Plugin, commit: str) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        export, parts = _export(plugin, commit, Path(folder), links_only=True)
        for path, reason in export.gaps.items():
            matters = is_within(path, parts) or any(is_within(part, [path]) for part in parts)
            if matters and "evals" not in path.relative_to(export.copy).parts:
                return f"{path.relative_to(export.copy)}, which {reason}"
        if plugin.is_project:  # what is installed from its repository is the machine's, in both arms
            return None
        return _installed_fault(export.repository, export.copy, export.then(real(plugin.path)), parts)


@functools.cache
def _fault_of_folder(plugin: Plugin, folder: Path) -> str | None:
    today = real(plugin.path)
    if plugin.is_project and not is_project(folder):
        raise UserError(
            f"--eval-against: {folder} has no CLAUDE.md or .claude/; name the project's own folder"
        )
    if folder == today or plugin.is_project:
        return None
    links = untracked_parts.links_into(folder, today)
    if links:
        return f"{links[0]}, which leads to today's files; install that version's own packages there"
    return _installed_fault(today, folder, folder, [folder])


def _installed_fault(today: Path, then: Path, plugin: Path, parts: list[Path]) -> str | None:
    for path in untracked_parts.named_by_todays_path(today, then, parts):
        return (
            f"{path} by that absolute path, so both arms would run today's file; pass a copy of that version "
            "that starts the path with ${CLAUDE_PLUGIN_ROOT}"
        )
    for path in untracked_parts.installed_from_today(today, then, plugin, parts):
        return (
            f"{path}, which has changed since and is installed from the working tree (an editable install or "
            "a link), so both arms would run today's code; run each version with its own install, and use "
            "`plugin-eval compare`"
        )
    return None


def _sound(plugin: Plugin) -> Plugin:
    """The plugin itself, or `LoadError` if its manifest has errors."""
    errors = [problem for problem in plugin.problems if problem.severity == "error"]
    if errors:
        raise LoadError(*errors)
    return plugin
