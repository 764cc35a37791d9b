"""All that goes into one run."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.case import Case, Plugin
from pytest_plugin_eval.model.grants import Grants

if TYPE_CHECKING:
    from pytest_plugin_eval.mocks.loading import MockSet
    from pytest_plugin_eval.scripted.script import Script


@dataclass(frozen=True, kw_only=True)
class Job:
    case: Case
    grants: Grants
    arm: Arm = Arm.WITH
    plugins: tuple[Plugin, ...] = ()  # those of this arm
    own_skills: tuple[str, ...] = ()
    plugin_hashes: tuple[str, ...] = ()
    hidden: tuple[Path, ...] = ()  # never readable, but for the case's `add_dirs`
    mocks: MockSet | None = None
    real_servers: bool = False
    model: str | None = None
    mock_model: str | None = None  # plays the agent mocks
    script: Script | None = None  # plays the model

    @property
    def reaches_outside(self) -> bool:
        """Its answer may depend on something that no fingerprint covers."""
        return self.grants.reaches_network or bool(self.mocks and self.mocks.starts_real_servers)
