"""What became of a run's SessionEnd hooks. They run after the last event, so only the debug log has them."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pytest_plugin_eval.plugin.declared_hooks import CommandHook

NAME = "SessionEnd:other"  # `other` is the reason with which `claude -p` ends
_ENDED = re.compile(r"^\S+ \[DEBUG\] SessionEnd:\w+ \[(.*)\] completed with status (\d+)$", re.MULTILINE)
_ENDED_IN_ANY_WAY = re.compile(
    r'^\S+ \[DEBUG\] "?SessionEnd:\w+ \[(.*)\] (completed|cancelled)', re.MULTILINE
)


def exit_codes(log: str) -> list[tuple[str, int]]:
    """Each command that ended, with its exit code."""
    return [(command, int(code)) for command, code in _ENDED.findall(log)]


def unfinished(due: Iterable[CommandHook], log: str) -> str | None:
    """Say how one of the hooks that Claude Code should wait for did not come to its end."""
    if all(hook.is_async for hook in due):
        return None
    ends = _ENDED_IN_ANY_WAY.findall(log)
    if not ends:
        return "did not run the SessionEnd hook"
    for command, how in ends:
        if how == "cancelled":
            return f"stopped the SessionEnd hook `{command[:200]}` at its time limit"
    return None
