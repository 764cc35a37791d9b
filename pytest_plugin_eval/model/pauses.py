"""Tells a model that is slow from an API that has stalled."""

from __future__ import annotations

LONGEST_PAUSE_SECONDS = 10  # of a model that is answering
SHARE_OF_A_LIMIT_THAT_MAY_BE_LOST = 0.25  # to the API or the machine


def is_stall(silence_seconds: float) -> bool:
    """Whether a silence of this length is the API's fault, and so must not count against the plugin."""
    return silence_seconds >= LONGEST_PAUSE_SECONDS
