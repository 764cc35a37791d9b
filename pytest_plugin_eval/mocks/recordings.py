"""Agent mocks' answers on disk, under the names and in the form that `claude plugin eval` uses."""

from __future__ import annotations

import functools
import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pytest_plugin_eval.errors import LoadError, Problem
from pytest_plugin_eval.mocks.files import Mock, listing
from pytest_plugin_eval.mocks.values import canonical, well_formed
from pytest_plugin_eval.reading.documents import read_json

_VERDICTS = ("ok", "tool_error", "abort")
_LIMIT_BYTES = 16 * 1024 * 1024


@dataclass(frozen=True)
class Answer:
    """What a mock does with one call."""

    verdict: Literal["ok", "tool_error", "abort"]
    output: str  # of an abort, the reason


@dataclass(frozen=True, kw_only=True)
class AnsweredCall:
    """An earlier call to one of a server's agent mocks."""

    tool: str
    input: Mapping[str, Any]
    answer: Answer


class Recording(NamedTuple):
    """A model's answer as a file, which the user can adopt so that it is replayed."""

    path: str  # below `mock-recordings/`
    text: str
    replay_folder: str  # where a copy of it is replayed from


def replay_folder(server_folder: Path) -> Path:
    return server_folder.parent / ".replay" / server_folder.name


def replay_path(
    mock: Mock, tool: str, arguments: Mapping[str, Any], instructions: str, history: Sequence[AnsweredCall]
) -> Path:
    """Where this call's recording would be.

    The name hashes all that the answer depends on, so a stale recording is simply not found.
    """
    folder = mock.path.parent
    earlier = []
    for each in history:
        earlier.append(canonical([each.tool, canonical(each.input), each.answer.verdict, each.answer.output]))
    # A checkout with Windows line ends finds the same recordings.
    source = _hash(mock.source.replace("\r\n", "\n"))
    body = _hash(instructions.replace("\r\n", "\n"))
    parts = [folder.name, tool, canonical(arguments), source[:16], body, _hash("\n".join(earlier))]
    return replay_folder(folder) / f"{tool}-{_hash(' '.join(parts))}.json"


def replayed(path: Path) -> Answer | None:
    """Read a recorded answer. None if there is no usable one."""
    try:
        return _read(path)
    except LoadError:  # absent, or warned about when the case was loaded
        return None


def record(path: Path, arguments: Mapping[str, Any], answer: Answer, model: str | None) -> Recording:
    """Make the recording of an answer. Nothing is written."""
    content = {
        "input": arguments,
        "output": answer.output,
        "verdict": answer.verdict,
        "recordedAt": datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        "model": model,
    }
    text = well_formed(json.dumps(content, indent=2, ensure_ascii=False)) + "\n"
    return Recording(f"{path.parent.name}/{path.name}", text, str(path.parent))


def adoption_text(recordings: Iterable[Recording]) -> str:
    """The content of `ADOPT.txt`."""
    lines = [
        "Each line names an agent mock's answer and a folder. Read the file, then copy it into that folder:",
        "from then on the same call gets that answer, with no model call. Commit the folder with the mocks.",
        "",
    ]
    for path, text, folder in sorted(map(tuple, recordings)):
        lines.append(f"{path}  sha256={_hash(text)}  -> {folder}/")
    return "\n".join(lines) + "\n"


def unusable_recordings(folder: Path) -> tuple[Problem, ...]:
    """Warn of each recording that cannot be read, since a model would be paid to answer in its place."""
    if not os.path.isdir(folder):
        return ()
    try:
        return _unusable(folder, listing(folder))
    except LoadError as error:
        return error.problems


@functools.lru_cache(maxsize=1024)
def _unusable(folder: Path, entries: tuple[tuple[str, object], ...]) -> tuple[Problem, ...]:
    problems: list[Problem] = []
    for name, _ in entries:
        try:
            if name.endswith(".json"):
                _read(folder / name)
        except LoadError as error:
            problems += error.problems
    return tuple(
        replace(each, message=f"not replayed: {each.message}", severity="warning") for each in problems
    )


def _read(path: Path) -> Answer:
    document = read_json(path, limit_bytes=_LIMIT_BYTES)
    data = document.data if isinstance(document.data, dict) else {}
    if data.get("verdict") not in _VERDICTS or not isinstance(data.get("output"), str):
        message = 'a recording has text in "output", and a "verdict" of ok or tool_error; mend or delete it'
        raise LoadError(document.problem(message))
    return Answer(data["verdict"], data["output"])


def _hash(text: str) -> str:
    return hashlib.sha256(well_formed(text).encode()).hexdigest()
