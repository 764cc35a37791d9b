"""A run's conversation and files, cut to a budget of characters for the HTML report."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from pytest_plugin_eval.model.dialogue import has_replies, is_users_turn, questions_and_answers
from pytest_plugin_eval.model.trace import Message, ToolCall, last_said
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

    kind: Literal["claude", "user", "context", "call", "gap"]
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
    """The run's steps. Those in the middle of a long run are left out, but never a part of the dialogue."""
    steps = run.conversation
    half = max(3, characters // (2 * _CHARACTERS_A_STEP))
    spoken = _places_of_dialogue(steps)
    kept = {*range(half), *range(len(steps) - half, len(steps)), *spoken} & set(range(len(steps)))
    # Most graders read these, so they have a share of their own.
    spoken_share = characters // 3
    limit = max(_SHORTEST_EXCERPT, (characters - spoken_share) // max(1, len(kept)))
    spoken_limit = max(limit, spoken_share // max(1, len(spoken)))

    shown = []
    exchange = 1
    if has_replies(steps):
        shown.append(_from_user(run.prompt, exchange, spoken_limit))
    previous = -1
    for place in sorted(kept):
        if place > previous + 1:
            shown.append(Step(kind="gap", title=f"{place - previous - 1:,} more steps are in the trace"))
        previous = place
        step = steps[place]
        if isinstance(step, ToolCall) and step.answers:
            shown += _questions(step, spoken_limit)
        elif isinstance(step, ToolCall):
            shown.append(_call(step, limit))
        elif step.is_reply:
            exchange += 1
            shown.append(_from_user(step.text, exchange, spoken_limit))
        elif place in spoken:
            shown.append(_message(step, spoken_limit))
        else:
            shown.append(_message(step, limit))
    return shown


def _places_of_dialogue(steps: list[Message | ToolCall]) -> set[int]:
    """Where the user speaks, and where Claude last does before that or before the end."""
    places = set()
    awaits_claude = True
    for place, step in reversed(list(enumerate(steps))):
        if is_users_turn(step):
            places.add(place)
            awaits_claude = True
        elif awaits_claude and not step.by_subagent and last_said([step]):
            places.add(place)
            awaits_claude = False
    return places


def _from_user(text: str, exchange: int, limit: int) -> Step:
    return Step(kind="user", title=f"User, exchange {exchange}", text=excerpt(text, limit).strip("\n"))


def _questions(call: ToolCall, limit: int) -> Iterator[Step]:
    for speech in questions_and_answers(call):
        if speech.speaker == "User":
            yield Step(kind="user", title="User answers", text=excerpt(speech.text, limit))
        else:
            yield Step(kind="claude", title="Claude asks", text=excerpt(speech.text, limit))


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
