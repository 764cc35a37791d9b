"""A Python grader's source text, as each of its cases keeps it in the result."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable

from pytest_plugin_eval.grading.python.functions import PythonGrader

_MAX_DECORATOR_CHARACTERS = 2000
_DEFINITION = re.compile(r"^[ \t]*def \w+\(", re.MULTILINE)


def shown_source(grader: PythonGrader) -> str:
    """The grader's source. Long decorators are left out, or each row of a test would repeat all the rows."""
    return _source_of(inspect.unwrap(grader.function))


@functools.cache
def _source_of(function: Callable[..., object]) -> str:
    try:
        source = inspect.getsource(function)
    except OSError:  # made by exec()
        return ""
    for found in _DEFINITION.finditer(source):
        if f"def {function.__name__}(" in found[0] and found.start() > _MAX_DECORATOR_CHARACTERS:
            return source[found.start() :]
    return source
