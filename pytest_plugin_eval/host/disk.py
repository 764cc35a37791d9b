"""Notices a full disk, which an agent would meet as a failed tool call and be scored for."""

from __future__ import annotations

import shutil
from pathlib import Path

from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.tools import WRITE_TOOLS
from pytest_plugin_eval.model.trace import Event, ToolCall, message_of

_NO_ROOM = ("ENOSPC:", "EDQUOT:")  # how such a tool's own error starts
_LEAST_FREE_BYTES = 64 << 10


def found_no_room(call: ToolCall) -> bool:
    return call.name in WRITE_TOOLS and (call.result or "").startswith(_NO_ROOM)


class Disk:
    """Follows a run's events, and reports when the disk that holds its folder is full."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writes: set[str] = set()  # the ids of calls

    def see_turn(self, event: Event) -> None:
        """Note the calls that write a file."""
        for block in field_of(message_of(event), "content", list):
            if field_of(block, "name", str) in WRITE_TOOLS:
                self._writes.add(field_of(block, "id", str))

    def see_results(self, event: Event) -> NotMeasuredError | None:
        """Return a failure if a write found no room, or if the disk is full now.

        What a command printed proves nothing, so the disk itself is asked after every call.
        """
        for block in field_of(message_of(event), "content", list):
            is_of_a_write = field_of(block, "tool_use_id", str) in self._writes
            if is_of_a_write and field_of(block, "content", str).startswith(_NO_ROOM):
                return self._full()
        return self.check()

    def check(self) -> NotMeasuredError | None:
        usage = shutil.disk_usage(self._folder)
        if usage.total and usage.free < _LEAST_FREE_BYTES:  # some file systems report no size
            return self._full()
        return None

    def _full(self) -> NotMeasuredError:
        message = f"no space is left on the disk of {self._folder}; free some, or set TMPDIR"
        return NotMeasuredError(Ending.INTERRUPTED, message, stops_suite=True)
