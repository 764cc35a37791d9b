"""The folders of a project that may hold its instructions, and the paths that are no part of it."""

from __future__ import annotations

import functools
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from pytest_plugin_eval.host.git import git_output
from pytest_plugin_eval.plugin.project.layout import FOLDER, INSTRUCTION_FILES
from pytest_plugin_eval.plugin.survey import NEVER_PART, holds_evals


@dataclass(frozen=True, kw_only=True)
class Tree:
    """What one walk through a repository or a workspace found."""

    root: Path
    homes: tuple[Path, ...]  # the folders that have instructions or a `.claude/`
    ignored: frozenset[Path] = frozenset()  # by git

    def is_ignored(self, path: Path) -> bool:
        return not self.ignored.isdisjoint((path, *path.parents))


@functools.cache
def project_tree(root: Path) -> Tree:
    """Walk a project, once in a process, since a repository may be large."""
    listing = git_output(root, "ls-files", "-zoi", "--exclude-standard", "--directory") or ""
    ignored = {root / name for name in listing.split("\0") if name}
    # People keep these out of git and still mean them to be used.
    ignored -= {root, root / FOLDER}
    return Tree(root=root, homes=_homes(root, ignored, with_checkouts=False), ignored=frozenset(ignored))


def workspace_tree(root: Path) -> Tree:
    """Walk a run's workspace, as it is now."""
    return Tree(root=root, homes=_homes(root, (), with_checkouts=True))


def is_installed_or_private(folder: Path) -> bool:
    """Whether the folder holds packages, caches, git's storage, a suite or its results."""
    if folder.name in ("node_modules", "site-packages") or os.path.lexists(folder / "pyvenv.cfg"):
        return True
    return is_private(folder)


def is_private(folder: Path) -> bool:
    """Whether the folder holds caches, git's storage, a suite or its results."""
    try:
        names = set(os.listdir(folder))
    except OSError:
        return True
    if folder.name in NEVER_PART or (folder.name == "evals" and folder.parent.name != "skills"):
        return True
    return holds_evals(folder, names)


def _homes(root: Path, ignored: Collection[Path], *, with_checkouts: bool) -> tuple[Path, ...]:
    homes = [root]
    for parent, folders, files in os.walk(root):
        here = Path(parent)
        names = {*folders, *files}
        if here != root:
            is_another_checkout = ".git" in names and not with_checkouts
            if here in ignored or is_another_checkout or is_installed_or_private(here):
                folders.clear()
                continue
            if FOLDER in names or not names.isdisjoint(INSTRUCTION_FILES):
                homes.append(here)
        folders[:] = sorted(name for name in folders if name != FOLDER)
    return tuple(homes)
