"""`verdicts.json`: what grading a run has established so far. It lies in the run's folder."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from pytest_plugin_eval.host.user_config import read_object
from pytest_plugin_eval.store.folder import GRADING_NOTES_FILE, write_whole


@dataclass(frozen=True, kw_only=True)
class GradingNotes:
    """The judge's answers, so that none is paid for twice, and which graders passed last time."""

    answers: dict[str, str] = field(default_factory=dict)  # by a hash of model, request and vote
    voters: dict[str, str] = field(default_factory=dict)  # by that hash, where another model answered
    case: str = ""  # the case that graded the run
    passed: dict[str, bool] = field(default_factory=dict)  # by grader of that case
    scores: dict[str, float] = field(default_factory=dict)  # of those that gave partial credit


def read_notes(run_folder: Path) -> GradingNotes:
    """The notes are empty if the run was never graded."""
    return GradingNotes(**read_object(run_folder / GRADING_NOTES_FILE))


def write_notes(run_folder: Path, notes: GradingNotes) -> None:
    write_whole(run_folder / GRADING_NOTES_FILE, json.dumps(asdict(notes), indent=1).encode())
