"""Test functions marked `eval_case`."""

from __future__ import annotations

import functools
import inspect
import re
import unittest
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from pytest_plugin_eval.adapter import protocol
from pytest_plugin_eval.adapter.combinations import plain_name
from pytest_plugin_eval.adapter.outcomes import as_a_test
from pytest_plugin_eval.errors import LoadError, Problem, UserError, did_you_mean
from pytest_plugin_eval.grading.grader import Grader
from pytest_plugin_eval.grading.python.functions import PythonGrader
from pytest_plugin_eval.grading.python.idle_checks import idle_checks
from pytest_plugin_eval.model.case import NUMBER_FIELDS, Case
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.suite.defaults import defaults_for
from pytest_plugin_eval.suite.layout import as_words
from pytest_plugin_eval.suite.loading import case_from_fields

RUN_ARGUMENT = "run"


def python_case(item: pytest.Function, suite: Suite) -> Case:
    """Read the case from the test's marks. A mistake in the test raises `LoadError`."""
    line = inspect.unwrap(item.function).__code__.co_firstlineno
    try:
        _check_signature(item)
    except UserError as error:
        raise LoadError(Problem(path=item.path, line=line, message=str(error))) from None
    problems = idle_checks(item.function)
    if problems:
        raise LoadError(*problems)
    case = case_from_fields(_fields(item), name=plain_name(item), file=item.path, line=line, suite=suite)
    warnings = list(case.warnings)
    for message in misspelt_placeholders(_written_fields(item), _row(item)):
        warnings.append(Problem(path=item.path, line=line, message=message, severity="warning"))
    return replace(case, warnings=tuple(warnings))


def misspelt_placeholders(fields: dict[str, Any], row: dict[str, object]) -> Iterator[str]:
    """Warnings for each `{name}` in a prompt that is close to a parameter's name. It may be meant as text."""
    for field in ("prompt", "baseline_prompt"):
        for name in dict.fromkeys(re.findall(r"(?<![${])\{(\w+)\}", str(fields.get(field)))):
            advice = did_you_mean(name, row)
            if advice and name not in row:
                yield f"{{{name}}} in the {field} names no parameter, and is sent as it is{advice}"


def tags_of(item: pytest.Item, suite: Suite | None) -> tuple[str, ...] | None:
    """The test's tags, read before the case is loaded so that -m can select by them.

    None when they are in a `defaults.yaml` that cannot be read.
    """
    fields = _fields(item)
    if suite and item.get_closest_marker("eval_case") and "tags" not in fields:
        return defaults_for(item.path.parent, suite.eval_dir).tags()
    tags = as_words(fields.get("tags", []))
    if not isinstance(tags, list):
        return ()  # loading reports it
    return tuple(map(str, tags))


def body_of(item: pytest.Function) -> PythonGrader:
    """The test's body, given the fixtures of this item when it is called."""

    @functools.wraps(item.function)
    def body(run: Run) -> object:
        wanted = inspect.signature(item.obj).parameters
        arguments = {name: value for name, value in item.funcargs.items() if name in wanted}
        return item.obj(**{**arguments, RUN_ARGUMENT: run})

    return PythonGrader(
        name=item.originalname,
        function=body,
        fixtures=(*protocol.fixture_functions(item), item.cls),
        data=(_row(item), _fields(item).get("files")),
    )


def graders_for(item: pytest.Item, case: Case, graders: Sequence[Grader]) -> list[Grader]:
    """The graders as they run under pytest: a test's body has this item's fixtures."""
    if case.source == "python" and isinstance(item, pytest.Function):
        graders = [replace(graders[0], check=body_of(item).function), *graders[1:]]
    under_pytest = functools.partial(as_a_test, item=item)
    return [replace(each, as_a_test=under_pytest) if each.python else each for each in graders]


def _check_signature(item: pytest.Function) -> None:
    if inspect.iscoroutinefunction(item.function):
        raise UserError("an eval_case must be a plain function; drop `async`")
    if item.cls and issubclass(item.cls, unittest.TestCase):
        raise UserError("unittest cannot pass a run to a method of a TestCase; use a plain class or function")
    if RUN_ARGUMENT not in inspect.signature(item.obj).parameters:
        raise UserError(f"an eval_case grades its argument `{RUN_ARGUMENT}`; add it")
    row = _row(item)
    for name in re.findall(r"\{(\w+)\}", str(_fields(item).get("prompt"))):
        if name in inspect.signature(item.obj).parameters and name not in row:
            raise UserError(f"{{{name}}} in the prompt names a fixture; only parametrized values are put in")
    if any(len(mark.args) > 1 for mark in item.iter_markers("eval_case")):
        raise UserError("eval_case takes the prompt and then keywords, as in runs=2")


def _row(item: pytest.Item) -> dict[str, object]:
    """The values that `parametrize` gives this test, by name."""
    if hasattr(item, "callspec"):
        row: dict[str, object] = item.callspec.params
        return row
    return {}


def _written_fields(item: pytest.Item) -> dict[str, Any]:
    """The fields of all the test's `eval_case` marks, where the innermost wins."""
    marks = list(item.iter_markers("eval_case"))
    marks.reverse()
    if hasattr(item, "callspec"):
        # pytest lists a row's marks after the function's, as if they were further out.
        marks += [mark for mark in item.callspec.marks if mark.name == "eval_case"]
    fields: dict[str, Any] = {}
    for mark in marks:
        if mark.args:
            fields["prompt"] = mark.args[0]
        fields.update(mark.kwargs)
    return fields


def _fields(item: pytest.Item) -> dict[str, Any]:
    """The test's fields, filled in from its row."""
    fields = _written_fields(item)
    row = _row(item)
    filled = {name: _fill(value, row) for name, value in fields.items()}
    for name in NUMBER_FIELDS:  # `runs="{n}"` takes the row's number, not its text
        number = row.get(str(fields.get(name)).strip("{}"))
        if number is not None:
            filled[name] = number
    return filled


def _fill(value: Any, row: dict[str, object]) -> Any:
    """Put in `{name}` for each of the row's parameters. Other braces stay, so a prompt can hold JSON."""
    if isinstance(value, str):
        return re.sub(r"\{(\w+)\}", lambda match: str(row.get(match[1], match[0])), value)
    if isinstance(value, dict):
        return {_fill(key, row): _fill(each, row) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_fill(each, row) for each in value]
    if isinstance(value, Path):
        return str(value)
    return value
