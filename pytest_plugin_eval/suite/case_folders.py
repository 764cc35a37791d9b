"""Which folders of an eval directory are cases, and which are never searched for cases."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path

from pytest_plugin_eval.errors import Problem
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.reading.documents import text_or_nothing
from pytest_plugin_eval.suite import layout
from pytest_plugin_eval.suite.folder_tree import MAX_DEPTH, NEVER_SEARCHED, FolderTree, is_loop
from pytest_plugin_eval.suite.named_workspaces import NamedWorkspaces
from pytest_plugin_eval.suite.rows.shapes import Shape, shape_of


class CaseFolders:
    """Answers for `Discovery`. Each answer is kept, because a path's answer builds on its parent's."""

    def __init__(
        self, tree: FolderTree, suite_at: Callable[[Path], Suite | None], warn: Callable[[Problem], None]
    ) -> None:
        self._tree = tree
        self._suite_at = suite_at
        self._warn = warn
        self._workspaces = NamedWorkspaces(tree)
        self.case_file = functools.cache(self._find_case_file)
        self.enclosing_case = functools.cache(self._find_enclosing_case)
        self.is_hidden = functools.cache(self._find_hidden)

    def _find_enclosing_case(self, path: Path, eval_dir: Path) -> Path | None:
        if path == eval_dir:
            return self._well_named_file(path)
        parent = path.parent
        if parent == path:
            return None
        outer = self.enclosing_case(parent, eval_dir)
        if outer:
            return outer
        is_inside = path.parts[: len(eval_dir.parts)] == eval_dir.parts
        if not is_inside or self.is_hidden(path, eval_dir):
            return None
        return self.case_file(path)

    def _find_case_file(self, folder: Path) -> Path | None:
        file = self._well_named_file(folder)
        if file:
            return file
        if folder.name == "mocks":
            return self._case_among_mocks(folder)
        if folder.name in ("results", "shared", "common") or folder.name.startswith(("_", ".")):
            return None
        file = self._sign_of_a_case(folder)
        if file is None:
            return None
        suite = self._suite_at(folder.parent)
        if suite is None or layout.data_folder(folder.parts[len(suite.eval_dir.parts) :]):
            return None
        if self._is_group(folder, MAX_DEPTH):
            return None
        return file

    def _well_named_file(self, folder: Path) -> Path | None:
        for wanted in (layout.PROMPT_FILE, layout.CASE_FILE):
            name = layout.find(wanted, self._tree.entries(folder))
            if name:
                return folder / name
        return None

    def _case_among_mocks(self, mocks: Path) -> Path | None:
        """A case in a group that is called `mocks`. A `prompt.md` alone may mock a tool called `prompt`."""
        for child in self._tree.subfolders(mocks):
            file = self._well_named_file(child)
            if file and self._tree.has_any(child, "graders", layout.CASE_FILE):
                return file
        return None

    def _sign_of_a_case(self, folder: Path) -> Path | None:
        """A misspelt case file or a grader. A misspelt name counts only if there are graders too."""
        has_graders = self._tree.has_any(folder, "graders")
        for file in self._tree.files(folder):
            if not layout.meant_for(file.name):
                continue
            if has_graders or re.search(r"^graders:", text_or_nothing(file), re.MULTILINE):
                return file
        if has_graders:
            for name in self._tree.entries(folder / "graders"):
                if name.lower().endswith(".md"):
                    return folder / "graders" / name
        return None

    def _is_group(self, folder: Path, levels_left: int) -> bool:
        """Whether there are cases at or below this folder."""
        if self._well_named_file(folder):
            return True
        for name in self._tree.entries(folder):
            if shape_of(folder / name) is Shape.CASES:
                return True
        if levels_left == 0:
            return False
        for child in self._tree.subfolders(folder):
            if child.name in ("graders", "mocks"):
                continue
            if self._well_named_file(child):
                return True
            if not os.path.islink(child) and self._is_group(child, levels_left - 1):
                return True
        return False

    def _find_hidden(self, path: Path, eval_dir: Path) -> bool:
        depth = len(path.parts) - len(eval_dir.parts)
        if depth <= 0:
            return False
        parent = path.parent
        if self.is_hidden(parent, eval_dir):
            return True
        for length in range(len(eval_dir.parts), len(path.parts)):
            if path.parts[length] in layout.RESERVED_FOLDERS:
                reserved = Path(*path.parts[: length + 1])
                return not self._leads_to_misplaced_case(path, reserved, eval_dir)
        is_folder = self._tree.entries(parent).get(path.name)
        if not is_folder:
            return False
        if path.name in NEVER_SEARCHED or self._tree.is_installed_code(path) or is_loop(path):
            return True
        is_in_a_case = self.enclosing_case(parent, eval_dir) is not None
        if not is_in_a_case and self._workspaces.is_workspace(path, eval_dir):
            return True
        if depth > MAX_DEPTH and not is_in_a_case:
            message = f"is over {MAX_DEPTH} folders deep and was not searched; move its cases up"
            self._warn(Problem(path=path, message=message, severity="warning"))
        return depth > MAX_DEPTH

    def _leads_to_misplaced_case(self, path: Path, reserved: Path, eval_dir: Path) -> bool:
        """A case in `mocks/` or `results/` stays in sight, so that loading it can say why it cannot run."""
        if self.enclosing_case(reserved.parent, eval_dir):
            return False
        file = self.case_file(reserved)
        return file is not None and file.is_relative_to(path)
