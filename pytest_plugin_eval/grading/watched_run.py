"""A run that notes what a grader reads of it, through whatever helper or thread."""

from __future__ import annotations

import inspect
import os
from dataclasses import dataclass, fields
from types import FrameType
from typing import Any

from pytest_plugin_eval.grading.demands import Deed, Demands
from pytest_plugin_eval.grading.python.reporting_code import only_reports
from pytest_plugin_eval.model.run import Run

CALL_ATTRIBUTES = frozenset({"tool_calls", "conversation", "subagents", "mock_calls", "trace", "events"})
_PLUGIN_ATTRIBUTES = frozenset({"skills", "invoked", "hooks"})
_DEEDS: dict[str, tuple[Deed, ...]] = {
    **dict.fromkeys(CALL_ATTRIBUTES, ("calls",)),
    "created_files": ("writes",),
    "changed_files": ("writes",),
    "exec": ("writes",),
    "deleted_files": ("removals",),
    "workspace": ("writes", "removals"),
    "files": ("writes", "removals"),
}
_WORK_ATTRIBUTES = frozenset({"last_message", "read_text", "read_bytes", *_DEEDS}) - CALL_ATTRIBUTES
_FIGURES = frozenset({"turns", "tokens", "cost_usd", "duration_seconds", "ending", "error", "exchanges"})
_WATCHED = frozenset({*CALL_ATTRIBUTES, *_PLUGIN_ATTRIBUTES, *_WORK_ATTRIBUTES, *_FIGURES, "arm"})


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class WatchedRun(Run):
    """Behaves as the run that it copies. Its exchanges report to the same `demands`."""

    demands: Demands

    def __getattribute__(self, name: str) -> Any:
        if name != "demands" and not name.startswith("__"):
            self.demands.read_the_run = True
        if name in _WATCHED and _is_a_check(inspect.currentframe()):
            _note_attribute(self.demands, name)
        elif name == "has_mocks" and _has_only_own_mocks(
            self.demands
        ):  # a helper is about to read their calls
            self.demands.note_sight("part")
        return super().__getattribute__(name)

    def __deepcopy__(self, copied: object) -> Run:
        return watched_copy(self, self.demands)

    def read_bytes(self, path: str | os.PathLike[str]) -> bytes:
        __tracebackhide__ = True
        content = super().read_bytes(path)
        name = os.path.normpath(path)
        if self.files.before.get(name) == self.files.after.get(name):
            self.demands.read_an_unchanged_file = True
            # It may check that the file was left alone.
            self.demands.may_forbid.update(("writes", "removals"))
        return content


WatchedRun.__name__ = WatchedRun.__qualname__ = "Run"  # as Python's error messages must call it


def watched_copy(run: Run, demands: Demands) -> Run:
    values = {field.name: getattr(run, field.name) for field in fields(Run)}
    return WatchedRun(**values, demands=demands)


def _note_attribute(demands: Demands, name: str) -> None:
    demands.attributes.add(name)
    demands.may_forbid.update(_DEEDS.get(name, ()))
    if name in _PLUGIN_ATTRIBUTES or (name == "mock_calls" and _has_only_own_mocks(demands)):
        demands.note_sight("part")
    elif name in CALL_ATTRIBUTES:
        demands.note_sight("calls")
    elif name in _WORK_ATTRIBUTES:
        demands.note_sight("work")
    elif name in _FIGURES:
        demands.saw_the_work = True
    if name == "trace":
        demands.note_sight("trace")


def _has_only_own_mocks(demands: Demands) -> bool:
    return demands.parts is not None and demands.parts.has_only_own_mocks


def _is_a_check(frame: FrameType | None) -> bool:
    """Whether the caller of this frame is the user's code, and does more than report the value."""
    caller = frame.f_back if frame else None
    if caller is None:
        return False
    package = str(caller.f_globals.get("__name__")).partition(".")[0]
    if package in ("pytest_plugin_eval", "dataclasses", "_pytest"):
        return False
    return not only_reports(caller)
