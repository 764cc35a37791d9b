"""Reads the fields of Claude Code's events leniently: a later version must not cost us a paid run."""

from __future__ import annotations

from typing import TypeVar

_LARGEST_FIGURE = 10**12
T = TypeVar("T")


def field_of(holder: object, name: str, kind: type[T]) -> T:
    """The field's value. It is empty when the field is missing or has another type."""
    if isinstance(holder, dict):
        value = holder.get(name)
        if isinstance(value, kind):
            return value
    return kind()


def figure_of(holder: object, name: str) -> float:
    """A count, a time or a cost. It is 0 when the field is missing or is no plausible number."""
    if isinstance(holder, dict):
        value = holder.get(name)
        if isinstance(value, int | float) and 0 <= value < _LARGEST_FIGURE:
            return value
    return 0


def kind_of(event: object) -> str:
    """An event's type or, for a system event, its subtype."""
    kind = field_of(event, "type", str)
    if kind == "system":
        return field_of(event, "subtype", str)
    return kind
