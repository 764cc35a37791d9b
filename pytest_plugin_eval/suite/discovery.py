"""Where the suites and cases are. Paths are absolute, and links in them are left unresolved."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from pytest_plugin_eval.errors import Problem, UserError
from pytest_plugin_eval.model.suite import Plugin, Suite
from pytest_plugin_eval.plugin.finding import enclosing_plugin, find_plugin
from pytest_plugin_eval.plugin.manifest import EVAL_DIR_RULE, manifest_file, read_manifest, relative_folder
from pytest_plugin_eval.reading.documents import text_or_nothing
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite import layout
from pytest_plugin_eval.suite.case_folders import CaseFolders
from pytest_plugin_eval.suite.folder_tree import MAX_DEPTH, NEVER_SEARCHED, FolderTree
from pytest_plugin_eval.suite.rows.homes import loose_home, skill_worked_on
from pytest_plugin_eval.suite.rows.shapes import Shape, is_loose_eval_file, shape_of

_DEFAULT_EVAL_DIR = PurePosixPath("evals")


class Discovery:
    """Finds suites and their cases. It remembers what it has seen, so use a new one after files change."""

    def __init__(self, settings: Settings, cwd: Path) -> None:
        self.warnings: list[Problem] = []
        self.named_plugin: Plugin | None = None
        if settings.plugin:
            self.named_plugin = find_plugin(settings.plugin, cwd)
        self._cwd = cwd
        self._eval_dir: PurePosixPath | None = None
        if settings.eval_dir is not None:
            self._eval_dir = relative_folder(settings.eval_dir)
            if self._eval_dir is None:
                raise UserError(f"--eval-dir cannot be {settings.eval_dir!r}; {EVAL_DIR_RULE}")
        self._tree = FolderTree()
        self._cases = CaseFolders(self._tree, self.suite_at, self._warn)
        # pytest asks about every folder and file, and each answer builds on the one for its parent.
        self._suite_at = functools.cache(self._find_suite)
        self._manifest_root = functools.cache(self._find_manifest_root)
        self._own_eval_dir = functools.cache(self._find_own_eval_dir)
        self._holds_cases = functools.cache(self._find_cases_in)

    def default_target(self) -> Path | None:
        """The eval directory of the plugin that `--eval-plugin` names, if it has one."""
        if self.named_plugin is None:
            return None
        folder = self._own_eval_dir(self.named_plugin.path)
        if not os.path.isdir(folder):
            return None
        return folder

    def suite_of(self, plugin: Plugin) -> Suite:
        """Its own suite, whether or not that folder exists."""
        return Suite(root=plugin.path, eval_dir=self._own_eval_dir(plugin.path), plugin=plugin)

    def suite_at(self, path: Path) -> Suite | None:
        """The suite whose eval directory is at or above this path, or that an eval file outside it joins."""
        return self._suite_at(path)

    def plugin_of_suite_at(self, path: Path) -> Plugin | None:
        """What the suite around this path tests. Outside git, only the suite shows where a project starts."""
        suite = self.suite_at(path)
        if suite is None:
            return None
        return suite.plugin

    def suites_below(self, path: Path) -> list[Suite]:
        """The suites at or below this path, with or without cases, or the one that it is in."""
        return list(dict.fromkeys(self.places_below(path).values()))

    def places_below(self, path: Path) -> dict[Path, Suite]:
        """Each eval directory, and each eval file that lies outside one, with its suite."""
        places = {}
        for found in self.walk(path):
            suite = self.suite_at(found)
            if suite:
                places[place_of(found, suite)] = suite
        return {place: places[place] for place in sorted(places, key=str)}

    def walk(self, path: Path, depth: int = 0) -> Iterator[Path]:
        """The eval directories at or below this path, and the files outside them that are named for evals."""
        if self.suite_at(path) or (depth == 0 and os.path.isfile(path)):
            yield path
            return
        if depth > MAX_DEPTH or (depth and self._tree.is_installed_code(path)):
            return
        for name, is_folder in self._tree.entries(path).items():
            if not is_folder:
                if layout.may_be_loose(path / name):
                    yield path / name
                continue
            child = path / name
            if name == ".claude":  # the rest of it is settings, and worktrees with copies of every suite
                child = child / "skills"
            elif name in NEVER_SEARCHED or (
                name == "results" and "SKILL.md" not in self._tree.entries(child)
            ):
                continue
            # A link is followed only on the way to an eval directory: others may loop or lead anywhere.
            if not os.path.islink(child) or self.suite_at(child) or self._leads_to_eval_dir(child):
                yield from self.walk(child, depth + 1)

    def names(self, folder: Path) -> list[str]:
        return list(self._tree.entries(folder))

    def examples_files(self, folder: Path) -> list[Path]:
        """The files in a case's folder that hold examples for its graders."""
        for name in self._tree.entries(folder):
            if name.lower() in layout.EXAMPLES_FILES:
                return layout.examples_files(folder)
        return []

    def case_file(self, folder: Path) -> Path | None:
        """The file that stands for this folder's case. For a case with a misspelt file, it fails to load."""
        return self._cases.case_file(folder)

    def enclosing_case(self, path: Path, suite: Suite) -> Path | None:
        """The file of the outermost case at or above this path. All that is in a case belongs to it."""
        return self._cases.enclosing_case(path, suite.eval_dir)

    def is_hidden(self, path: Path, suite: Suite) -> bool:
        """Whether nothing at or below this path is a case or a test."""
        return self._cases.is_hidden(path, suite.eval_dir)

    def is_collection_file(self, path: Path, suite: Suite) -> bool:
        """Whether this file holds many cases."""
        return self._holds_cases(path, suite.eval_dir, suite.in_plugin)

    def is_read_by_python_cases(self, file: Path, eval_dir: Path) -> bool:
        """Whether a module of the suite names this file. Collecting it too would pay for its rows twice."""
        for folder in file.parents:
            if not folder.is_relative_to(eval_dir):
                break
            for name in self._tree.entries(folder):
                if not name.endswith(".py"):
                    continue
                text = text_or_nothing(folder / name)
                if "eval_case" in text and file.name in text:
                    return True
        return False

    def has_cases(self, path: Path) -> bool:
        """Whether there is a case or a collection file at or below this path."""
        for found in self.walk(path):
            suite = self.suite_at(found)
            if suite and next(self.files_below(found, suite), None):
                return True
        return False

    def files_below(self, path: Path, suite: Suite) -> Iterator[Path]:
        """The case files and collection files at or below this path of the suite."""
        if self.is_hidden(path, suite) or self.suite_at(path) != suite:
            return
        file = self.enclosing_case(path, suite)
        if file:
            is_its_case_yaml = path.parent == file.parent and layout.canonical(path.name) == layout.CASE_FILE
            if is_its_case_yaml or file.is_relative_to(path):
                yield file
        elif self.is_collection_file(path, suite):
            yield path
        else:
            for name in self._tree.entries(path):
                yield from self.files_below(path / name, suite)

    def _warn(self, problem: Problem) -> None:
        self.warnings.append(problem)

    def _find_cases_in(self, file: Path, eval_dir: Path, in_plugin: bool) -> bool:
        if not file.is_relative_to(eval_dir):
            return is_loose_eval_file(file)
        if (
            os.path.isdir(file)
            or self._cases.is_hidden(file, eval_dir)
            or self._cases.enclosing_case(file, eval_dir)
        ):
            return False
        if layout.data_folder(file.parent.parts[len(eval_dir.parts) :]):
            return False
        if shape_of(file, in_plugin=in_plugin) is not Shape.CASES:
            return False
        return not self.is_read_by_python_cases(file, eval_dir)

    def _leads_to_eval_dir(self, folder: Path) -> bool:
        root = self._manifest_root(folder.parent)
        return root is not None and self._own_eval_dir(root).is_relative_to(folder)

    def _find_suite(self, path: Path) -> Suite | None:
        parent = path.parent
        if parent == path:
            return None
        outer = self._suite_at(parent)
        if outer:
            if self._is_project_of_its_own(path, outer):
                return None
            return outer
        base = self._base_of_eval_dir(path)
        if base and os.path.isdir(path):
            is_skill = "SKILL.md" in self._tree.entries(path) and parent.name == "skills"
            if is_skill or manifest_file(path):  # it is only called `evals`
                return None
            return self._suite_in(path, base)
        home = loose_home(path)
        if home is None or not is_loose_eval_file(path):
            return None
        if manifest_file(home):
            return self._suite_in(self._own_eval_dir(home), home)
        return self._suite_in(home / (self._eval_dir or _DEFAULT_EVAL_DIR), home)

    def _suite_in(self, eval_dir: Path, base: Path) -> Suite | None:
        """The suite of this eval directory, which need not exist."""
        for folder in eval_dir.parents:
            if not self._was_entered_by_user(folder) and self._tree.is_installed_code(folder):
                return None
        plugin = enclosing_plugin(skill_worked_on(base) or base)
        if plugin and plugin.is_project and self.named_plugin:
            plugin = None
        return Suite(
            root=plugin.path if plugin else base,
            eval_dir=eval_dir,
            plugin=self.named_plugin or plugin,
            scope=self._cwd if eval_dir.is_relative_to(self._cwd) else None,
        )

    def _was_entered_by_user(self, folder: Path) -> bool:
        """Whether the user works in this folder, or named a plugin in it."""
        if self.named_plugin and self.named_plugin.path.is_relative_to(folder):
            return True
        return self._cwd.is_relative_to(folder)

    def _base_of_eval_dir(self, path: Path) -> Path | None:
        """If this path is named as an eval directory, the folder that the name starts from."""
        name = self._eval_dir or _DEFAULT_EVAL_DIR
        if self._eval_dir is None:
            root = self._manifest_root(path.parent)
            if root and path == self._own_eval_dir(root):
                return root
            if root and path == root / name:  # the manifest names another, so this one is some other tool's
                return None
        depth = len(name.parts)
        if path.parts[-depth:] != name.parts:
            return None
        return path.parents[depth - 1]

    def _is_project_of_its_own(self, path: Path, outer: Suite) -> bool:
        """People also keep checkouts in a folder called `evals` that belongs to no plugin."""
        return (
            self._manifest_root(outer.eval_dir) is None
            and self._tree.has_any(path, ".git", ".claude-plugin", "plugin.json", "SKILL.md")
            and not layout.data_folder(path.parts[len(outer.eval_dir.parts) :])
            and not self.is_hidden(path, outer)
            and self.enclosing_case(path, outer) is None
        )

    def _find_manifest_root(self, folder: Path) -> Path | None:
        if manifest_file(folder):
            return folder
        if folder.parent == folder:
            return None
        return self._manifest_root(folder.parent)

    def _find_own_eval_dir(self, plugin_root: Path) -> Path:
        if self._eval_dir:
            return plugin_root / self._eval_dir
        manifest = read_manifest(plugin_root)
        if manifest.eval_dir_warning:
            self.warnings.append(manifest.eval_dir_warning)
        return plugin_root / (manifest.eval_dir or _DEFAULT_EVAL_DIR)


def place_of(path: Path, suite: Suite) -> Path:
    """What to give pytest to run this path's cases: the eval directory, or an eval file outside it."""
    if path.is_relative_to(suite.eval_dir):
        return suite.eval_dir
    return path
