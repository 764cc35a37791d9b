"""Finds the plugins below a folder that have no cases."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.plugin.manifest import has_own_manifest
from pytest_plugin_eval.plugin.marketplace import entries_of
from pytest_plugin_eval.suite import layout
from pytest_plugin_eval.suite.discovery import Discovery
from pytest_plugin_eval.suite.folder_tree import MAX_DEPTH, NEVER_SEARCHED, FolderTree


def plugins_without_suite(start: Path, discovery: Discovery, tested: Collection[Path]) -> list[Path]:
    """The folder of each plugin at or below `start`, but for those that are `tested`."""
    folders = set(_plugin_folders(start, discovery, FolderTree(), MAX_DEPTH))
    return sorted(folders.difference(tested))


def _plugin_folders(folder: Path, discovery: Discovery, tree: FolderTree, levels_left: int) -> Iterator[Path]:
    """Those with a manifest, and those that a marketplace lists. Fixtures do not count."""
    if tree.has_any(folder, ".claude-plugin"):
        if has_own_manifest(folder):
            yield folder
        with contextlib.suppress(LoadError):  # its suites, if it has any, report that
            for entry in entries_of(folder):
                if entry.folder and os.path.isdir(entry.folder):
                    yield entry.folder
    if levels_left == 0:
        return
    for child in tree.subfolders(folder):
        if child.name in NEVER_SEARCHED or layout.data_folder([child.name]) or os.path.islink(child):
            continue
        if not discovery.suite_at(child) and not tree.is_installed_code(child):
            yield from _plugin_folders(child, discovery, tree, levels_left - 1)
