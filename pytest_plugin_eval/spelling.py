"""Tells a slip of the keyboard from another word."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable


def one_slip_away(name: str, choices: Iterable[str]) -> str | None:
    """The nearest choice that differs by at most one letter: added, dropped, changed or moved.

    Letter case and separators do not count.
    """
    typed = letters_of(name)
    nearest = None
    fewest = 2
    for choice in sorted(choices):
        right = letters_of(choice)
        if abs(len(typed) - len(right)) > 1:
            continue
        blocks = difflib.SequenceMatcher(a=typed, b=right, autojunk=False).get_matching_blocks()
        slips = max(len(typed), len(right)) - sum(block.size for block in blocks)
        if slips < fewest:
            nearest = choice
            fewest = slips
    return nearest


def letters_of(name: str) -> str:
    """The name in lower case, without its separators."""
    return re.sub(r"[\s_-]", "", name.casefold())
