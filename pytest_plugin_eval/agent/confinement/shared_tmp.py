"""Finds a file in /tmp that a hook and Claude were meant to share. The sandbox has a /tmp of its own."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from pytest_plugin_eval.agent.scripts.started import Script, without_comment_lines
from pytest_plugin_eval.model.trace import ToolCall

_IN_TMP = re.compile(r"(?<![\w./})])/tmp/[\w./-]{3,200}")


def path_not_shared(
    read_hooks: Callable[[], Iterable[Script]],
    of_bash: Iterable[Script],
    calls: Iterable[ToolCall],
    seen: Sequence[Path],
) -> str | None:
    """Say which it is, and the way out. Both sides can see the folders in `seen`."""
    texts = [script.text for script in of_bash]
    texts += [str(call.input.get("file_path")) for call in calls if not call.denied]
    of_claude = [path for path in _paths(texts) if not any(map(Path(path).is_relative_to, seen))]
    if not of_claude:
        return None
    for start in _paths(script.text for script in read_hooks()):
        for path in of_claude:
            if path.startswith(start):  # the hook may compute the rest
                return f"a hook and Claude both use {path}, but each has its own /tmp; have both use $TMPDIR"
    return None


def _paths(texts: Iterable[str]) -> list[str]:
    return _IN_TMP.findall(without_comment_lines("\n".join(texts)))
