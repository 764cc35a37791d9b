"""Test functions marked `eval_case`."""

from __future__ import annotations

import functools
import inspect
import re
from pathlib import Path
from typing import Any

import pytest

from pytest_plugin_eval.agent.run import Run
from pytest_plugin_eval.errors import LoadError, Problem
from pytest_plugin_eval.grading.python import PythonGrader
from pytest_plugin_eval.suite.case import Case, Suite
from pytest_plugin_eval.suite.loading import case_from_fields

RUN_ARGUMENT = "run"


def python_case(item: pytest.Function, suite: Suite) -> Case:
    line = inspect.unwrap(item.function).__code__.co_firstlineno
    fields: dict[str, Any] = {}
    for mark in reversed(list(item.iter_markers("eval_case"))):  # the module's first, a row's last
        fields |= {**dict(zip(["prompt"], mark.args, strict=False)), **mark.kwargs}
    if RUN_ARGUMENT not in item.fixturenames or inspect.iscoroutinefunction(item.function):
        message = f"an eval_case is a plain function that grades its argument `{RUN_ARGUMENT}`; add it, and drop `async`"
        raise LoadError(Problem(path=item.path, line=line, message=message))
    row = item.callspec.params if hasattr(item, "callspec") else {}
    filled = {name: _fill(value, row) for name, value in fields.items()}
    return case_from_fields(filled, name=item.name, file=item.path, line=line, suite=suite)


def body_of(item: pytest.Function) -> PythonGrader:
    """The test's body, given the fixtures of this item when it is called."""

    @functools.wraps(item.function)
    def body(run: Run) -> object:
        wanted = inspect.signature(item.obj).parameters
        arguments = {name: value for name, value in item.funcargs.items() if name in wanted}
        try:
            return item.obj(**{**arguments, RUN_ARGUMENT: run})
        except pytest.fail.Exception as failure:
            raise AssertionError(failure.msg) from None

    return PythonGrader(name=item.originalname, function=body)


def _fill(value: Any, row: dict[str, object]) -> Any:
    """Put in `{name}` for each of the row's parameters. Other braces stay, so a prompt can hold JSON."""
    if isinstance(value, str):
        return re.sub(r"\{(\w+)\}", lambda match: str(row.get(match[1], match[0])), value)
    if isinstance(value, dict):
        return {key: _fill(each, row) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_fill(each, row) for each in value]
    return str(value) if isinstance(value, Path) else value
