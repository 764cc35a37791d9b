"""Where the suites and cases are. Paths are absolute, and links in them are left unresolved."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from pytest_plugin_eval.errors import Problem, UserError
from pytest_plugin_eval.model.case import Plugin, Suite
from pytest_plugin_eval.plugin.finding import enclosing_plugin, find_plugin
from pytest_plugin_eval.plugin.manifest import EVAL_DIR_RULE, manifest_file, read_manifest, relative_folder
from pytest_plugin_eval.reading.documents import text_or_nothing
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite import layout
from pytest_plugin_eval.suite.rows.shapes import (
    Shape,
    is_loose_eval_file,
    loose_home,
    shape_of,
    skill_worked_on,
)

MAX_DEPTH = 16

_DEFAULT_EVAL_DIR = PurePosixPath("evals")
_SKIPPED = frozenset({"node_modules", ".git", ".claude", "__pycache__"})
_INSTALLED_CODE = frozenset({"node_modules", "site-packages"})
_ENVIRONMENT_MARKS = frozenset({"pyvenv.cfg", "conda-meta"})


class Discovery:
    """Remembers what it has seen, so use a new one after files change."""

    def __init__(self, settings: Settings, cwd: Path) -> None:
        self.warnings: list[Problem] = []
        self.named_plugin: Plugin | None = find_plugin(settings.plugin, cwd) if settings.plugin else None
        self._cwd = cwd
        self._eval_dir = None if settings.eval_dir is None else relative_folder(settings.eval_dir)
        if settings.eval_dir is not None and self._eval_dir is None:
            raise UserError(f"--eval-dir cannot be {settings.eval_dir!r}; {EVAL_DIR_RULE}")
        # pytest asks about every folder and file, and each answer builds on the one for its parent.
        self._names = functools.cache(_list)
        self._suite_at = functools.cache(self._find_suite)
        self._case_file = functools.cache(self._find_case_file)
        self._enclosing_case = functools.cache(self._find_enclosing_case)
        self._is_hidden = functools.cache(self._find_hidden)
        self._manifest_root = functools.cache(self._find_manifest_root)
        self._own_eval_dir = functools.cache(self._find_own_eval_dir)
        self._holds_cases = functools.cache(self._find_cases_in)

    def default_target(self) -> Path | None:
        """The eval directory of the plugin that `--eval-plugin` names, if it has one."""
        if self.named_plugin is None:
            return None
        folder = self._own_eval_dir(self.named_plugin.path)
        return folder if os.path.isdir(folder) else None

    def suite_of(self, plugin: Plugin) -> Suite:
        """Its own suite, whether or not that folder exists."""
        return Suite(root=plugin.path, eval_dir=self._own_eval_dir(plugin.path), plugin=plugin)

    def suite_at(self, path: Path) -> Suite | None:
        """The suite whose eval directory is at or above this path, or that an eval file outside it joins."""
        return self._suite_at(path)

    def suites_below(self, path: Path) -> list[Suite]:
        """The suites at or below this path, with or without cases, or the one that it is in."""
        return list(dict.fromkeys(self.places_below(path).values()))

    def places_below(self, path: Path) -> dict[Path, Suite]:
        """Each eval directory, and each eval file that lies outside one, with its suite."""
        places = {}
        for found in self.walk(path):
            if suite := self.suite_at(found):
                places[place_of(found, suite)] = suite
        return {place: places[place] for place in sorted(places, key=str)}

    def walk(self, path: Path, depth: int = 0) -> Iterator[Path]:
        """The eval directories at or below this path, and the files outside them that are named for evals."""
        if self.suite_at(path) or (depth == 0 and os.path.isfile(path)):
            yield path
            return
        if depth > MAX_DEPTH or (depth and self._is_installed_code(path)):
            return
        for name, is_folder in self._names(path).items():
            if not is_folder:
                if layout.may_be_loose(path / name):
                    yield path / name
                continue
            child = path / name
            if name == ".claude":  # the rest of it is settings, and worktrees with copies of every suite
                child = child / "skills"
            elif name in _SKIPPED or (name == "results" and "SKILL.md" not in self._names(child)):
                continue
            # A link is followed only on the way to an eval directory: others may loop or lead anywhere.
            if not os.path.islink(child) or self.suite_at(child) or self._leads_to_eval_dir(child):
                yield from self.walk(child, depth + 1)

    def names(self, folder: Path) -> list[str]:
        return list(self._names(folder))

    def case_file(self, folder: Path) -> Path | None:
        """The file that stands for this folder's case. For a case with a misspelt file, it fails to load."""
        return self._case_file(folder)

    def enclosing_case(self, path: Path, suite: Suite) -> Path | None:
        """The file of the outermost case at or above this path. All that is in a case belongs to it."""
        return self._enclosing_case(path, suite.eval_dir)

    def is_hidden(self, path: Path, suite: Suite) -> bool:
        """Whether nothing at or below this path is a case or a test."""
        return self._is_hidden(path, suite.eval_dir)

    def is_collection_file(self, path: Path, suite: Suite) -> bool:
        """Whether this file holds many cases."""
        return self._holds_cases(path, suite.eval_dir, suite.plugin is not None)

    def is_read_by_python_cases(self, file: Path, eval_dir: Path) -> bool:
        """Whether a module of the suite names this file. Collecting it too would pay for its rows twice."""
        for folder in file.parents:
            if not folder.is_relative_to(eval_dir):
                break
            for name in self._names(folder):
                text = text_or_nothing(folder / name) if name.endswith(".py") else ""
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
        if file := self.enclosing_case(path, suite):
            is_twin = path.parent == file.parent and layout.canonical(path.name) == layout.CASE_FILE
            if is_twin or file.is_relative_to(path):
                yield file
        elif self.is_collection_file(path, suite):
            yield path
        else:
            for name in self._names(path):
                yield from self.files_below(path / name, suite)

    def _find_cases_in(self, file: Path, eval_dir: Path, in_plugin: bool) -> bool:
        if not file.is_relative_to(eval_dir):
            return is_loose_eval_file(file)
        if os.path.isdir(file) or self._is_hidden(file, eval_dir) or self._enclosing_case(file, eval_dir):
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
        if outer := self._suite_at(parent):
            return None if self._is_project_of_its_own(path, outer) else outer
        base = self._base_of_eval_dir(path)
        if base and os.path.isdir(path):
            is_skill = "SKILL.md" in self._names(path) and parent.name == "skills"
            return None if is_skill or manifest_file(path) else self._suite_in(path, base)
        home = loose_home(path)
        if home and is_loose_eval_file(path):
            eval_dir = self._own_eval_dir(home) if manifest_file(home) else home / (self._eval_dir or "evals")
            return self._suite_in(eval_dir, home)
        return None

    def _suite_in(self, path: Path, base: Path) -> Suite | None:
        """The suite of this eval directory, which need not exist."""
        chosen = [self._cwd, *([self.named_plugin.path] if self.named_plugin else [])]
        for folder in path.parents:
            if not any(each.is_relative_to(folder) for each in chosen) and self._is_installed_code(folder):
                return None
        plugin = enclosing_plugin(skill_worked_on(base) or base)
        return Suite(
            root=plugin.path if plugin else base,
            eval_dir=path,
            plugin=self.named_plugin or plugin,
            scope=self._cwd if path.is_relative_to(self._cwd) else None,
        )

    def _base_of_eval_dir(self, path: Path) -> Path | None:
        """If this path is named as an eval directory, the folder that the name starts from."""
        name = self._eval_dir or _DEFAULT_EVAL_DIR
        if self._eval_dir is None and (root := self._manifest_root(path.parent)):
            if path == self._own_eval_dir(root):
                return root
            if path == root / name:  # the manifest names another, so this one is some other tool's
                return None
        depth = len(name.parts)
        return path.parents[depth - 1] if path.parts[-depth:] == name.parts else None

    def _is_project_of_its_own(self, path: Path, outer: Suite) -> bool:
        """People also keep checkouts in a folder called `evals` that belongs to no plugin."""
        return (
            self._manifest_root(outer.eval_dir) is None
            and not self._names(path).keys().isdisjoint((".git", ".claude-plugin", "plugin.json", "SKILL.md"))
            and not layout.data_folder(path.parts[len(outer.eval_dir.parts) :])
            and not self.is_hidden(path, outer)
            and self.enclosing_case(path, outer) is None
        )

    def _is_installed_code(self, folder: Path) -> bool:
        return folder.name in _INSTALLED_CODE or not _ENVIRONMENT_MARKS.isdisjoint(self._names(folder))

    def _find_manifest_root(self, folder: Path) -> Path | None:
        if manifest_file(folder):
            return folder
        return None if folder.parent == folder else self._manifest_root(folder.parent)

    def _find_own_eval_dir(self, plugin_root: Path) -> Path:
        if self._eval_dir:
            return plugin_root / self._eval_dir
        manifest = read_manifest(plugin_root)
        if manifest.eval_dir_warning:
            self.warnings.append(manifest.eval_dir_warning)
        return plugin_root / (manifest.eval_dir or _DEFAULT_EVAL_DIR)

    def _find_enclosing_case(self, path: Path, eval_dir: Path) -> Path | None:
        if path == eval_dir:
            return self._proper_case_file(path)
        if path.parent == path:
            return None
        if outer := self._enclosing_case(path.parent, eval_dir):
            return outer
        inside = path.parts[: len(eval_dir.parts)] == eval_dir.parts
        return self._case_file(path) if inside and not self._is_hidden(path, eval_dir) else None

    def _find_case_file(self, folder: Path) -> Path | None:
        if file := self._proper_case_file(folder):
            return file
        if folder.name == "mocks":  # used as a group; a mocked tool may be called `prompt`, though
            children = (folder / name for name in self._names(folder))
            cases = (each for each in children if {"graders", layout.CASE_FILE} & self._names(each).keys())
            return next(filter(None, map(self._proper_case_file, cases)), None)
        if folder.name in ("results", "shared", "common") or folder.name.startswith(("_", ".")):
            return None
        file = self._stray_file(folder)
        suite = self.suite_at(folder.parent) if file else None
        if suite is None or layout.data_folder(folder.parts[len(suite.eval_dir.parts) :]):
            return None
        return None if self._is_group(folder, MAX_DEPTH) else file

    def _proper_case_file(self, folder: Path) -> Path | None:
        names = self._names(folder)
        name = layout.find(layout.PROMPT_FILE, names) or layout.find(layout.CASE_FILE, names)
        return folder / name if name else None

    def _stray_file(self, folder: Path) -> Path | None:
        """A sign that this folder was meant to be a case. With no graders, a name alone is too little."""
        files = [name for name, is_folder in self._names(folder).items() if not is_folder]
        for slip in filter(layout.meant_for, files):
            if "graders" in self._names(folder) or re.search(
                r"^graders:", text_or_nothing(folder / slip), re.MULTILINE
            ):
                return folder / slip
        graders = self._names(folder / "graders") if "graders" in self._names(folder) else {}
        return next((folder / "graders" / name for name in graders if name.lower().endswith(".md")), None)

    def _is_group(self, folder: Path, depth: int) -> bool:
        names = self._names(folder)
        if self._proper_case_file(folder) or any(shape_of(folder / name) is Shape.CASES for name in names):
            return True
        children = (folder / name for name in names if names[name] and name not in ("graders", "mocks"))
        return depth > 0 and any(
            self._proper_case_file(child) or (not os.path.islink(child) and self._is_group(child, depth - 1))
            for child in children
        )

    def _find_hidden(self, path: Path, eval_dir: Path) -> bool:
        depth = len(path.parts) - len(eval_dir.parts)
        if depth <= 0:
            return False
        parent = path.parent
        if self._is_hidden(parent, eval_dir):
            return True
        for length in range(len(eval_dir.parts), len(path.parts)):
            if path.parts[length] in layout.RESERVED_FOLDERS:
                # A case with such a name stays in sight, so that loading it says why it cannot run.
                folder = Path(*path.parts[: length + 1])
                file = None if self._enclosing_case(folder.parent, eval_dir) else self._case_file(folder)
                return file is None or not file.is_relative_to(path)
        if not self._names(parent).get(path.name):
            return False
        if path.name in _SKIPPED or self._is_installed_code(path) or _is_loop(path):
            return True
        if depth > MAX_DEPTH and not self._enclosing_case(parent, eval_dir):
            message = f"is over {MAX_DEPTH} folders deep and was not searched; move its cases up"
            self.warnings.append(Problem(path=path, message=message, severity="warning"))
        return depth > MAX_DEPTH


def place_of(path: Path, suite: Suite) -> Path:
    """What to give pytest to run this path's cases: the eval directory, or an eval file outside it."""
    return suite.eval_dir if path.is_relative_to(suite.eval_dir) else path


def _list(folder: Path) -> dict[str, bool]:
    """Each name in the folder, sorted, and whether it is a folder. A file has none."""
    try:
        with os.scandir(folder) as entries:
            found = [(e.name, os.path.isdir(e) if e.is_symlink() else e.is_dir()) for e in entries]
    except OSError:
        return {}
    return dict(sorted(found))


def _is_loop(folder: Path) -> bool:
    if not os.path.islink(folder):
        return False
    target = folder.resolve()
    return any(above.resolve().is_relative_to(target) for above in folder.parents)
