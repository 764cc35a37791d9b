"""The settings of each kind of grader, as case files write them."""

from __future__ import annotations

import re
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator


class Strict(BaseModel):
    """A mapping in a user's file: no unknown keys and no coercion."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


class FileTarget(Strict):
    source: Literal["file"] = "file"
    path: str


Target = Literal["last_message", "trace", "files", "mock_calls"] | FileTarget


class ToolMatch(Strict):
    tool: str
    input_match: str | None = None


class GraderSettings(Strict):
    name: str = Field(min_length=1)
    weight: float = Field(default=1, gt=0, allow_inf_nan=False)
    arm: Literal["with-only", "both"] | None = None


class RegexGrader(GraderSettings):
    type: Literal["regex"] = "regex"
    pattern: str
    flags: str = ""
    match: str = "contains"  # or "not_contains", "count:N"
    target: Target = "last_message"

    @field_validator("flags")
    @classmethod
    def _known_flags(cls, flags: str) -> str:
        if not set(flags) <= set("dgimsuvy"):
            raise ValueError(f"{flags!r} is not a set of JavaScript flags; join letters from dgimsuvy")
        return flags

    @field_validator("match")
    @classmethod
    def _known_match(cls, match: str) -> str:
        if not re.fullmatch(r"contains|not_contains|count:[0-9]{1,15}", match):
            raise ValueError(f"{match!r} is not contains, not_contains or count:N (as in count:2)")
        return match


class ToolUsedGrader(GraderSettings):
    type: Literal["tool_used"] = "tool_used"
    tool: str
    input_match: str | None = None
    min: int | None = Field(default=None, ge=0)  # unset means 1
    max: int | None = Field(default=None, ge=0)


class ToolOrderGrader(GraderSettings):
    type: Literal["tool_order"] = "tool_order"
    before: ToolMatch
    after: ToolMatch

    @field_validator("before", "after", mode="before")
    @classmethod
    def _bare_name(cls, side: object) -> object:
        return {"tool": side} if isinstance(side, str) else side


class FileExistsGrader(GraderSettings):
    type: Literal["file_exists"] = "file_exists"
    path: str
    exists: bool = True


class LlmGrader(GraderSettings):
    type: Literal["llm"] = "llm"
    criteria: str
    focus: Target = "last_message"


class BaselineGrader(GraderSettings):
    type: Literal["baseline"] = "baseline"
    criteria: str
    baseline_file: str  # relative to the case's folder


WrittenGrader = Annotated[
    RegexGrader | ToolUsedGrader | ToolOrderGrader | FileExistsGrader | LlmGrader | BaselineGrader,
    Field(discriminator="type"),
]


class ExpectationGrader(GraderSettings):
    """One expectation of skill-creator's `evals.json`, judged on the transcript and the files made."""

    type: Literal["expectation"] = "expectation"
    criteria: str


class OutputGrader(RegexGrader):
    """A pattern of skill-creator's `evals.json`, looked for in the target and in each text file made."""


class RouteGrader(GraderSettings):
    """The skill chosen is `skill` (`plugin:name`; None is no skill of the plugin), or is not."""

    type: Literal["route"] = "route"
    skill: str | None
    fires: bool = True


GraderSpec = WrittenGrader | ExpectationGrader | RouteGrader
