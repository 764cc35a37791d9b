"""Tells a model that is slow from an API that has stalled."""

from __future__ import annotations

LONGEST_PAUSE_SECONDS = 10  # of a model that is answering


def is_stall(silence_seconds: float) -> bool:
    """Whether a silence of this length is the API's fault, and so must not count against the plugin."""
    return silence_seconds >= LONGEST_PAUSE_SECONDS
