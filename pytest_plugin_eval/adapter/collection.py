"""Collects one test for each case. Its runs are added after selection, in `worker_hooks.py`."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

from pytest_plugin_eval.adapter import protocol
from pytest_plugin_eval.adapter.combinations import for_each_combination
from pytest_plugin_eval.adapter.example_items import ExampleItem, ExamplesFile
from pytest_plugin_eval.adapter.python_cases import tags_of
from pytest_plugin_eval.adapter.targets import Targets
from pytest_plugin_eval.errors import Problem
from pytest_plugin_eval.host.garbage import seldom_collecting_garbage
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.report.text import plain
from pytest_plugin_eval.suite.layout import EXAMPLES_FILES
from pytest_plugin_eval.suite.loading import CaseEntry, broken_entry, entries_in

entry_key = pytest.StashKey[CaseEntry]()
_suite_key = pytest.StashKey[Suite]()
_tags_unknown_key = pytest.StashKey[bool]()
_file_key = pytest.StashKey[Path]()
_examples_key = pytest.StashKey[list[Path]]()
# As marks, these would do something. Such a tag is only an `eval_tag`.
_LIVE_MARKS = frozenset(
    {
        "skip",
        "skipif",
        "xfail",
        "parametrize",
        "usefixtures",
        "filterwarnings",
        "xdist_group",
        "timeout",
        "flaky",
    }
    | {
        "eval",
        "eval_analysis",
        "eval_case",
        "eval_tag",
        "grader_example",
        "asyncio",
        "anyio",
        "order",
        "dependency",
        "repeat",
    }
)


class CaseItem(pytest.Function):
    """The test of a case on disk. It is a `Function`, so fixtures and plugins treat it like any test."""

    nofuncargs = True  # spares pytest a look at the body's signature for each case

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def no_body() -> None:
    """The hooks in `worker_hooks.py` do the work of a case on disk."""


class CaseFile(pytest.File):
    """A file that holds one case or many."""

    def collect(self) -> Iterator[pytest.Item]:
        for entry in entries_in(self.path, self.stash[_suite_key]):
            yield _case_item(self, entry)


def _case_item(file: CaseFile, entry: CaseEntry) -> CaseItem:
    # Node ids go into terminals, XML and pytest-html's markup.
    name = re.sub(r"[<>\n\t]|::", "_", plain(entry.name))
    item = CaseItem.from_parent(file, name=name, callobj=no_body)
    protocol.match_stored_id(item)
    item.stash[entry_key] = entry
    add_tags(item, entry.tags)
    return item


class CaseFolder(pytest.Directory):
    """A case's folder. Only its examples and the case's file are collected: all else there is its data."""

    def collect(self) -> Iterator[pytest.Collector]:
        file, suite = self.stash[_file_key], self.stash[_suite_key]
        for path in self.stash[_examples_key]:
            if self._is_wanted(path):
                examples = ExamplesFile.from_parent(self, path=path)
                examples.entry = entries_in(file, suite)[0]
                yield examples
        if self._is_wanted(file):
            yield _case_file(self, file, suite)

    def _is_wanted(self, file: Path) -> bool:
        if self.session.isinitpath(file):
            return True
        return not self.ihook.pytest_ignore_collect(collection_path=file, config=self.config)


def _case_file(parent: pytest.Collector, path: Path, suite: Suite) -> CaseFile:
    file = CaseFile.from_parent(parent, path=path)
    file.stash[_suite_key] = suite
    return file


def add_tags(item: pytest.Item, tags: tuple[str, ...] | None) -> None:
    """Mark the item with each tag: as an `eval_tag`, and under its own name where that is harmless."""
    if tags is None:
        item.stash[_tags_unknown_key] = True
        return
    for tag in tags:
        item.add_marker(pytest.mark.eval_tag(name=tag))
        name = re.sub(r"[^\w.+/-]", "_", tag).lstrip("_")
        if name and name not in _LIVE_MARKS:
            line = f"{name}: a tag of eval cases"
            if line not in item.config.getini("markers"):
                item.config.addinivalue_line("markers", line)
            item.add_marker(name)


def _may_be_asked_for(item: pytest.Item, config: pytest.Config) -> bool:
    """Whether -m or -k must not drop it: its tags cannot be read, or its Python file did not import."""
    if _tags_unknown_key in item.stash and config.getoption("markexpr"):
        return True
    return isinstance(item, CaseItem) and item.path.suffix == ".py" and bool(config.getoption("keyword"))


class Collection:
    """The hooks that turn the files of the suites that were asked for into tests."""

    def __init__(self, targets: Targets) -> None:
        self._targets = targets

    def ignores(self, path: Path, left_out: set[str]) -> bool | None:
        """The answer to `pytest_ignore_collect`, which `entry.py` gives in sessions without cases too."""
        return self._targets.ignores(path, left_out)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        with seldom_collecting_garbage():
            return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collect_directory(self, path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        discovery = self._targets.discovery
        suite = discovery.suite_at(path)
        file = suite and discovery.enclosing_case(path, suite)
        if not (suite and file):
            return None
        examples = discovery.examples_files(path)
        if not any(map(self._targets.asked_for, [file, *examples])):
            return None
        protocol.inherit_conftests(parent.config, path)
        folder = CaseFolder.from_parent(parent, path=path)
        folder.stash[_suite_key], folder.stash[_file_key] = suite, file
        folder.stash[_examples_key] = examples
        return folder

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        suite = self._targets.asked_for(file_path)
        if suite and self._targets.discovery.is_collection_file(file_path, suite):
            return _case_file(parent, file_path, suite)
        if suite and file_path.name in EXAMPLES_FILES:
            return ExamplesFile.from_parent(parent, path=file_path)
        return None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """A file of Python cases that does not import is a case that did not load; the others still run."""
        report = yield
        suite = (
            report.failed and isinstance(collector, pytest.Module) and self._targets.asked_for(collector.path)
        )
        if not suite or b"eval_case" not in collector.path.read_bytes():
            return report
        lines = re.findall(rf'{re.escape(collector.path.name)}(?::|", line )(\d+)', report.longreprtext)
        cause = (re.findall(r"^E +(.+)", report.longreprtext, re.MULTILINE) or [report.longreprtext])[-1]
        problem = Problem(path=collector.path, line=int(lines[-1]) if lines else None, message=cause)
        file = _case_file(collector.parent or collector, collector.path, suite)
        item = _case_item(file, broken_entry(collector.path.stem, collector.path, suite, problem))
        return pytest.CollectReport(report.nodeid, "passed", None, [item])

    # The innermost wrapper, so that `--lf` sees the names with their suffixes.
    @pytest.hookimpl(specname="pytest_make_collect_report", wrapper=True, trylast=True)
    def pytest_multiply_cases(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """Put a test for each model and effort in the place of each case."""
        report = yield
        nodes: list[pytest.Item | pytest.Collector] = []
        for node in report.result:
            if not (isinstance(node, pytest.Function) and self._is_case(node)):
                nodes.append(node)
                continue
            for copy in for_each_combination(node, self._targets.settings):
                if entry_key in node.stash:
                    copy.stash[entry_key] = node.stash[entry_key]
                nodes.append(copy)
        report.result = nodes
        return report

    def _is_case(self, item: pytest.Item) -> bool:
        if entry_key in item.stash:
            return True
        return bool(item.get_closest_marker("eval_case") and self._targets.asked_for(item.path))

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if isinstance(item, ExampleItem) and item.file.entry:
            add_tags(item, item.file.entry.tags or ())
        if entry_key not in item.stash:
            add_tags(item, tags_of(item, self._targets.asked_for(item.path)))

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None]:
        # Two arguments may lead to one case.
        unique: dict[object, pytest.Item] = {}
        for item in items:
            if entry_key in item.stash:
                unique[item.path, item.name] = item
            else:
                unique[id(item)] = item
        shielded = []
        items.clear()
        for item in unique.values():
            if _may_be_asked_for(item, config):
                shielded.append(item)
            else:
                items.append(item)
        yield
        items[:0] = shielded
