"""`replay.json`, beside a run: what it takes to replay the run, and what that replay must show."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from pytest_plugin_eval.store.folder import REPLAY_NOTES_FILE, write_whole

# Raise it with any change to what is masked or hashed.
_VERSION = 8
NOT_MADE_FOR_REPLAYS = "it was not made under --eval-reuse unchanged"


@dataclass(frozen=True, kw_only=True)
class Tape:
    """All that models said in one run."""

    # In the order in which to give them. Each has `agent`, `blocks`, `model`, `stop_reason`, `usage`, and
    # `pause_seconds` since the one before. agent/replay/schedule.py adds more around the end of a task.
    replies: list[dict[str, Any]]
    mock_answers: dict[str, str]  # of agent mocks, by a hash of the question
    user_answers: list[str]  # of the played user
    names: dict[str, str]  # the run's own folders and ids, by their roles
    seconds: float  # how long the run took
    was_stopped: bool  # by us, once it had chosen its route or a mock had aborted it


@dataclass(frozen=True, kw_only=True)
class Sight:
    """Hashes of what one replay showed."""

    requests: dict[str, list[str]]  # by agent
    lines: list[str]  # of each line in those requests, so that a new one can be quoted
    results: str  # the tool results and notices in the trace, which may never reach the model
    start: str  # the events with which a session starts, which only graders see
    racing_code: str  # what hooks may run, if the requests depend on when those end; else empty
    ending: str
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Recheck:
    """What shows whether a baseline's commands and hooks still do what they did."""

    tape: Tape
    outcome: str  # a hash of what they printed and left behind


@dataclass(frozen=True, kw_only=True)
class ReplayNotes:
    """A run has a `tape` and a `sight`, or else an `obstacle` that says why it cannot be replayed."""

    tape: Tape | None = None
    sight: Sight | None = None
    obstacle: str = ""
    used: list[str] = field(default_factory=list)  # by this run or any earlier one of its case
    recheck: Recheck | None = None


def write_replay_notes(run_folder: Path, notes: ReplayNotes) -> None:
    write_whole(run_folder / REPLAY_NOTES_FILE, json.dumps({"version": _VERSION, **asdict(notes)}).encode())


def read_replay_notes(run_folder: Path) -> ReplayNotes | None:
    """None if the run has none that this release can read."""
    try:
        return parse_replay_notes((run_folder / REPLAY_NOTES_FILE).read_bytes())
    except OSError:
        return None


def parse_replay_notes(content: bytes) -> ReplayNotes | None:
    try:
        fields = json.loads(content)
        if fields["version"] != _VERSION:
            return None
        notes = ReplayNotes(used=fields["used"])
        if fields.get("recheck"):
            recheck = Recheck(tape=Tape(**fields["recheck"]["tape"]), outcome=fields["recheck"]["outcome"])
            notes = replace(notes, recheck=recheck)
        if fields["obstacle"]:
            return replace(notes, obstacle=fields["obstacle"])
        return replace(notes, tape=Tape(**fields["tape"]), sight=Sight(**fields["sight"]))
    except (ValueError, LookupError, TypeError):
        return None
