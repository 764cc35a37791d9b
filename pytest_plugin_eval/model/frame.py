"""A run's frame is what Claude Code really sent around its prompt: a hash for each part, by its name.

A login or a provider can change it at any time, and no free run shows that. A plugin can change it too. The
parts of such a run have the arm in their names, so they are compared only with that arm's.
"""

from __future__ import annotations

from collections.abc import Mapping

from pytest_plugin_eval.model.arm import Arm

Frame = Mapping[str, str]  # empty if it was not seen

_OF_ARM = " of the arm "


def of_arm_alone(frame: Frame, arm: Arm) -> Frame:
    return {f"{part}{_OF_ARM}{arm}": value for part, value in frame.items()}


def is_of_arm_alone(frame: Frame) -> bool:
    return any(_OF_ARM in part for part in frame)


def differing_parts(one: Frame, other: Frame) -> str:
    """The parts that both have and that differ, in words. Empty if there are none."""
    parts = [part.partition(_OF_ARM)[0] for part in one if other.get(part, one[part]) != one[part]]
    return " and ".join(parts)
