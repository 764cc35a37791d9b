"""Finds a command or hook that the machine took from a run: it ran out of memory, or got no sandbox."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.trace import ToolCall

_KERNEL_COUNTERS = Path("/proc/vmstat")
_WAS_KILLED = re.compile(r"\bKilled\b|\bSIGKILL\b|(?i:exit(?: code)?) 137\b|^Connection closed")
_NO_SANDBOX = re.compile(r"Exit code 1\n(bwrap: .*)")


class LostCommands:
    """Make it as the run starts, and ask for `failure` when it has ended."""

    def __init__(self, counters: Path = _KERNEL_COUNTERS) -> None:
        self._counters = counters
        self._kills_before = self._kills_for_memory()

    def failure(self, calls: Sequence[ToolCall], hook_warnings: Iterable[str]) -> NotMeasuredError | None:
        for call in calls:
            no_sandbox = _NO_SANDBOX.match(call.result or "")
            if call.name == "Bash" and no_sandbox and "bwrap" not in field_of(call.input, "command", str):
                message = f"the sandbox did not start for a command ({no_sandbox[1][:200]})"
                return NotMeasuredError(Ending.INTERRUPTED, message, transient=True)
        # The count is of the whole machine, so the run must show a kill too.
        reports = [*(call.result or "" for call in calls), *hook_warnings]
        if self.memory_ran_out and any(map(_WAS_KILLED.search, reports)):
            message = "a process was killed as this machine ran out of memory; use fewer workers with -n"
            return NotMeasuredError(Ending.INTERRUPTED, message)
        return None

    @property
    def memory_ran_out(self) -> bool:
        return self._kills_for_memory() > self._kills_before

    def _kills_for_memory(self) -> int:
        """Only Linux counts them."""
        with contextlib.suppress(OSError):
            for line in self._counters.read_text().splitlines():
                name, _, count = line.partition(" ")
                if name == "oom_kill":
                    return int(count)
        return 0
