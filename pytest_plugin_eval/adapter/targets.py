"""Which suites the user asked for. Nothing outside them is collected or paid for."""

from __future__ import annotations

import argparse
import contextlib
import fnmatch
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from pytest_plugin_eval.adapter.configuration import read_settings
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.host.git import repository_root
from pytest_plugin_eval.model.case import Suite
from pytest_plugin_eval.suite.discovery import Discovery, place_of
from pytest_plugin_eval.suite.left_out import left_out_below

_scope = pytest.StashKey["Targets"]()
_RUN_ID = re.compile(r"(.+)\[((?:with|without|against)-\d+)\]")


@contextlib.contextmanager
def as_usage_error() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise pytest.UsageError(str(error)) from None


class Targets:
    def __init__(self, config: pytest.Config, given: argparse.Namespace) -> None:
        self._config = config
        self._here = config.invocation_params.dir
        with as_usage_error():
            self.settings = read_settings(config, given)
            self.discovery = Discovery(self.settings, self._here)
        self.targets: dict[Path, Suite] = {}  # paths at or inside an eval directory
        self.single_runs: dict[tuple[Path, str], set[str]] = {}  # asked for by node id, by file and case
        self.uses_named_plugins_suite = False
        self._paths: list[Path] = []  # of the arguments
        # The folders, from one such as `.claude` that pytest would pass over, down to a suite in it.
        self._way_through: set[Path] = set()

    @functools.cached_property
    def suites(self) -> list[Suite]:
        return list(dict.fromkeys(self.targets.values()))

    @property
    def root(self) -> Path:
        return self.suites[0].root if len(self.suites) == 1 else self._here

    @property
    def results_dirs(self) -> list[Path]:
        """The first takes the new result. An installed plugin's own folder is not ours to write to."""
        own = [suite.eval_dir / "results" for suite in self.suites]
        # Sessions that ran several suites wrote to the folder that they were started in.
        folders = (self._here, repository_root(self._here) or self._config.rootpath)
        shared = [folder / (self.settings.eval_dir or "evals") / "results" for folder in folders]
        return [*own, *shared] if len(own) == 1 and not self.uses_named_plugins_suite else [*shared, *own]

    def asked_for(self, path: Path) -> Suite | None:
        return (
            self.discovery.suite_at(path)
            if any(map(self.targets.__contains__, (path, *path.parents)))
            else None
        )

    def ignores(self, path: Path, left_out: set[str]) -> bool | None:
        if path in self._way_through:
            return None if self._is_ignored_by_user(path) else False
        suite = self.discovery.suite_at(path)
        if path.parent in self._way_through and not self.asked_for(path):
            is_named = any(named.is_relative_to(path) for named in self._paths)
            return None if is_named else True
        if suite is None or path == suite.eval_dir:
            return None
        asked_for = self.asked_for(path) is not None
        is_folder = path.is_dir()
        if is_folder and self.discovery.is_hidden(path, suite):
            # Another tool's `evals/` keeps its `mocks` and `results`.
            return True if suite.plugin or self.discovery.has_cases(suite.eval_dir) else None
        holds_cases = self.discovery.enclosing_case(path, suite) or self.discovery.is_collection_file(
            path, suite
        )
        if holds_cases and not asked_for:
            place = place_of(path, suite)
            if not any(target.is_relative_to(place) for target in self.targets):
                left_out.add(str(place))
            return True
        if is_folder and not holds_cases and self._is_data(path, suite):
            is_named = any(self._is_data(each, suite) for each in self.targets if path.is_relative_to(each))
            return None if is_named else True
        # pytest passes over folders such as `build` and `.x`, which are fine names for a case.
        if asked_for and is_folder and self._is_passed_over(path.name) and not self._is_ignored_by_user(path):
            return False if self.discovery.has_cases(path) else None
        return None

    def read_arguments(self) -> None:
        """Find the targets, and point each argument inside a case at the case's file."""
        config = self._config
        arguments = [rewritten for argument in config.args if (rewritten := self._rewrite(str(argument)))]
        paths = [self._path(argument) for argument in arguments]
        self._paths = paths
        typed = config.args_source is pytest.Config.ArgsSource.ARGS
        self.targets = {path: suite for path in paths if (suite := self.discovery.suite_at(path))}
        if self.settings.all:
            for start in paths if typed else [self._here]:
                for place, suite in self._places_below(start).items():
                    self.targets[place] = suite
                    if not any(self._reaches(path, place) for path in paths):
                        arguments.append(str(place))
                        self._open_the_way(start, place)
        if self.settings.plugin and not self.targets and not typed:
            target = self.discovery.default_target()
            if target is None or (suite := self.discovery.suite_at(target)) is None or not target.is_dir():
                raise pytest.UsageError(
                    f"{self.settings.plugin} has no eval directory; give the path of a suite"
                )
            self.targets, arguments, self.uses_named_plugins_suite = {target: suite}, [str(target)], True
        if not arguments:
            raise pytest.UsageError("the given paths hold mocks or results, not eval cases")
        config.args[:] = dict.fromkeys(arguments)
        searched = [*self.targets, *(path for path in paths if path.is_file())]
        if self.settings.all:
            searched += paths if typed else [self._here]
        self._name_what_is_left_out(searched)

    def _name_what_is_left_out(self, searched: list[Path]) -> None:
        places = set(searched)
        for path in sorted(places):
            if places.isdisjoint(path.parents):
                self.discovery.warnings += left_out_below(path, self.discovery)

    def safe_anchor(self, argument: str) -> str:
        """pytest imports `test*/conftest.py` below each argument, which in a case is the case's data."""
        path = self._path(argument)
        suite = self.discovery.suite_at(path)
        if suite is None:
            return argument
        file = self.discovery.enclosing_case(path, suite)
        if file is None and any(self._is_data(each.parent, suite) for each in path.glob("test*/conftest.py")):
            file = next(self.discovery.files_below(path, suite), None)
        return str(file) if file else argument

    def _is_data(self, folder: Path, suite: Suite) -> bool:
        """Such as a sample project that scaffolds copy, whose tests are the agent's to run."""
        has_cases = self.discovery.has_cases
        return not has_cases(folder) and has_cases(suite.eval_dir) and not mentions_evals(folder)

    def _is_ignored_by_user(self, path: Path) -> bool:
        paths, globs = (self._config.getoption(name) or () for name in ("ignore", "ignore_glob"))
        return path in map(self._path, paths) or any(
            fnmatch.fnmatch(str(path), str(self._path(each))) for each in globs
        )

    def _rewrite(self, argument: str) -> str | None:
        path, names = self._path(argument), argument.partition("::")[2]
        suite = self.discovery.suite_at(path) if path.exists() else None
        if suite is None:
            return argument
        file = self.discovery.enclosing_case(path, suite)
        if file is None and path.is_dir() and self.discovery.is_hidden(path, suite):
            return None  # as in `pytest evals/*`
        if run := _RUN_ID.fullmatch(names):
            names = run[1]
            self.single_runs.setdefault((file or path, names), set()).add(run[2])
        # Kept relative if it was: remote workers have their own root.
        place = (
            argument.partition("::")[0]
            if file is None
            else file
            if os.path.isabs(argument)
            else os.path.relpath(file, self._here)
        )
        return f"{place}::{names}" if names else str(place)

    def _path(self, argument: str) -> Path:
        return Path(os.path.normpath(self._here / argument.partition("::")[0]))

    def _places_below(self, path: Path) -> dict[Path, Suite]:
        return self.discovery.places_below(path) if path.is_dir() and path not in self.targets else {}

    def _open_the_way(self, start: Path, place: Path) -> None:
        """pytest 9 drops an argument that lies below another, so the suite must be reached from above."""
        if not place.is_relative_to(start):
            return
        folder, is_closed = start, False
        for name in place.relative_to(start).parts[:-1]:
            folder /= name
            is_closed = is_closed or self._is_passed_over(name)
            if is_closed:
                self._way_through.add(folder)

    def _reaches(self, start: Path, folder: Path) -> bool:
        return folder.is_relative_to(start) and not any(
            map(self._is_passed_over, folder.relative_to(start).parts)
        )

    def _is_passed_over(self, name: str) -> bool:
        return any(fnmatch.fnmatch(name, pattern) for pattern in self._config.getini("norecursedirs"))


def mentions_evals(path: Path) -> bool:
    """Whether any Python file at or below it uses this package."""
    files = (file for file in ([path] if path.is_file() else path.rglob("*.py")) if file.is_file())
    return any(re.search(rb"eval_case|plugin_eval", file.read_bytes()) for file in files)


def targets_of(config: pytest.Config) -> Targets:
    if _scope not in config.stash:
        config.stash[_scope] = Targets(config, config.option)
    return config.stash[_scope]


def avoid_fixture_conftests(early_config: pytest.Config) -> None:
    given = early_config.known_args_namespace
    scope = Targets(early_config, given)
    at_root = early_config.invocation_params.dir == early_config.rootpath
    defaults = (early_config.getini("testpaths") if at_root else None) or ["."]
    arguments = [str(argument) for argument in given.file_or_dir or defaults]
    if (anchors := list(map(scope.safe_anchor, arguments))) != arguments:
        given.file_or_dir = anchors
