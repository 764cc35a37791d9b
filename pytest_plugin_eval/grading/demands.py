"""Notices what a grader asks of a run, to tell whether the run had a chance to meet it or to miss it."""

from __future__ import annotations

import ast
import contextlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal

from pytest_plugin_eval.grading.judge.side_questions import SideQuestion, about_plugin, about_tools
from pytest_plugin_eval.grading.python.statements import Body
from pytest_plugin_eval.grading.spec import PluginParts
from pytest_plugin_eval.grading.targets import Target
from pytest_plugin_eval.model.tools import STARTING_TOOLS
from pytest_plugin_eval.model.trace import ToolCall

# What a verdict can rest on the absence of: calls, files that were made or changed, and files that are gone.
Deed = Literal["calls", "writes", "removals"]
# What a statement can look at: a part of the plugin, the calls, the trace as text (which is calls too), a
# pattern that in this run matched only what is the plugin's, or the work: the reply and the files.
Sight = Literal["part", "calls", "trace", "match", "work"]


@dataclass
class Demands:
    """What one grader has asked of one run. Without `parts`, nothing counts as the plugin's."""

    parts: PluginParts | None = None
    absent_tools: Sequence[str] = ()  # those that the case lists and its runs lack
    body: Body | None = None  # of a Python grader whose statements are watched

    needs_plugin: bool = False
    # A pattern on the trace would have had the other verdict without the text of a skill or hook.
    passed_by_plugin_text: bool = False
    failed_by_plugin_text: bool = False
    counted_failed_calls: bool = False
    matched_a_namesake: bool = False  # it names a file of the plugin, and found the workspace's own
    read_an_unchanged_file: bool = False
    saw_the_work: bool = False  # the reply, the files, or a figure such as the number of turns
    read_the_run: bool = False  # anything of it, through whatever code
    attributes: set[str] = field(default_factory=set)  # those of the run that the user's own code read
    may_forbid: set[Deed] = field(default_factory=set)
    limited_tools: set[str] = field(default_factory=set)
    criteria: list[str] = field(default_factory=list)  # all that it put to the judge
    criteria_on_calls: list[str] = field(default_factory=list)  # those for which the judge saw the calls
    shown_to_judge: set[Deed] = field(default_factory=set)
    # The statements of `body` that looked at each thing. None stands for one that could not be told.
    sights: defaultdict[Sight, set[ast.stmt | None]] = field(default_factory=lambda: defaultdict(set))

    def note_sight(self, sight: Sight) -> None:
        if sight in ("part", "match"):
            self.needs_plugin = True
        self.saw_the_work |= sight == "work"
        if self.body:
            self.sights[sight].add(self.body.running_statement())

    def note_counted(self, calls: Sequence[ToolCall], least: int) -> None:
        """Take in the calls that a grader found, of which it wants at least so many."""
        failed = [call for call in calls if call.name in STARTING_TOOLS and call.was_turned_down]
        if len(calls) - len(failed) < least <= len(calls):
            self.counted_failed_calls = True

    def note_call(self, tool: str, input_match: str | None) -> None:
        if self.parts and self.parts.is_own_call(tool, input_match):
            self.note_sight("part")

    def note_text(self, pattern: str, target: Target) -> None:
        if self.parts and target in ("trace", "mock_calls") and self.parts.is_own_text(pattern, target):
            self.note_sight("part")

    def note_criteria(self, criteria: str, shown: Collection[Deed]) -> list[SideQuestion]:
        """Take in what the judge is about to be asked. Returns what it must answer besides."""
        self.criteria.append(criteria)
        self.shown_to_judge.update(shown)
        shows_calls = "calls" in shown
        if shows_calls:
            self.criteria_on_calls.append(criteria)
        questions = []
        if self.absent_tools:
            questions.append(about_tools(self.absent_tools))
        if self.parts is None:
            return questions
        names = self.parts.names_in(criteria)
        if shows_calls or names or self.parts.is_named_in_full(criteria):
            questions.append(about_plugin(names))
            self.note_sight("calls")
        else:
            self.note_sight("work")
        return questions


_current: ContextVar[Demands] = ContextVar("demands")


@contextlib.contextmanager
def noting(demands: Demands) -> Iterator[None]:
    """Have the assertion helpers and the judge report to `demands`."""
    token = _current.set(demands)
    try:
        yield
    finally:
        _current.reset(token)


def current_demands() -> Demands:
    return _current.get(None) or Demands()
