"""Tells the runs whose commands can have read nothing of the machine but the files that they name."""

from __future__ import annotations

import os
import re

from pytest_plugin_eval.model import tools
from pytest_plugin_eval.model.run import Run

# These open only what their arguments name, start no other program, and do not ask for the time.
_PLAIN_PROGRAM = re.compile(
    r"\s*(cat|cd|cp|diff|echo|grep|head|ls|mkdir|mktemp|mv|printf|pwd|rm|sleep|stat|tail|test|touch"
    r"|true|wc)(\s.*)?|\s*"
)
_HARMLESS = re.compile(r"\d?>&\d|/dev/null")
# An expansion, a subshell, an escape, a path that leaves the workspace, or an option that reads a list.
_MAY_LEAD_FURTHER = re.compile(r"[$`~(){}\\]|\.[.*?\[]|(?<!\w)/|-\w*/|files0")


def may_have_looked_further(run: Run) -> bool:
    """Whether the run started anything but plain commands on the workspace's own files."""
    commands = [str(call.input.get("command")) for call in run.tool_calls if call.name in tools.SHELL_TOOLS]
    if not commands:
        return False
    for state in run.files.before.values():
        if state.kind == "link" and (os.path.isabs(state.content) or ".." in state.content):
            return True
    return not all(map(is_plain, commands))


def is_plain(command: str) -> bool:
    command = _HARMLESS.sub(" ", command)
    if _MAY_LEAD_FURTHER.search(command):
        return False
    return all(_PLAIN_PROGRAM.fullmatch(part) for part in re.split(r"[;&|\n]", command))
