"""Finds a command that looked for a server which an earlier command had started.

On Linux the sandbox gives each command a network of its own, so it finds none. In a terminal it would.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from pytest_plugin_eval.agent.scripts.started import Script
from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.trace import ToolCall

_IN_BACKGROUND = re.compile(r"(?<![&>|<\\])&(?=\s|$)|\bsetsid\b|--daemon|\bPopen\(|\bdetached: *true")
_LOCAL_ADDRESS = re.compile(r"\b(localhost|127\.0\.0\.1|0\.0\.0\.0)\b")
_CLIENT = re.compile(
    r"\b(curl|wget|nc|psql|mysql|redis-cli|urlopen|requests|httpx|axios)\b|(fetch|goto|connect\w*|\.get)\("
)
_NOT_REACHED = re.compile(r"(?i)connection[ _]refused|ECONNREFUSED|(failed to|couldn't|could not) connect")


def lost_server(calls: Sequence[ToolCall], scripts: Sequence[Script]) -> str | None:
    """Say so, with the way out. `scripts` are those that the calls started."""
    has_started = False
    for call in calls:
        if call.name != "Bash" or call.denied:
            continue
        command = field_of(call.input, "command", str)
        code = "\n".join([command, *(each.text for each in scripts if each.lineage[-1].text == command)])
        starts_its_own = bool(call.input.get("run_in_background") or _IN_BACKGROUND.search(code))
        may_have_tried = _LOCAL_ADDRESS.search(code) and (call.is_error or _CLIENT.search(code))
        if has_started and not starts_its_own and (may_have_tried or _NOT_REACHED.search(call.result or "")):
            return (
                "a command looked for a server that an earlier one had started, and the sandbox keeps them "
                "apart; have the prompt ask that one command start the server and use it"
            )
        has_started |= starts_its_own
    return None
