"""`stored-runs.jsonl`: a line for each session that wrote to a result's folder, and for each reusable run."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.fingerprint import OF_THE_MACHINE
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.plugin.survey import RESULTS_MARKER
from pytest_plugin_eval.store.evidence import FORMAT_VERSION


@dataclass(frozen=True, kw_only=True)
class IndexEntry:
    """A run that may stand in for another."""

    format: int = FORMAT_VERSION
    id: str  # stays the same when the run is reused
    path: str
    case: str
    arm: Arm
    number: int
    started_at: str
    fingerprint: dict[str, str]
    # 0.1.0 stored none of these.
    ending: str = ""
    answered_by: str = ""
    frame: dict[str, str] = field(default_factory=dict)
    redacted: bool = False  # it gave a secret away

    @functools.cached_property
    def origin(self) -> frozenset[tuple[str, str]]:
        """Where the run was made: its endpoint, version of Claude Code, environment and the like."""
        return frozenset([(name, self.fingerprint.get(name, "")) for name in OF_THE_MACHINE])

    @property
    def slot(self) -> Slot:
        return Slot(self.case, self.arm, self.number)

    def line(self) -> str:
        return json.dumps({each.name: getattr(self, each.name) for each in dataclasses.fields(self)}) + "\n"


@dataclass(kw_only=True)
class Index:
    """What one result's folder holds."""

    folder: Path
    last_session: str = ""
    entries: list[IndexEntry] = field(default_factory=list)
    # For each slot that was planned: the oldest run that its session would take, or None once it was filled.
    not_before: dict[Slot, str | None] = field(default_factory=dict)


def session_line(started_at: str, not_before: Mapping[Slot, str]) -> str:
    """The line that a session writes when it starts."""
    slots = [[*slot, oldest] for slot, oldest in not_before.items()]
    return json.dumps({"format": FORMAT_VERSION, "session": started_at, "slots": slots}) + "\n"


def read_index(folder: Path) -> Index:
    """A missing index is empty, and a line that cannot be read is left out."""
    index = Index(folder=folder)
    try:
        lines = (folder / RESULTS_MARKER).read_bytes().splitlines()
    except OSError:
        return index
    is_a_regrade = False  # it plans no run, so its copies of older ones fill no slot
    for line in lines:
        with contextlib.suppress(ValueError, TypeError, KeyError):  # cut short by a kill
            fields = _parse(line)
            if fields["format"] > FORMAT_VERSION:
                continue
            if "session" in fields:
                index.last_session = fields["session"]
                is_a_regrade = not fields["slots"]
                for case, arm, number, oldest in fields["slots"]:
                    index.not_before[Slot(case, Arm(arm), number)] = oldest
            elif ".." not in fields["path"] and not fields["path"].startswith("/"):
                fields["arm"] = Arm(fields["arm"])
                entry = IndexEntry(**fields)
                index.entries.append(entry)
                if not is_a_regrade:
                    index.not_before[entry.slot] = None
    return index


def _parse(line: bytes) -> Any:
    """pydantic's parser is quicker than `json`, and keeps one copy of each hash that lines share."""
    try:
        return from_json(line)
    except ValueError:  # it refuses the lone surrogates of a file's name that is not UTF-8
        return json.loads(line)
