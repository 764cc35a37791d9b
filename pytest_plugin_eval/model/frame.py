"""A run's frame is what Claude Code really sent around its prompt: a hash for each part, by its name.

A login or a provider can change it at any time, and no free run shows that. A plugin can change it too. The
parts of such a run have the arm in their names, so they are compared only with that arm's.

Beside the hashes, a frame may hold the request's `TokenCount`, which is never quite the same twice.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pytest_plugin_eval.model.arm import Arm

Frame = Mapping[str, str]  # empty if it was not seen

_OF_ARM = " of the arm "
_COUNT = "token count"
_FEWEST_BYTES_PER_TOKEN = 2.5
_TOKENS_FOR_A_PATH = 20  # a new path in the sandbox's list can take more than that rate allows


class TokenCount(NamedTuple):
    """How long a first request was, as Claude Code sent it and as the API counted it."""

    sent_bytes: int
    tokens: int
    chance_tokens: int  # how far the count can vary with the random ids in the request

    def agrees_with(self, other: TokenCount) -> bool:
        """Whether chance, and the difference in what was sent, can explain the difference in tokens."""
        changed = abs(self.sent_bytes - other.sent_bytes)
        explained = min(changed, changed / _FEWEST_BYTES_PER_TOKEN + _TOKENS_FOR_A_PATH)
        return abs(self.tokens - other.tokens) <= explained + max(self.chance_tokens, other.chance_tokens)


def with_count(frame: Frame, count: TokenCount) -> Frame:
    return {**frame, _COUNT: " ".join(map(str, count))}


def count_in(frame: Frame) -> TokenCount | None:
    try:
        sent_bytes, tokens, chance_tokens = map(int, frame[_COUNT].split())
    except (KeyError, ValueError):
        return None
    return TokenCount(sent_bytes, tokens, chance_tokens)


def hashes_in(frame: Frame) -> Frame:
    return {part: value for part, value in frame.items() if part != _COUNT}


def of_arm_alone(frame: Frame, arm: Arm) -> Frame:
    return {f"{part}{_OF_ARM}{arm}": value for part, value in frame.items()}


def is_of_arm_alone(frame: Frame) -> bool:
    return any(_OF_ARM in part for part in frame)


def differing_parts(one: Frame, other: Frame) -> str:
    """The parts that both have and that differ, in words. Empty if there are none."""
    parts = [part.partition(_OF_ARM)[0] for part in hashes_in(one) if other.get(part, one[part]) != one[part]]
    return " and ".join(parts)
