"""Shares the page's room between runs, and a run's room between its texts. What one leaves, the next gets."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_plugin_eval.report import notes, overview
from pytest_plugin_eval.results.document import CaseResult

# Runs share this many characters, so that a large suite's report still opens.
_CHARACTERS = 8_000_000
_MOST_A_RUN = 400_000
_LEAST_A_RUN = 800
_SHARES_OF_A_FAILURE = 4
_SHORTEST_EXCERPT = 120
_IMAGE_CHARACTERS = 12_000_000


class Room:
    """What is left of the page's room. Each run asks `for_run`, and then says what it `used`."""

    def __init__(self, cases: Sequence[CaseResult]) -> None:
        self._characters = _CHARACTERS
        self._image_characters = _IMAGE_CHARACTERS
        self._shares = 0
        for case in cases:
            self._shares += len(list(notes.all_runs(case))) * _shares(case)

    def for_run(self, case: CaseResult) -> int:
        """The characters that the next run of this case may have."""
        fair = self._characters * _shares(case) // max(1, self._shares)
        return max(_LEAST_A_RUN, min(_MOST_A_RUN, fair))

    def used(self, case: CaseResult, characters: int) -> None:
        self._shares -= _shares(case)
        self._characters -= characters

    def has_room_for_image(self, *, graded: bool) -> bool:
        """Three quarters of the room for images are kept for those that were graded."""
        if graded:
            return self._image_characters > 0
        return self._image_characters > _IMAGE_CHARACTERS * 3 // 4

    def used_for_image(self, characters: int) -> None:
        self._image_characters -= characters


def _shares(case: CaseResult) -> int:
    if overview.needs_attention(case) or (case.set_id and case.status == "failed"):
        return _SHARES_OF_A_FAILURE
    return 1


def limits(graded: Sequence[str], others: Sequence[str], characters: int) -> tuple[int, int]:
    """How long each graded text may be, and each other one. The graded may take three quarters or more."""
    for_others = min(characters // 4, sum(map(len, others)))
    graded_limit = _longest(graded, characters - for_others)
    used = sum(min(len(text), graded_limit) for text in graded)
    return graded_limit, _longest(others, characters - used)


def _longest(texts: Sequence[str], characters: int) -> int:
    """The greatest length to which the texts can be cut and fit. Short ones leave their room to long ones."""
    lengths = sorted(map(len, texts))
    for place, length in enumerate(lengths):
        share = characters // (len(lengths) - place)
        if length > share:
            return max(_SHORTEST_EXCERPT, share)
        characters -= length
    return max(lengths, default=0)
