"""The base of gates that an option adds to a session."""

from __future__ import annotations

from pathlib import Path
from typing import ClassVar

import pytest

from pytest_plugin_eval.results.document import CaseResult, GateKind


class SuiteGate(pytest.Item):
    """A test of all the selected cases of one model and effort. It runs last, and only if there are any.

    Give it to `Gates.add` before collection ends. `cases` is set before pytest calls `runtest`, which
    raises `NoVerdict` for an error.
    """

    kind: ClassVar[GateKind]
    cases: list[CaseResult]

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
