"""A run's conversation and files, cut to a budget of characters for the HTML report."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from pytest_plugin_eval.model.trace import Message, ToolCall
from pytest_plugin_eval.report import wording
from pytest_plugin_eval.report.text import excerpt, one_line

if TYPE_CHECKING:
    from pytest_plugin_eval.model.run import Run

_SHORTEST_EXCERPT = 120
_CHARACTERS_A_STEP = 400  # decides how many steps and files a budget can hold
_LARGEST_PREVIEW_BYTES = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Step:
    """One message or tool call as the page shows it, or a gap where some were left out."""

    kind: Literal["claude", "context", "call", "gap"]
    title: str
    gist: str = ""
    text: str = ""
    result: str = ""
    outcome: str = ""
    by_subagent: bool = False


@dataclass(frozen=True, kw_only=True)
class FileChange:
    """A file that the run created, changed or deleted."""

    path: str
    change: str
    detail: str = ""
    preview: str = ""


@dataclass(frozen=True, kw_only=True)
class Transcript:
    """What the page shows of one run's evidence."""

    steps: list[Step]
    files: list[FileChange]
    files_left_out: int


def transcript(run: Run, characters: int) -> Transcript:
    """Cut the run to about this many characters: three quarters for its steps, the rest for its files."""
    changes = []
    by_change = {"created": run.created_files, "changed": run.changed_files, "deleted": run.deleted_files}
    for change, paths in by_change.items():
        for path in paths:
            changes.append((path, change))
    changes.sort(key=lambda each: each[0].startswith(".git/"))  # one commit makes dozens
    shown = changes[: max(5, characters // (4 * _CHARACTERS_A_STEP))]
    preview = max(_SHORTEST_EXCERPT, characters // 4 // max(1, len(shown)))
    return Transcript(
        steps=_steps(run, characters * 3 // 4),
        files=[_file(run, path, change, preview) for path, change in shown],
        files_left_out=len(changes) - len(shown),
    )


def _steps(run: Run, characters: int) -> list[Step]:
    steps = run.conversation
    half = max(3, characters // (2 * _CHARACTERS_A_STEP))
    left_out = max(0, len(steps) - 2 * half)
    kept = list(steps)
    if left_out:
        del kept[half:-half]
    # Most graders read the last message, so it has a share of its own.
    reply_limit = characters // 3
    limit = max(_SHORTEST_EXCERPT, (characters - reply_limit) // max(1, len(kept)))
    shown = []
    for step in kept:
        if isinstance(step, ToolCall):
            shown.append(_call(step, limit))
        elif step.text is run.last_message:
            shown.append(_message(step, max(limit, reply_limit)))
        else:
            shown.append(_message(step, limit))
    if left_out:
        shown.insert(half, Step(kind="gap", title=f"{left_out:,} more steps are in the trace"))
    return shown


def _message(message: Message, limit: int) -> Step:
    text = excerpt(message.text, limit).strip("\n")
    if message.role == "assistant":
        return Step(kind="claude", title="Claude", text=text, by_subagent=message.by_subagent)
    return Step(
        kind="context", title="Context", gist=one_line(text, 80), text=text, by_subagent=message.by_subagent
    )


def _call(call: ToolCall, limit: int) -> Step:
    values = {}
    for name, value in call.input.items():
        if isinstance(value, str):
            values[name] = value
        else:
            values[name] = json.dumps(value, ensure_ascii=False)
    return Step(
        kind="call",
        title=one_line(call.name, 100),
        gist=one_line(next(iter(values.values()), ""), 80),
        text=excerpt("\n".join(f"{name}: {value}" for name, value in values.items()), limit // 2),
        result=excerpt(call.result or "", limit // 2),
        outcome=wording.call_outcome(call),
        by_subagent=call.by_subagent,
    )


def _file(run: Run, path: str, change: str, limit: int) -> FileChange:
    name = one_line(path, 200)
    state = run.files.after.get(path)
    if state is None:
        return FileChange(path=name, change=change)
    if state.kind == "link":
        return FileChange(path=name, change=change, detail=f"link to {one_line(state.content)}")
    size = f"{state.size:,} bytes"
    if state.size > _LARGEST_PREVIEW_BYTES:
        return FileChange(path=name, change=change, detail=size)
    try:
        content = run.files.contents(state.content)
    except (OSError, KeyError, ValueError):
        return FileChange(path=name, change=change, detail=f"{size}, no longer stored")
    if b"\0" in content:
        return FileChange(path=name, change=change, detail=f"{size}, binary")
    preview = excerpt(content.decode("utf-8-sig", errors="replace"), limit)
    return FileChange(path=name, change=change, detail=size, preview=preview)
