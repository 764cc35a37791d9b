"""The base class of every type of grader, and the values that its methods take and give."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, Protocol, cast

from pydantic import Field, field_validator

from pytest_plugin_eval.grading.targets import WrittenTarget
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.exchanges import EXCHANGE_NUMBERS, is_exchange_number
from pytest_plugin_eval.model.grader import ExpectedRoute
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import ToolCall
from pytest_plugin_eval.model.verdict import Verdict
from pytest_plugin_eval.reading.strict import Strict


@dataclass(frozen=True, kw_only=True)
class GradingContext:
    """What a grader may need to know besides the run."""

    case: Case
    own_skills: Sequence[str] = ()  # the plugin's, as `plugin:name`


@dataclass(frozen=True)
class Mistake:
    """Something wrong in a grader's settings, and the key at which to report it."""

    key: str | None  # None stands for the whole grader
    message: str
    severity: Literal["error", "warning"] = "error"


@dataclass(frozen=True, kw_only=True)
class SoughtCall:
    """A tool call that a grader looks for."""

    tool: str
    input_match: str | None
    is_needed: bool  # the grader fails without it
    tool_key: str  # where the grader's file gives the tool
    pattern_key: str  # and where it gives `input_match`


class RunLimits(Protocol):
    """What the runs of a case cannot do. Each method gives the reason, or None if they may be able to."""

    def why_no_call_to(self, tool: str) -> str | None: ...

    def why_no_new_file(self) -> str | None: ...

    def why_unreadable(self, target: WrittenTarget) -> str | None: ...


class PluginParts(Protocol):
    """Tells whether something can only appear in a run that has the plugin."""

    @property
    def has_only_own_mocks(self) -> bool: ...

    def is_own_call(self, tool: str, pattern: str | None) -> bool: ...

    def is_own_text(self, pattern: str, target: WrittenTarget) -> bool: ...

    def is_own_name(self, text: str) -> bool: ...

    def is_about_own_skill(self, sentence: str) -> bool: ...

    def is_named_in_full(self, criteria: str) -> bool: ...

    def names_in(self, criteria: str) -> list[str]: ...

    def is_only_in_own_calls(self, name: str, run: Run) -> bool: ...

    def is_word_of_other_calls(self, name: str, run: Run) -> bool: ...

    def path_remover(self, run: Run) -> Callable[[str], str]: ...

    def own_call_test(self, run: Run) -> Callable[[ToolCall], bool]: ...

    def has_namesake(self, pattern: str, run: Run) -> bool: ...

    def trace_without_plugin(self, run: Run) -> str: ...


class GraderSpec(Strict):
    """A grader's settings, with all the behaviour of its type.

    A subclass declares `type` and its own keys as fields, and implements `grade` and `describe`.
    The rest has defaults. Most of the checks made before a run follow from `reads` and `sought_calls`.
    """

    in_case_files: ClassVar[bool] = True  # False if only a reader of another format makes it
    body_field: ClassVar[str | None] = None  # the field that the body of a Markdown file fills
    free_text_keys: ClassVar[tuple[tuple[str, ...], ...]] = ()  # values that a YAML comment may cut short
    file_fields: ClassVar[tuple[str, ...]] = ()  # fields that name a file in the case's folder
    is_judged: ClassVar[bool] = False
    keeps_evidence: ClassVar[bool] = True  # the result holds what its judge was shown

    name: str = Field(min_length=1)
    weight: float = Field(default=1, gt=0, allow_inf_nan=False)
    arm: Literal["with-only", "both"] | None = None
    exchange: int | None = None  # the one exchange that it looks at: 1 is the first, -1 the last
    type: str

    @field_validator("exchange", mode="before")
    @classmethod
    def _check_exchange(cls, written: object) -> object:
        if not is_exchange_number(written):
            raise ValueError(f"must be {EXCHANGE_NUMBERS}")
        return written

    @abstractmethod
    def grade(self, run: Run, context: GradingContext) -> Verdict:
        """Decide on a run.

        Reading evidence that the run did not leave raises `AssertionError`. Let it through: it scores 0.
        """

    @abstractmethod
    def describe(self) -> str:
        """What a run must do to pass, for reports."""

    def lint(self) -> Iterable[Mistake]:
        """Find settings that are well formed and still cannot work."""
        return ()

    def check_file(self, file: Path) -> None:
        """Raise `UserError` if the file that one of `file_fields` names cannot be used."""

    @property
    def reads(self) -> WrittenTarget | None:
        """The target that it looks at, if its type has one."""
        return None

    @property
    def sought_calls(self) -> Sequence[SoughtCall]:
        """The tool calls that it looks for."""
        return ()

    @property
    def route(self) -> ExpectedRoute | None:
        """The choice of skill that it expects, if it grades one."""
        return None

    @property
    def only_counts_skill_calls(self) -> bool:
        return False

    def is_indicator(self, *, mocks_are_plugin_only: bool) -> bool:
        """Whether it says that the plugin was used, rather than that the work was good.

        A two-arm case leaves indicators out of its score, as long as it has other graders.
        `mocks_are_plugin_only` says that the case has mocks, and that each is of a server of the plugin.
        """
        if self.arm is not None:
            return self.arm == "with-only"
        if self.reads == "mock_calls":
            return mocks_are_plugin_only
        return self.only_counts_skill_calls

    def needs_plugin(self, parts: PluginParts) -> bool:
        """Whether it looks for a part of the plugin, so that its verdict is settled without the plugin."""
        return any(parts.is_own_call(call.tool, call.input_match) for call in self.sought_calls)

    def why_it_cannot_pass(self, limits: RunLimits) -> str | None:
        """The reason why every run would fail it, if that is certain."""
        for call in self.sought_calls:
            reason = limits.why_no_call_to(call.tool)
            if reason and call.is_needed:
                return reason
        if self.reads is not None:
            return limits.why_unreadable(self.reads)
        return None

    def why_it_cannot_fail(self, limits: RunLimits) -> str | None:
        """The reason why every run would pass it, if that is certain."""
        return None


class JudgedSpec(GraderSpec):
    """The base of the types that put written criteria to the judge."""

    body_field = "criteria"
    free_text_keys = (("criteria",),)
    is_judged = True

    criteria: str

    def describe(self) -> str:
        return self.criteria.strip()


def specs_of(case: Case) -> tuple[GraderSpec, ...]:
    """A case's graders under their full type. The model knows them only as `CaseGrader`."""
    return cast("tuple[GraderSpec, ...]", case.graders)
