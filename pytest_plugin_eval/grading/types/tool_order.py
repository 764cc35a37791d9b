"""The `tool_order` grader: one tool was called before another."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Literal

from pydantic import field_validator

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.demands import current_demands
from pytest_plugin_eval.grading.patterns import call_label, call_positions, describe_call
from pytest_plugin_eval.grading.spec import GraderSpec, GradingContext, Mistake, SoughtCall
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.verdict import Verdict
from pytest_plugin_eval.reading.strict import Strict

# A tool's name, or `{"tool": ..., "input_match": ...}`.
ToolSelector = str | Mapping[str, str | None]


class ToolMatch(Strict):
    """One side of the order: the calls to a tool whose input matches."""

    tool: str
    input_match: str | None = None


class ToolOrderGrader(GraderSpec):
    """Compares the first call that matches `before` with the first that matches `after`."""

    free_text_keys = (("before", "input_match"), ("after", "input_match"))

    type: Literal["tool_order"] = "tool_order"
    before: ToolMatch
    after: ToolMatch

    @field_validator("before", "after", mode="before")
    @classmethod
    def _bare_name(cls, side: object) -> object:
        if isinstance(side, str):
            return {"tool": side}
        return side

    def grade(self, run: Run, context: GradingContext) -> Verdict:
        return _grade(run, self.before, self.after)

    def describe(self) -> str:
        before = describe_call(self.before.tool, self.before.input_match)
        after = describe_call(self.after.tool, self.after.input_match)
        return f"a call to {before} before one to {after}"

    def lint(self) -> Iterator[Mistake]:
        if self.before == self.after:
            yield Mistake("after", "no call comes before itself; make 'before' and 'after' differ")

    @property
    def sought_calls(self) -> list[SoughtCall]:
        return [_sought(self.before, "before"), _sought(self.after, "after")]


def assert_tool_order(run: Run, before: ToolSelector, after: ToolSelector) -> str:
    """Both were called, and the first `before` call came ahead of the first `after` call."""
    __tracebackhide__ = True
    sides = _selected(before), _selected(after)
    for side in sides:
        current_demands().note_call(side.tool, side.input_match)
    return _grade(run, *sides).assert_passed()


def _grade(run: Run, before: ToolMatch, after: ToolMatch) -> Verdict:
    early = call_positions(run, before.tool, before.input_match)
    late = call_positions(run, after.tool, after.input_match)
    for positions in (early, late):
        current_demands().note_counted([run.tool_calls[position] for position in positions], least=1)
    before_label = call_label(before.tool, before.input_match)
    after_label = call_label(after.tool, after.input_match)
    if not early:
        return Verdict.of(False, f"{before_label} was never called")
    if not late:
        return Verdict.of(False, f"{after_label} was never called")
    first = f"{before_label} (call {early[0] + 1})"
    second = f"{after_label} (call {late[0] + 1})"
    if early[0] < late[0]:
        return Verdict.of(True, f"{first} came before {second}")
    return Verdict.of(False, f"{first} did not come before {second}")


def _selected(side: ToolSelector) -> ToolMatch:
    if isinstance(side, str):
        return ToolMatch.model_construct(tool=side)
    if isinstance(side, Mapping) and side.get("tool") and set(side) <= {"tool", "input_match"}:
        return ToolMatch.model_construct(tool=side["tool"], input_match=side.get("input_match"))
    raise UserError(f'{side!r} is not a tool\'s name or {{"tool": ..., "input_match": ...}}')


def _sought(side: ToolMatch, key: str) -> SoughtCall:
    return SoughtCall(
        tool=side.tool, input_match=side.input_match, is_needed=True, tool_key=key, pattern_key=key
    )
