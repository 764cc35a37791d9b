"""Tells whether a run called a tool or a command for which the suite has no mock."""

from __future__ import annotations

from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.run import Run

_PROGRAM = "_bin/"


def missing_mock(run: Run) -> str | None:
    """The first such call, and how to supply its answer. None if there was none."""
    for call in field_of(field_of(run.mocks, "calls", dict), "unmocked", list):
        tool = field_of(call, "tool", str)
        if tool.startswith(_PROGRAM):
            return (
                f"the stand-in for {tool.removeprefix(_PROGRAM)} had no answer to a call; add one, "
                'or end its list with {args: "*", exit: 1} if other calls are meant to fail'
            )
        return f"the run called {tool}, which has no mock; add one, with `error: true` if it is meant to fail"
    return None
