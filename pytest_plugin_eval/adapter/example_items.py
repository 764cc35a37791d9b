"""Collects one test for each reply in an `examples.yaml`."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from pytest_plugin_eval.adapter import options
from pytest_plugin_eval.adapter.resources import resources_of
from pytest_plugin_eval.engine.examples import grader_of
from pytest_plugin_eval.errors import LoadError, Problem
from pytest_plugin_eval.grading.grader import Grader
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.report.text import plain
from pytest_plugin_eval.suite.examples_file import Example, is_data_of_its_case, lists_replies, read_examples
from pytest_plugin_eval.suite.loading import CaseEntry

_NO_CASE = (
    "is beside no case; move it next to a prompt.md or case.yaml. "
    "To test an eval_case, call its function with Run.sample(...)"
)


class ExamplesFile(pytest.File):
    """The examples of one case. A file that cannot be read gives one test, which is an error."""

    entry: CaseEntry | None = None  # None if the file is in no case's folder

    def collect(self) -> Iterator[pytest.Item]:
        try:
            examples = self._read()
        except LoadError as error:
            yield self._item("examples", error.problems)
            return
        for example in examples:
            yield self._item(example.name, example)

    @functools.cached_property
    def loaded(self) -> tuple[Case, list[Grader]]:
        """The case and its graders. Raises `LoadError` if either has a mistake."""
        assert self.entry is not None
        case = self.entry.load()
        return case, resources_of(self.config).planner.graders(case)

    def _read(self) -> list[Example]:
        if self.entry is None:
            if lists_replies(self.path):
                raise LoadError(Problem(path=self.path, message=_NO_CASE))
            return []
        if is_data_of_its_case(self.path):
            return []
        return read_examples(self.path)

    def _item(self, name: str, content: Example | Sequence[Problem]) -> ExampleItem:
        # Node ids go into terminals, XML and pytest-html's markup.
        name = re.sub(r"[<>\n\t]|::", "_", plain(name))
        item = ExampleItem.from_parent(self, name=name, callobj=_no_body)
        item.file, item.content = self, content
        item.stash[options.planned] = True
        item.add_marker("grader_example")
        if self.config.pluginmanager.has_plugin("timeout"):  # graders and the judge have their own limits
            item.add_marker(pytest.mark.timeout(0))
        return item


class ExampleItem(pytest.Function):
    """The test of one example. The hooks in `example_hooks.py` do its work."""

    file: ExamplesFile
    content: Example | Sequence[Problem]

    def load(self) -> tuple[Example, Case, Grader]:
        """The example, with the case and the grader that it tests. Raises `LoadError` for any mistake."""
        if not isinstance(self.content, Example):
            raise LoadError(*self.content)
        case, graders = self.file.loaded
        return self.content, case, grader_of(self.content, case, graders)

    def reportinfo(self) -> tuple[Path, int, str]:
        line = 1
        if isinstance(self.content, Example):
            line = self.content.line or 1
        return self.path, line - 1, f"{self.path.parent.name}: {self.name}"


def check_examples(items: Sequence[pytest.Item]) -> tuple[list[Grader], list[Problem]]:
    """The grader of each selected example that loads, and the problems of the others."""
    graders: list[Grader] = []
    problems: list[Problem] = []
    for item in items:
        if not isinstance(item, ExampleItem):
            continue
        try:
            _, _, grader = item.load()
            graders.append(grader)
        except LoadError as error:
            problems += error.problems
    return graders, problems


def _no_body() -> None:
    """An example is graded in its set-up."""
