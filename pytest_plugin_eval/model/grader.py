"""The little that the model knows of a grader. The types themselves are in `grading/types/`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True, kw_only=True)
class ExpectedRoute:
    """The skill that a routing prompt must lead to, or must not."""

    skill: str | None  # `plugin:name`; None is no skill of the plugin
    fires: bool


class CaseGrader(Protocol):
    """A grader that a case gives as settings. `grading.spec.specs_of` returns the full type."""

    @property
    def name(self) -> str: ...

    @property
    def route(self) -> ExpectedRoute | None: ...
