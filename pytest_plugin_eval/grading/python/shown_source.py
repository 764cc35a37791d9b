"""A Python grader's source text, as each of its cases keeps it in the result."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable

_MAX_DECORATOR_CHARACTERS = 2000
_DEFINITION = re.compile(r"^[ \t]*def \w+\(", re.MULTILINE)


@functools.cache
def shown_source(function: Callable[..., object]) -> str:
    """The source. Long decorators are left out, or each row of a test would repeat all the rows."""
    try:
        source = inspect.getsource(function)
    except OSError:  # made by exec()
        return ""
    for found in _DEFINITION.finditer(source):
        if f"def {function.__name__}(" in found[0] and found.start() > _MAX_DECORATOR_CHARACTERS:
            return source[found.start() :]
    return source
