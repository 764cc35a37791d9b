"""Weighs what Claude Code says of a hook entry that it passes over while the rest loads."""

from __future__ import annotations

import difflib
import re

_UNKNOWN_EVENT = re.compile(r"hooks\.([^:]+): unknown hook event", re.IGNORECASE)
_COMMON_EVENTS = (
    *("SessionStart", "SessionEnd", "UserPromptSubmit", "Notification", "PreCompact", "Stop"),
    *("PreToolUse", "PostToolUse", "PermissionRequest", "SubagentStart", "SubagentStop"),
)


def is_dropped(warning: str) -> bool:
    """Whether this warning of `claude plugin validate` says that a hook will not run."""
    return warning.endswith("ignored at runtime")


def is_mistake(message: str) -> bool:
    """Whether the entry was meant to run here. An unknown event may be a later Claude Code's."""
    unknown = _UNKNOWN_EVENT.search(message)
    if unknown is None:
        return True
    known = [event.casefold() for event in _COMMON_EVENTS]
    return bool(difflib.get_close_matches(unknown[1].casefold(), known, cutoff=0.9))
