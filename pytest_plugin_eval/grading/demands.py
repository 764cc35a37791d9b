"""Notices what a grader asks of a run: a part that only the plugin has, or a call that then failed."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

from pytest_plugin_eval.grading.spec import PluginParts
from pytest_plugin_eval.grading.targets import Target
from pytest_plugin_eval.model.trace import ToolCall

_STARTING_TOOLS = ("Skill", "Agent", "Task")


@dataclass
class Demands:
    """What one grader has asked of one run. Without `parts`, nothing counts as the plugin's."""

    parts: PluginParts | None = None
    needs_plugin: bool = False
    counted_failed_calls: bool = False

    def note_counted(self, calls: Sequence[ToolCall], least: int) -> None:
        """Take in the calls that a grader found, of which it wants at least so many."""
        failed = [call for call in calls if call.name in _STARTING_TOOLS and call.was_turned_down]
        if len(calls) - len(failed) < least <= len(calls):
            self.counted_failed_calls = True

    def note_call(self, tool: str, input_match: str | None) -> None:
        if self.parts and self.parts.is_own_call(tool, input_match):
            self.needs_plugin = True

    def note_text(self, pattern: str, target: Target) -> None:
        if self.parts and target in ("trace", "mock_calls") and self.parts.is_own_text(pattern, target):
            self.needs_plugin = True

    def note_criteria(self, criteria: str) -> None:
        if self.parts and self.parts.is_required_by(criteria):
            self.needs_plugin = True


_current: ContextVar[Demands] = ContextVar("demands")


@contextlib.contextmanager
def noting(demands: Demands) -> Iterator[None]:
    """Have the assertion helpers report to `demands`."""
    token = _current.set(demands)
    try:
        yield
    finally:
        _current.reset(token)


def current_demands() -> Demands:
    return _current.get(None) or Demands()
