"""The sides of a comparison: with the plugin, without it, or with its earlier version."""

from __future__ import annotations

from enum import StrEnum


class Arm(StrEnum):
    """One side of a case. It equals its name as text, so `run.arm == "with"` holds.

    A case always has `WITH`, and at most one baseline. Code that means "the other side" asks
    `is_baseline`, so that it serves both kinds.
    """

    WITH = "with"
    WITHOUT = "without"
    AGAINST = "against"  # the plugin's earlier version, under --eval-against

    def __repr__(self) -> str:
        return repr(self.value)

    @property
    def is_baseline(self) -> bool:
        """Whether Δ subtracts this arm's score."""
        return self is not Arm.WITH

    @property
    def has_plugin(self) -> bool:
        """Whether some version of the plugin is loaded."""
        return self is not Arm.WITHOUT
