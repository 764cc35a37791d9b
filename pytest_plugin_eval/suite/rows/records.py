"""A file that holds one eval, with its `eval_id`. It may only repeat an entry of `evals.json`."""

from __future__ import annotations

import os
from pathlib import Path

from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.reading.documents import read_json
from pytest_plugin_eval.suite import layout
from pytest_plugin_eval.suite.rows.checks import checks_of
from pytest_plugin_eval.suite.rows.dialects import WrittenRow, written_rows
from pytest_plugin_eval.suite.rows.inputs import INPUT_KEYS
from pytest_plugin_eval.suite.rows.obstacles import obstacle_in_row


def is_case_of_its_own(record: WrittenRow, file: Path) -> bool:
    """Whether it can be played by itself, and has a check that its entry in `evals.json` lacks."""
    if obstacle_in_row(record):
        return False
    entries = [entry for entry in _listed_near(file) if entry.prompt == record.prompt]
    if not entries:  # the prompt was changed since, or its inputs are listed somewhere else
        return False
    new_checks = _checks(record)
    for entry in entries:
        if not _has_the_inputs_of(entry, record):
            return False
        new_checks -= _checks(entry)
    return bool(new_checks)


def _has_the_inputs_of(entry: WrittenRow, record: WrittenRow) -> bool:
    """A record may leave the files, or the setup, to the entry. Without them it is another task."""
    if entry.named_agent or obstacle_in_row(entry):
        return False
    return all(record.fields.get(key) == entry.fields.get(key) for key in INPUT_KEYS)


def _checks(row: WrittenRow) -> set[str]:
    return {grader.model_dump_json(exclude={"name"}) for grader in checks_of(row).graders}


def _listed_near(file: Path) -> list[WrittenRow]:
    """The entries of the nearest `evals.json`, beside the file or up to two folders above it."""
    for folder in file.parents[:3]:
        listing = folder / layout.EVALS_FILE
        if listing != file and os.path.isfile(listing):
            try:
                return written_rows(read_json(listing).data)
            except LoadError:  # reported as that file's own error
                return []
    return []
