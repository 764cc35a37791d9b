"""A run's conversation and files, cut to a budget of characters for the HTML report."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from pytest_plugin_eval.model.dialogue import has_replies, is_users_turn, questions_and_answers
from pytest_plugin_eval.model.trace import Message, ToolCall, last_said
from pytest_plugin_eval.report import wording
from pytest_plugin_eval.report.file_changes import FileChange, diff, file_changes
from pytest_plugin_eval.report.room import Room, limits
from pytest_plugin_eval.report.text import excerpt, one_line

if TYPE_CHECKING:
    from pytest_plugin_eval.model.run import Run

_CHARACTERS_A_STEP = 400  # decides how many steps and files a budget can hold
_MARKUP_A_STEP = 200
_GIST_LENGTH = 80
# The inputs that say most about a call, the best first.
_TELLING_INPUTS = ("command", "skill", "pattern", "file_path", "notebook_path", "url", "query", "description")


@dataclass(frozen=True, kw_only=True)
class Step:
    """One message or tool call as the page shows it, or a gap where some were left out."""

    kind: Literal["claude", "user", "context", "call", "gap"]
    title: str
    gist: str = ""
    text: str = ""
    result: str = ""
    outcome: str = ""
    diff: str = ""  # what an Edit call replaces
    by_subagent: bool = False
    is_dialogue: bool = False  # most graders read these


@dataclass(frozen=True, kw_only=True)
class Transcript:
    """What the page shows of one run's evidence."""

    steps: list[Step]
    files: list[FileChange]
    files_left_out: int
    graded_limit: int  # the length to which graded texts were cut
    characters: int  # about how much room it takes


def transcript(
    run: Run,
    characters: int,
    *,
    graded_paths: Sequence[str] = (),
    judged: Sequence[str] = (),
    room: Room | None = None,
) -> Transcript:
    """Cut the run to about this many characters, keeping first what was graded.

    That is the dialogue, the files at `graded_paths`, and the `judged` texts, which the caller shows.
    """
    steps = _steps(run, max(2, characters // (2 * _CHARACTERS_A_STEP)))
    most_files = max(5, characters // (4 * _CHARACTERS_A_STEP))
    files, files_left_out = file_changes(run, graded_paths, most_files, room or Room([]))
    texts: dict[bool, list[str]] = {True: list(judged), False: []}  # by whether they were graded
    for step in steps:
        texts[step.is_dialogue] += [step.text, step.result, step.diff]
    for file in files:
        texts[file.graded] += [file.preview, file.diff]
    graded_limit, other_limit = limits(texts[True], texts[False], characters)
    limit = {True: graded_limit, False: other_limit}
    used = _MARKUP_A_STEP * (len(steps) + len(files))
    for is_graded, of_kind in texts.items():
        used += sum(min(len(text), limit[is_graded]) for text in of_kind)
    return Transcript(
        steps=[_cut_step(step, limit[step.is_dialogue]) for step in steps],
        files=[_cut_file(file, limit[file.graded]) for file in files],
        files_left_out=files_left_out,
        graded_limit=graded_limit,
        characters=used,
    )


def _cut_step(step: Step, limit: int) -> Step:
    return replace(
        step,
        text=excerpt(step.text, limit).strip("\n"),
        result=excerpt(step.result, limit),
        diff=excerpt(step.diff, limit),
    )


def _cut_file(file: FileChange, limit: int) -> FileChange:
    return replace(file, preview=excerpt(file.preview, limit), diff=excerpt(file.diff, limit))


def _steps(run: Run, at_each_end: int) -> list[Step]:
    """The run's steps. Those in the middle of a long run are left out, but never a part of the dialogue."""
    steps = run.conversation
    spoken = _places_of_dialogue(steps)
    shown = []
    exchange = 1
    if has_replies(steps):
        shown.append(_from_user(run.prompt, exchange))
    previous = -1
    for place, step in enumerate(steps):
        if at_each_end <= place < len(steps) - at_each_end and place not in spoken:
            continue
        if place > previous + 1:
            shown.append(Step(kind="gap", title=f"{place - previous - 1:,} more steps are in the trace"))
        previous = place
        if isinstance(step, ToolCall) and step.answers:
            shown += _questions(step)
        elif isinstance(step, ToolCall):
            shown.append(_call(step))
        elif step.is_reply:
            exchange += 1
            shown.append(_from_user(step.text, exchange))
        else:
            shown.append(_message(step, is_dialogue=place in spoken))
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


def _from_user(text: str, exchange: int) -> Step:
    return Step(kind="user", title=f"User, exchange {exchange}", text=text, is_dialogue=True)


def _questions(call: ToolCall) -> Iterator[Step]:
    for speech in questions_and_answers(call):
        if speech.speaker == "User":
            yield Step(kind="user", title="User answers", text=speech.text, is_dialogue=True)
        else:
            yield Step(kind="claude", title="Claude asks", text=speech.text, is_dialogue=True)


def _message(message: Message, *, is_dialogue: bool) -> Step:
    text, by_subagent = message.text, message.by_subagent
    if message.role == "assistant":
        return Step(
            kind="claude", title="Claude", text=text, by_subagent=by_subagent, is_dialogue=is_dialogue
        )
    gist = one_line(text, _GIST_LENGTH)
    return Step(kind="context", title="Context", gist=gist, text=text, by_subagent=by_subagent)


def _call(call: ToolCall) -> Step:
    values = {}
    for name, value in call.input.items():
        if isinstance(value, str):
            values[name] = value
        else:
            values[name] = json.dumps(value, ensure_ascii=False)
    replaced = ""
    if call.name == "Edit" and {"old_string", "new_string"} <= values.keys():
        replaced = diff(values["old_string"], values["new_string"])
    if replaced:
        del values["old_string"], values["new_string"]
        replaced = replaced.partition("\n")[2]  # the line numbers there are not the file's
    return Step(
        kind="call",
        title=one_line(call.name, 100),
        gist=_gist(call),
        text="\n".join(f"{name}: {value}" for name, value in values.items()),
        diff=replaced,
        result=call.result or "",
        outcome=wording.call_outcome(call),
        by_subagent=call.by_subagent,
    )


def _gist(call: ToolCall) -> str:
    """The input that heads a call. A long path keeps its end, where the file's name is."""
    for name in (*_TELLING_INPUTS, *call.input):
        value = call.input.get(name)
        if not isinstance(value, str) or not value.strip():
            continue
        if name.endswith("path") and len(value) > _GIST_LENGTH:
            value = "…" + value[1 - _GIST_LENGTH :]
        return one_line(value, _GIST_LENGTH)
    if not call.input:
        return ""
    return one_line(wording.call_input(call), _GIST_LENGTH)
