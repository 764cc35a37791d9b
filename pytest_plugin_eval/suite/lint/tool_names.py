"""Tells a slip in a tool's name from a tool that we do not know."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable

from pytest_plugin_eval.model.tools import BUILT_IN_TOOLS

# Earlier versions of Claude Code had these. Suites still list them, and some resemble today's names.
_FORMER_TOOLS = frozenset(
    {"BashOutput", "KillBash", "KillShell", "LS", "MultiEdit", "SlashCommand", "TodoRead"}
)


def mcp_prefix(plugin: str, server: str) -> str:
    """How Claude Code begins the names of the tools of a plugin's server."""
    return "mcp__" + re.sub(r"[^A-Za-z0-9_-]", "_", f"plugin_{plugin}_{server}") + "__"


def meant_built_in(name: str) -> str | None:
    """The built-in tool that this name is a slip for."""
    if name in BUILT_IN_TOOLS or name in _FORMER_TOOLS:
        return None
    return one_slip_away(name, BUILT_IN_TOOLS)


def meant_mcp_tool(name: str, mocked: frozenset[str], prefixes: dict[str, str]) -> str | None:
    """The full name for a tool's name that is cut short. `prefixes` are the plugin's, by server."""
    if name in mocked or name in BUILT_IN_TOOLS or name.startswith(tuple(prefixes.values())):
        return None
    server, _, tool = name.removeprefix("mcp__").rpartition("__")
    for declared, prefix in prefixes.items():
        if server == declared or (server and one_slip_away(f"mcp__{server}__", [prefix])):
            return prefix + tool
    for full in sorted(mocked):
        its_server, _, its_tool = full.removeprefix("mcp__").rpartition("__")
        if tool == its_tool and (server in ("", its_server) or _same_last_word(server, its_server)):
            return full
    return None


def _same_last_word(server: str, other: str) -> bool:
    return re.split("[_:]", server)[-1] == other.rpartition("_")[2]


def one_slip_away(name: str, choices: Iterable[str]) -> str | None:
    """The nearest choice that differs by at most one letter: added, dropped, changed or moved.

    Letter case and separators do not count.
    """
    typed = _letters(name)
    nearest = None
    fewest = 2
    for choice in sorted(choices):
        right = _letters(choice)
        if abs(len(typed) - len(right)) > 1:
            continue
        blocks = difflib.SequenceMatcher(a=typed, b=right, autojunk=False).get_matching_blocks()
        slips = max(len(typed), len(right)) - sum(block.size for block in blocks)
        if slips < fewest:
            nearest = choice
            fewest = slips
    return nearest


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())
