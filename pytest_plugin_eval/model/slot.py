"""The name of one of the runs that a case needs."""

from __future__ import annotations

from typing import NamedTuple

from pytest_plugin_eval.model.arm import Arm


class Slot(NamedTuple):
    """One of the runs that a case needs."""

    case: str  # its node id
    arm: Arm
    number: int

    @property
    def label(self) -> str:
        return f"{self.arm}-{self.number}"
