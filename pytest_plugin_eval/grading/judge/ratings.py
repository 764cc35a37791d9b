"""Reads the judge's answer when it was asked for a rating, and finds the median of a panel."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pytest_plugin_eval.grading.judge.side_questions import without_side_answers

MAX_SCALE = 100
# The number alone, or with a reason after punctuation. "4.5", "3 - 4" and "1. The reply" are no ratings.
_RATING = re.compile(
    r"[\s*_`#>]*(?:(?:rating|score)[*_`]*:[\s*_`]*)?(?P<number>[0-9]{1,3})"
    r"(?:[*_`]*(?: ?/ ?| out of )(?P<scale>[0-9]{1,3}))?"
    r"(?:[\s*_`.!]*|[*_`]*(?:\s*[:\u2013\u2014]|[,;]\s|\s+-+\s|\s+(?=\())(?![\s*_]*[0-9])(?P<reason>.*))",
    re.IGNORECASE | re.ASCII,
)


def read_rating(answer: str, scale: int = MAX_SCALE) -> int | None:
    """Read a whole number from 1 to `scale` at the start of an answer, with or without a reason.

    Returns None if there is none, or if it is given out of another scale.
    """
    rating = _RATING.fullmatch(without_side_answers(answer).partition("\n")[0])
    if rating is None:
        return None
    if rating["scale"] and int(rating["scale"]) != scale:
        return None
    number = int(rating["number"])
    if 1 <= number <= scale:
        return number
    return None


def reason_for_rating(answer: str) -> str:
    """What follows the number of a valid rating."""
    first, _, rest = without_side_answers(answer).partition("\n")
    rating = _RATING.fullmatch(first)
    assert rating is not None
    return f"{rating['reason'] or ''}\n{rest}".strip()


def median_of_panel(ratings: Sequence[int]) -> int | None:
    """The median of three ratings. Two equal ones settle it, whatever the third. Otherwise None."""
    if len(ratings) >= 3 or (len(ratings) == 2 and ratings[0] == ratings[1]):
        return sorted(ratings)[1]
    return None
