"""The `tool_used` grader: a tool was called a number of times."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.demands import current_demands
from pytest_plugin_eval.grading.patterns import call_label, call_positions, describe_call, times
from pytest_plugin_eval.grading.spec import GraderSpec, GradingContext, Mistake, RunLimits, SoughtCall
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.verdict import Verdict


class ToolUsedGrader(GraderSpec):
    """Counts the calls to one tool whose input matches."""

    free_text_keys = (("input_match",),)

    type: Literal["tool_used"] = "tool_used"
    tool: str
    input_match: str | None = None
    min: int | None = Field(default=None, ge=0)  # unset means 1
    max: int | None = Field(default=None, ge=0)

    def grade(self, run: Run, context: GradingContext) -> Verdict:
        return _grade(run, self.tool, self.input_match, self._least, self.max)

    def describe(self) -> str:
        return f"{_number_of_calls(self._least, self.max)} to {describe_call(self.tool, self.input_match)}"

    def lint(self) -> Iterator[Mistake]:
        if self.max == 0 and self.min is None:
            yield Mistake("max", "`max: 0` can never pass, since min is 1 unless set; add `min: 0`")
        elif self.max is not None and self._least > self.max:
            yield Mistake("max", f"min {self.min} is above max {self.max}; swap or change them")

    @property
    def sought_calls(self) -> list[SoughtCall]:
        call = SoughtCall(
            tool=self.tool,
            input_match=self.input_match,
            is_needed=self._least > 0,
            tool_key="tool",
            pattern_key="input_match",
        )
        return [call]

    @property
    def only_counts_skill_calls(self) -> bool:
        return self.tool == "Skill"

    def why_it_cannot_fail(self, limits: RunLimits) -> str | None:
        if self._least > 0:
            return None
        if self.max is None:
            return "`min: 0` allows any number of calls; add `max: 0` to forbid the tool"
        return limits.why_no_call_to(self.tool)

    @property
    def _least(self) -> int:
        if self.min is None:
            return 1
        return self.min


def assert_tool_used(
    run: Run, tool: str, *, input_match: str | None = None, min: int = 1, max: int | None = None
) -> str:
    """The tool was called `min` to `max` times, counting calls whose compact JSON input matches."""
    __tracebackhide__ = True
    current_demands().note_call(tool, input_match)
    return _grade(run, tool, input_match, min, max).assert_passed()


def _grade(run: Run, tool: str, input_match: str | None, least: int, most: int | None) -> Verdict:
    __tracebackhide__ = True
    if most is not None and most < least:
        raise UserError(
            f"max={most} is below min={least}, so this can never pass; for no call at all, add min=0"
        )
    if most is not None:
        current_demands().limited_tools.add(tool)
    positions = call_positions(run, tool, input_match)
    current_demands().note_counted([run.tool_calls[position] for position in positions], least)
    calls = len(positions)
    if most is None:
        wanted = f"at least {least}"
    elif least == most:
        wanted = str(least)
    else:
        wanted = f"{least} to {most}"
    passed = least <= calls and (most is None or calls <= most)
    return Verdict.of(passed, f"{call_label(tool, input_match)} called {times(calls)}, wanted {wanted}")


def _number_of_calls(least: int, most: int | None) -> str:
    if most == 0:
        return "no call"
    if most is None:
        amount = f"at least {least}"
    elif least == most:
        amount = f"exactly {most}"
    elif least == 0:
        amount = f"at most {most}"
    else:
        amount = f"{least} to {most}"
    if (most or least) == 1:
        return f"{amount} call"
    return f"{amount} calls"
