"""Tells discovery which folders are some case's `workspace`, and so are not searched for cases."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.reading.documents import read_markdown, read_yaml, text_or_nothing
from pytest_plugin_eval.suite import layout
from pytest_plugin_eval.suite.folder_tree import MAX_DEPTH, NEVER_SEARCHED, FolderTree, is_loop
from pytest_plugin_eval.suite.workspace_folder import graded_case_in

# Python is not imported to find out. This reads `workspace="app"` and `workspace=HERE / "app"`.
_IN_PYTHON = re.compile(r"""\bworkspace=[^,\n"']*["']([^"'\n]+)["']""")
_PLACEHOLDER = re.compile(r"\{\w+\}")


class NamedWorkspaces:
    """Any case may name any folder, so finding out means a look at every case's text.

    That is done at most once for each suite, and only when a folder is met that leads to no graded case.
    """

    def __init__(self, tree: FolderTree) -> None:
        self._tree = tree
        self._named_in = functools.cache(self._find_named)

    def is_workspace(self, folder: Path, eval_dir: Path) -> bool:
        """A folder that holds a graded case is none: its cases run, and the one that names it fails."""
        for below in self._groups_and_cases(folder):
            if graded_case_in(below, self._tree.entries(below), eval_dir):
                return False
        return folder in self._named_in(eval_dir)

    def _searched(self, folder: Path) -> Iterator[Path]:
        for child in self._tree.subfolders(folder):
            if child.name in NEVER_SEARCHED or child.name in layout.RESERVED_FOLDERS:
                continue
            if not self._tree.is_installed_code(child) and not is_loop(child):
                yield child

    def _case_files(self, folder: Path) -> list[Path]:
        files = []
        for wanted in (layout.PROMPT_FILE, layout.CASE_FILE):
            name = layout.find(wanted, self._tree.entries(folder))
            if name:
                files.append(folder / name)
        return files

    def _groups_and_cases(self, folder: Path, levels_left: int = MAX_DEPTH) -> Iterator[Path]:
        yield folder
        if levels_left and not self._case_files(folder):
            for child in self._searched(folder):
                yield from self._groups_and_cases(child, levels_left - 1)

    def _find_named(self, eval_dir: Path) -> set[Path]:
        named = set()
        for folder in self._groups_and_cases(eval_dir):
            for written in self._written_in(folder):
                workspace = Path(os.path.normpath(folder / written))
                if not folder.is_relative_to(workspace):  # else the case must load, to say so
                    named.add(workspace)
        return named

    def _written_in(self, folder: Path) -> Iterator[str]:
        """The workspaces that the files of this folder name."""
        values = [_workspace_in(file) for file in self._case_files(folder)]
        if not values:
            names = self._tree.entries(folder)
            if layout.find(layout.DEFAULTS_FILE, names):
                from pytest_plugin_eval.suite.defaults import defaults_in  # late, as in `workspace_folder`

                values += [document.data.get("workspace") for document in defaults_in(folder).documents]
            for name in names:
                if name.endswith(".py"):
                    values += _workspaces_in_python(folder / name)
        for value in values:
            if value and isinstance(value, str):
                yield value


def _workspace_in(file: Path) -> object:
    """What a `prompt.md` or `case.yaml` says. Few have the word, so few are parsed."""
    if "workspace" not in text_or_nothing(file):
        return None
    with contextlib.suppress(LoadError, KeyError, TypeError):  # loading the case reports it
        if layout.canonical(file.name) == layout.PROMPT_FILE:
            return read_markdown(file).data["workspace"]
        return read_yaml(file).data["pytest"]["workspace"]
    return None


def _workspaces_in_python(file: Path) -> list[str]:
    """`fixtures/{name}` is filled in from `parametrize`, so it stands for each folder that fits."""
    text = text_or_nothing(file)
    if "eval_case" not in text and "plugin_eval" not in text:
        return []
    found = []
    for written in _IN_PYTHON.findall(text):
        pattern = _PLACEHOLDER.sub("?*", written)
        if pattern == written:
            found.append(written)
        elif not pattern.startswith(("?*", "/")) and "**" not in pattern:
            found += [os.path.relpath(path, file.parent) for path in file.parent.glob(pattern)]
    return found
