"""Knows the cases that pytest did not select, so that no gate passes on a part of its cases."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_plugin_eval.adapter import protocol
from pytest_plugin_eval.adapter.collection import entry_key
from pytest_plugin_eval.adapter.combinations import combination_of, plain_name
from pytest_plugin_eval.adapter.python_cases import python_case
from pytest_plugin_eval.adapter.targets import Targets
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.suite.loading import entries_in

_TAKES_A_RUN = re.compile(rb"def (test\w*)\([^)]*\brun\b")


@dataclass(frozen=True, kw_only=True)
class KnownCase:
    """A case of a suite, whether or not it was selected, or even collected."""

    name: str
    path: Path
    suite: Suite
    id: str = ""  # empty if it was not collected
    function: str = ""  # of an `eval_case`
    function_id: str = ""  # the function's node id
    combination: str | None = None  # of model and effort; None stands for each of them
    load: Callable[[], Case] | None = None  # None if its module was not imported
    is_skipped: bool = False  # the suite itself leaves out its file, so no selection could have it

    def is_in(self, combination: str | None) -> bool:
        return self.combination in (None, combination)

    def has_name(self, name: str) -> bool:
        """Whether this is the name of the case or of its function, or the node id of either."""
        if not name:
            return False
        if self.load is None:  # its rows and its class are unknown
            return name.partition("[")[0].rpartition("::")[2] == self.function
        return name in (self.name, self.function, self.id) or f"::{self.function_id}".endswith(f"::{name}")

    def is_below(self, name: str) -> bool:
        """Whether this is the path, from the eval directory, of the case's file or of a folder above it."""
        return bool(name) and self.path.is_relative_to(self.suite.eval_dir / name)


class Census:
    """Notes what pytest collects, before anything is deselected. It looks on disk for the rest."""

    def __init__(self, config: pytest.Config, targets: Targets) -> None:
        self._config = config
        self._targets = targets
        self._items: dict[str, pytest.Item] = {}
        self._unopened_classes: dict[str, pytest.Class] = {}
        self._collected_files: set[Path] = set()
        self._skipped: set[Path] = set()

    # Inside the wrapper with which --lf takes items out, and outside those that copy them for each model.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        self._unopened_classes.pop(collector.nodeid, None)
        if isinstance(collector, pytest.File) and report.result:  # --lf gives a file that it skips no result
            self._collected_files.add(collector.path)
        if report.skipped:
            self._skipped.add(collector.path)
        self._note(report.result)
        return report

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected_files.add(item.path)
        self._note([item])

    def known(self, item: pytest.Item) -> KnownCase | None:
        """The item's case. None if it is another kind of test."""
        if entry_key in item.stash:
            entry = item.stash[entry_key]
            return KnownCase(
                name=entry.name,
                path=item.path,
                suite=entry.suite,
                id=item.nodeid,
                combination=_label_of(item),
                load=entry.load,
            )
        if not isinstance(item, pytest.Function) or not item.get_closest_marker("eval_case"):
            return None
        suite = self._targets.discovery.suite_at(item.path)
        if suite is None:
            return None
        return KnownCase(
            name=plain_name(item),
            path=item.path,
            suite=suite,
            id=item.nodeid,
            function=item.originalname,
            function_id=function_id(item),
            combination=_label_of(item),
            load=functools.partial(python_case, item, suite),
        )

    def left_out(self, selected: Collection[str], suites: Iterable[Suite]) -> list[KnownCase]:
        """The cases of these suites whose node ids are not among the `selected`."""
        while self._unopened_classes:  # an argument named another test of their module
            _, unopened = self._unopened_classes.popitem()
            self._note(unopened.collect())
        found: list[KnownCase] = []
        for item in self._items.values():
            if item.nodeid not in selected:
                found += filter(None, [self.known(item)])
        for suite in suites:
            found += self._in_uncollected_files(suite)
        return found

    def seen_from(self, gate: pytest.Item, cases: Iterable[KnownCase]) -> list[KnownCase]:
        """The cases that a test can ask for: those of its suite, if it is in one, and of its combination."""
        suite = self._targets.discovery.suite_at(gate.path)
        combination = _label_of(gate)
        return [case for case in cases if suite in (None, case.suite) and case.is_in(combination)]

    def _note(self, nodes: Iterable[pytest.Item | pytest.Collector]) -> None:
        for node in nodes:
            if isinstance(node, pytest.Item):
                self._items[node.nodeid] = node
            elif isinstance(node, pytest.Class):
                self._unopened_classes[node.nodeid] = node

    def _in_uncollected_files(self, suite: Suite) -> Iterator[KnownCase]:
        for file in self._targets.discovery.files_below(suite.eval_dir, suite):
            if file not in self._collected_files:
                is_skipped = self._is_skipped(file, suite)
                for entry in entries_in(file, suite):
                    yield KnownCase(
                        name=entry.name, path=file, suite=suite, load=entry.load, is_skipped=is_skipped
                    )
        for file in self._test_files(suite.eval_dir, suite):
            if file not in self._collected_files:
                is_skipped = self._is_skipped(file, suite)
                for found in _TAKES_A_RUN.finditer(file.read_bytes()):
                    name = found[1].decode()
                    yield KnownCase(name=name, path=file, suite=suite, function=name, is_skipped=is_skipped)

    def _is_skipped(self, file: Path, suite: Suite) -> bool:
        """Whether the file or a folder above it skipped itself, or is in a conftest's `collect_ignore`."""
        for path in (file, *file.parents):
            if not path.is_relative_to(suite.eval_dir):
                break
            if path in self._skipped or protocol.is_ignored_by_conftest(self._config, path):
                return True
        return False

    def _test_files(self, folder: Path, suite: Suite) -> Iterator[Path]:
        """The modules that pytest would collect if it were given the whole suite."""
        config, discovery = self._config, self._targets.discovery
        for name in discovery.names(folder):
            path = folder / name
            if discovery.is_hidden(path, suite) or discovery.enclosing_case(path, suite):
                continue
            if path.is_file():
                if any(map(path.match, config.getini("python_files"))):
                    yield path
            elif path.is_symlink() or protocol.is_passed_over(config, name):
                continue
            elif not self._targets.is_data(path, suite):
                yield from self._test_files(path, suite)


def function_id(item: pytest.Function) -> str:
    """The node id that selects all the rows of the item's function."""
    assert item.parent is not None
    return f"{item.parent.nodeid}::{item.originalname}"


def _label_of(item: pytest.Item) -> str | None:
    """The item's combination. None if the session has only one, or if the item stands for all of them."""
    return combination_of(item).label or None


def named(name: str, cases: Iterable[KnownCase], asked_in: Path) -> list[KnownCase]:
    """The cases that a name stands for. Where files share a name, the file that asks has the first claim."""
    cases = list(cases)
    found = [case for case in cases if case.has_name(name)]
    in_own_file = [case for case in found if case.path == asked_in]
    return in_own_file or found or [case for case in cases if case.is_below(name)]
