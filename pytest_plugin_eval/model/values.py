"""Checks what a grader gives to `Run.record`."""

from __future__ import annotations

import json
from typing import Any

from pytest_plugin_eval.errors import UserError

MAX_CHARACTERS = 1_000_000  # of one value, as JSON


def as_json_value(name: str, value: object) -> Any:
    """A copy of the value as the result will hold it. Raises `UserError` if JSON cannot hold it."""
    try:
        text = json.dumps(value, allow_nan=False, default=_from_array)
    except (TypeError, ValueError, RecursionError) as error:
        raise UserError(
            f"run.record cannot keep {name!r}: {error}; "
            "give text, a finite number, a bool, None, or lists and dicts of these"
        ) from None
    if len(text) > MAX_CHARACTERS:
        raise UserError(
            f"run.record cannot keep {name!r}: it has {len(text):,} characters as JSON, "
            f"and the limit is {MAX_CHARACTERS:,}; record a figure made from it"
        )
    return json.loads(text)


def _from_array(value: Any) -> object:
    """Metrics often come as NumPy's or PyTorch's numbers and arrays."""
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is not a JSON value")
