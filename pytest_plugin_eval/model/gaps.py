"""Matches a text against fixed parts with anything between them, in one pass and without a regex."""

from __future__ import annotations

from collections.abc import Sequence


def fits_with_gaps(parts: Sequence[str], text: str) -> bool:
    """Whether the whole text is these parts in order, with any text between each two."""
    if len(parts) == 1:
        return text == parts[0]
    first, *middle, last = parts
    if not text.startswith(first):
        return False
    position = len(first)
    for part in middle:
        position = text.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return text.endswith(last, position)
