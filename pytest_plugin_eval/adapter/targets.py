"""Which suites the user asked for. Nothing outside them is collected or paid for."""

from __future__ import annotations

import argparse
import contextlib
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from pytest_plugin_eval.adapter.configuration import read_settings
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.suite.discovery import Discovery, place_of

_targets_key = pytest.StashKey["Targets"]()


@contextlib.contextmanager
def as_usage_error() -> Iterator[None]:
    """Turn a `UserError` into pytest's usage error, which is shown without a traceback."""
    try:
        yield
    except UserError as error:
        raise pytest.UsageError(str(error)) from None


class Targets:
    """The session's settings, and the places whose cases it may run.

    It starts with no places, which is all that a session without evals needs in order to leave the
    cases out. `arguments.read_arguments` fills it in for a session that asks for some.
    """

    def __init__(self, config: pytest.Config, given: argparse.Namespace) -> None:
        self._config = config
        self._here = config.invocation_params.dir
        with as_usage_error():
            self.settings = read_settings(config, given)
            self.discovery = Discovery(self.settings, self._here)
        self.places: dict[Path, Suite] = {}  # paths at or inside an eval directory
        self.single_runs: dict[tuple[Path, str], set[str]] = {}  # asked for by node id, by file and case
        self.uses_named_plugins_suite = False
        self.argument_paths: list[Path] = []
        # The folders, from one such as `.claude` that pytest would pass over, down to a suite in it.
        self.way_through: set[Path] = set()
        self._is_in_a_place = functools.cache(self._find_in_places)  # asked only once all places are known

    @functools.cached_property
    def suites(self) -> list[Suite]:
        return list(dict.fromkeys(self.places.values()))

    @property
    def root(self) -> Path:
        """The root of the only suite, or the current folder if there are several."""
        if len(self.suites) == 1:
            return self.suites[0].root
        return self._here

    @property
    def results_dirs(self) -> list[Path]:
        """The folders that may hold earlier results. The first one takes the new result."""
        from pytest_plugin_eval.host.git import repository_root

        own = [suite.eval_dir / "results" for suite in self.suites]
        # Sessions that ran several suites wrote to the folder that they were started in.
        folders = (self._here, repository_root(self._here) or self._config.rootpath)
        shared = [folder / (self.settings.eval_dir or "evals") / "results" for folder in folders]
        # An installed plugin's own folder is not ours to write to.
        if len(own) == 1 and not self.uses_named_plugins_suite:
            return [*own, *shared]
        return [*shared, *own]

    def path_of(self, argument: str) -> Path:
        """The absolute path in one of pytest's arguments, which may be a node id."""
        return Path(os.path.normpath(self._here / argument.partition("::")[0]))

    def asked_for(self, path: Path) -> Suite | None:
        """The path's suite, if the path is at or below a place that was asked for."""
        if self._is_in_a_place(path):
            return self.discovery.suite_at(path)
        return None

    def _find_in_places(self, path: Path) -> bool:
        if path in self.places:
            return True
        parent = path.parent
        return parent != path and self._is_in_a_place(parent)

    def ignores(self, path: Path, left_out: set[str]) -> bool | None:
        """Answer `pytest_ignore_collect`: True skips the path, False enters it, None leaves it to pytest.

        The place of each case that is skipped because nobody asked for it is added to `left_out`.
        """
        if path in self.way_through:
            return self._enter_unless_ignored_by_user(path)
        suite = self.discovery.suite_at(path)
        if self.way_through and path.parent in self.way_through and not self.asked_for(path):
            if any(named.is_relative_to(path) for named in self.argument_paths):
                return None
            return True
        if suite is None or path == suite.eval_dir:
            return None
        return self._ignores_in_suite(path, suite, left_out)

    def safe_anchor(self, argument: str) -> str:
        """An argument that stands in for this one while pytest loads its first conftests.

        pytest imports `test*/conftest.py` below each argument, which in a case is the case's data.
        """
        path = self.path_of(argument)
        suite = self.discovery.suite_at(path)
        if suite is None:
            return argument
        file = self.discovery.enclosing_case(path, suite)
        if file is None and any(self.is_data(each.parent, suite) for each in path.glob("test*/conftest.py")):
            file = next(self.discovery.files_below(path, suite), None)
        return str(file or argument)

    def _ignores_in_suite(self, path: Path, suite: Suite, left_out: set[str]) -> bool | None:
        discovery = self.discovery
        is_folder = os.path.isdir(path)
        if is_folder and discovery.is_hidden(path, suite):
            if suite.in_plugin or discovery.has_cases(suite.eval_dir):
                return True
            return None  # another tool's `evals/` keeps its `mocks` and `results`
        asked_for = self.asked_for(path) is not None
        holds_cases = discovery.enclosing_case(path, suite) or discovery.is_collection_file(path, suite)
        if holds_cases and not asked_for:
            place = place_of(path, suite)
            if not any(asked.is_relative_to(place) for asked in self.places):
                left_out.add(str(place))
            return True
        if is_folder and not holds_cases and self.is_data(path, suite):
            for place in self.places:
                if path.is_relative_to(place) and self.is_data(place, suite):
                    return None  # the user named this data, so its tests are wanted
            return True
        if asked_for and is_folder:
            from pytest_plugin_eval.adapter import protocol

            # pytest passes over folders such as `build` and `.x`, which are fine names for a case.
            if protocol.is_passed_over(self._config, path.name) and discovery.has_cases(path):
                return self._enter_unless_ignored_by_user(path)
        return None

    def _enter_unless_ignored_by_user(self, path: Path) -> bool | None:
        from pytest_plugin_eval.adapter import protocol

        if protocol.is_ignored_by_user(self._config, path):
            return None
        return False

    def is_data(self, folder: Path, suite: Suite) -> bool:
        """Whether the folder is only data, such as a sample project whose tests are the agent's to run."""
        has_cases = self.discovery.has_cases
        return not has_cases(folder) and has_cases(suite.eval_dir) and not mentions_evals(folder)


def mentions_evals(path: Path) -> bool:
    """Whether any Python file at or below it uses this package."""
    files = [path] if path.is_file() else path.rglob("*.py")
    return any(
        file.is_file() and re.search(rb"eval_case|eval_results|plugin_eval", file.read_bytes())
        for file in files
    )


def targets_of(config: pytest.Config) -> Targets:
    """The session's one `Targets`, made on the first call."""
    if _targets_key not in config.stash:
        config.stash[_targets_key] = Targets(config, config.option)
    return config.stash[_targets_key]


def avoid_fixture_conftests(early_config: pytest.Config, given: argparse.Namespace) -> None:
    """Change the paths in `given` so that pytest imports no `conftest.py` that is a case's data."""
    targets = Targets(early_config, given)
    paths = given.file_or_dir
    if not paths and early_config.invocation_params.dir == early_config.rootpath:
        paths = early_config.getini("testpaths")
    arguments = [str(path) for path in paths or ["."]]
    anchors = [targets.safe_anchor(argument) for argument in arguments]
    if anchors != arguments:
        given.file_or_dir = anchors
