"""A call's input: reaching into it, and writing its parts as JavaScript does."""

from __future__ import annotations

import json
from typing import Any, Final

from pytest_plugin_eval import javascript
from pytest_plugin_eval.model.sorting import by_code_unit

MISSING: Final = object()
_SHOWN_CHARACTERS = 200


def lookup(value: Any, path: str) -> Any:
    """What a dotted path such as `labels.0.name` leads to, or `MISSING`."""
    for step in path.split("."):
        if isinstance(value, dict):
            value = value.get(step, MISSING)
        elif isinstance(value, list) and step.isascii() and step.isdigit() and float(step) < len(value):
            value = value[int(float(step))]
        else:
            return MISSING
    return value


def is_scalar(value: object) -> bool:
    return isinstance(value, str | int | float)


def as_text(value: object) -> str:
    """A string as it is, anything else as compact JSON."""
    if isinstance(value, str):
        return value
    return compact(value)


def compact(value: object) -> str:
    """Write a value as JavaScript's `JSON.stringify` does."""
    text = json.dumps(value)
    # The engine takes 80 ms to start, and these are spelled alike in both languages.
    if value is None or (isinstance(value, int) and abs(value) < 2**53):
        return text
    return javascript.compact(text)


def canonical(value: object) -> str:
    """Compact JSON that does not depend on the order in which keys were written."""
    return compact(_sorted(value))


def _sorted(value: object) -> object:
    if isinstance(value, dict):
        keys = sorted(value, key=by_code_unit)
        return {key: _sorted(value[key]) for key in keys}
    if isinstance(value, list):
        return list(map(_sorted, value))
    return value


def shown(value: object) -> str:
    """Write a value for a message, cut short if it is long."""
    if value is MISSING:
        return "(missing)"
    text = compact(value)
    if len(text) > _SHOWN_CHARACTERS:
        return text[:_SHOWN_CHARACTERS] + "…"
    return text


def well_formed(text: str) -> str:
    """Put U+FFFD for each half of a surrogate pair that stands alone, which UTF-8 cannot hold."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
