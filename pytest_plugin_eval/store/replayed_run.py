"""Stores an earlier run anew, with the workspace and the other effects that its replay had."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path

from pytest_plugin_eval.model.event_fields import kind_of
from pytest_plugin_eval.model.files import digest
from pytest_plugin_eval.model.fingerprint import DAY
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.model.trace import Event, parse_event
from pytest_plugin_eval.store import evidence
from pytest_plugin_eval.store.evidence import Record
from pytest_plugin_eval.store.folder import GRADING_NOTES_FILE, Store, write_whole
from pytest_plugin_eval.store.replay_notes import ReplayNotes, write_replay_notes

# These stay as they were when the run was paid for. All else in a record is the replay's.
_OF_THE_PAID_RUN = ("id", "answered_by", "cost_usd", "tokens", "duration_seconds", "started_at", "model")
_START_EVENTS = ("init", "hook_started", "hook_progress", "hook_response")


@dataclass(frozen=True, kw_only=True)
class Effects:
    """What a replay left, though the model saw nothing new. Its files' contents are stored already."""

    record: Record
    notes: ReplayNotes
    start_lines: list[str] | None  # its `is_start_event` lines, if they differ from the stored run's


def is_start_event(event: Event) -> bool:
    """Whether the event tells what a session loaded, or what a hook printed at its start."""
    return kind_of(event) in _START_EVENTS


def read_intact(run_folder: Path) -> tuple[Record, bytes]:
    """A run's record and trace. Raises `OSError`, `ValueError` or `LookupError` if they are damaged."""
    record = evidence.read_record(run_folder)
    trace = (run_folder / evidence.TRACE_FILE).read_bytes()
    if digest(trace) != record["trace_hash"]:
        raise ValueError("the trace is not as it was stored")
    return record, trace


def store_replayed(store: Store, slot: Slot, case_name: str, source: Path, effects: Effects) -> Path:
    """Store the run of the folder `source` for the slot. Returns its new folder."""
    paid, trace = read_intact(source)
    if effects.start_lines is not None:
        trace = _with_start_lines(trace, effects.start_lines)
    record = {**effects.record, **{name: paid[name] for name in _OF_THE_PAID_RUN}}
    record["frame"] = paid.get("frame", {})
    record["trace_hash"] = digest(trace)
    record["fingerprint"] = {**record["fingerprint"], DAY: paid["fingerprint"][DAY]}
    if record["mocks"] and paid["mocks"]:
        record["mocks"]["calls"]["costUsd"] = paid["mocks"]["calls"].get("costUsd", 0)
    folder = store.new_run_folder(slot, case_name)
    write_whole(folder / evidence.TRACE_FILE, trace)
    if (source / GRADING_NOTES_FILE).exists():
        shutil.copyfile(source / GRADING_NOTES_FILE, folder / GRADING_NOTES_FILE)
    write_replay_notes(folder, effects.notes)
    store.add_record(slot, folder, record)
    return folder


def _with_start_lines(trace: bytes, start_lines: list[str]) -> bytes:
    """Put the replay's lines in place of the trace's own: each `init`, with the hooks that came before it."""
    left = iter(start_lines)
    lines = []
    for line in trace.decode(errors="replace").rstrip("\n").split("\n"):
        event = parse_event(line) or {}
        if not is_start_event(event):
            lines.append(line)
        elif kind_of(event) == "init":
            for new in left:
                lines.append(new)
                if kind_of(parse_event(new) or {}) == "init":
                    break
    return "\n".join([*lines, *left, ""]).encode(errors="replace")
