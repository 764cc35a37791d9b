"""Notices a command that named a real program by its full path, and so went past its stand-in."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from pytest_plugin_eval.model.trace import ToolCall

# Where a command starts. As an argument, as in `ls /usr/bin/gh`, the path runs nothing.
_START = r"(?:^|[;&|(`]|\b(?:then|do|else|exec|command|env|sudo|xargs) )\s*(?:\w+=\S* +)*[\"']?"
# A stand-in's own path, as `which` gives it, is in the run's folder.
_REAL_FOLDER = r"(?![^\s;&|]*/run/)/(?:[\w.@+-]+/)*s?bin/"
_NOT_GRANTED = "Permission to use Bash"


def program_bypassed(names: Collection[str], steps: Iterable[object]) -> str | None:
    """The full path with which a Bash command first ran one of these programs."""
    programs = "|".join(map(re.escape, sorted(names)))
    pattern = re.compile(rf"{_START}({_REAL_FOLDER}(?:{programs}))(?![\w./-])", re.MULTILINE)
    for step in steps:
        if not isinstance(step, ToolCall) or step.name != "Bash" or step.denied:
            continue
        if step.is_error and (step.result or "").startswith(_NOT_GRANTED):  # it never ran
            continue
        # A here-document is text that is being written, such as a script.
        found = pattern.search(str(step.input.get("command")).partition("<<")[0])
        if found:
            return found[1]
    return None
