"""The `regex` grader: a JavaScript pattern is in a target, is not, or is there N times."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Literal

from pydantic import field_validator

from pytest_plugin_eval import javascript
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.demands import current_demands
from pytest_plugin_eval.grading.patterns import is_found, lint_pattern, times
from pytest_plugin_eval.grading.spec import GraderSpec, GradingContext, Mistake, PluginParts, RunLimits
from pytest_plugin_eval.grading.targets import Target, WrittenTarget, describe_target, label, text_of
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace_without import without_plugin_texts
from pytest_plugin_eval.model.verdict import Verdict

_AMOUNTS = {"contains": "a match", "not_contains": "no match", "count:1": "exactly 1 match"}
_FORBIDDING = ("not_contains", "count:0")
_ANCHOR_OR_LOOKAROUND = re.compile(r"\$|\\[bB]|\(\?<?[=!]")


class RegexGrader(GraderSpec):
    """Looks for a pattern in one target."""

    body_field = "pattern"
    free_text_keys = (("pattern",),)

    type: Literal["regex"] = "regex"
    pattern: str
    flags: str = ""
    match: str = "contains"  # or "not_contains", "count:N"
    target: WrittenTarget = "last_message"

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

    def grade(self, run: Run, context: GradingContext) -> Verdict:
        return grade_regex(run, self.pattern, self.flags, self.match, self.target)

    def describe(self) -> str:
        amount = _AMOUNTS.get(self.match, f"exactly {self.match.removeprefix('count:')} matches")
        return f"{amount} for /{self.pattern}/{self.flags} in {describe_target(self.target)}"

    def lint(self) -> Iterable[Mistake]:
        return lint_pattern("pattern", self.pattern, self.flags)

    @property
    def reads(self) -> WrittenTarget:
        return self.target

    def needs_plugin(self, parts: PluginParts) -> bool:
        return parts.is_own_text(self.pattern, self.target)

    def why_it_cannot_fail(self, limits: RunLimits) -> str | None:
        if self.match != "contains" or not isinstance(self.target, str):  # a file may be missing
            return None
        # A pattern that matches the empty text matches any text, unless something pins it to a place.
        if _ANCHOR_OR_LOOKAROUND.search(self.pattern) or not is_found(self.pattern, "", self.flags):
            return None
        return "its pattern matches any text, even none; look for a stray |, * or ?"


def assert_regex(
    run: Run, pattern: str, *, flags: str = "", match: str = "contains", target: Target = "last_message"
) -> str:
    """A JavaScript regex is in the target. `match` may also be `not_contains` or `count:N`."""
    __tracebackhide__ = True
    current_demands().note_text(pattern, target)
    return grade_regex(run, pattern, flags, match, target).assert_passed()


def grade_regex(run: Run, pattern: str, flags: str, match: str, target: Target) -> Verdict:
    __tracebackhide__ = True
    if not re.fullmatch(r"contains|not_contains|count:\d+", match):
        raise UserError(f"unknown match {match!r}; use contains, not_contains or count:N")
    demands = current_demands()
    if match in _FORBIDDING and target in ("trace", "mock_calls"):
        demands.may_forbid.add("calls")
    elif match in _FORBIDDING and target == "files":
        demands.may_forbid.add("writes")
    if target not in ("trace", "mock_calls"):
        demands.note_sight("work")
    verdict, found = _verdict_on(text_of(run, target), pattern, flags, match, label(target))
    if found and target == "trace":  # with no match, the plugin's lines decided nothing
        _note_plugins_share(run, pattern, flags, match, passed=verdict.passed)
    return verdict


def _verdict_on(text: str, pattern: str, flags: str, match: str, where: str) -> tuple[Verdict, bool]:
    """The verdict, and whether the pattern matched at all."""
    __tracebackhide__ = True
    shown = f"/{pattern}/{flags}"
    if match.startswith("count:"):
        found = javascript.count(pattern, text, flags)
        wanted = int(match.removeprefix("count:"))
        explanation = f"{shown} matched {times(found)} in {where}, wanted {wanted}"
        return Verdict.of(found == wanted, explanation), found > 0
    first = javascript.search(pattern, text, flags)
    if first is None:
        return Verdict.of(match == "not_contains", f"{shown} not found in {where}"), False
    if match == "not_contains":
        return Verdict.of(False, f"{shown} matched {first!r} in {where}, where it must not"), True
    return Verdict.of(True, f"{shown} matched {first!r} in {where}"), True


def _note_plugins_share(run: Run, pattern: str, flags: str, match: str, *, passed: bool) -> None:
    """Take note if a match in the trace is owed to the plugin's own calls or texts."""
    demands = current_demands()
    if demands.parts is None:
        return
    if match not in _FORBIDDING:
        if javascript.search(pattern, demands.parts.trace_without_plugin(run), flags) is None:
            demands.note_sight("match")
        elif match == "contains":
            return  # the agent's own work has it
    # A pass keeps the start of the session, since the baseline may pass by its own.
    rest = without_plugin_texts(run, keeps_start=passed)
    verdict, _ = _verdict_on(rest, pattern, flags, match, "")
    if verdict.passed != passed:
        demands.passed_by_plugin_text |= passed
        demands.failed_by_plugin_text |= not passed
