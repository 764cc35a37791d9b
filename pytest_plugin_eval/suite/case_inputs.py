"""The fields of a case that get into its hashes by themselves: those declared as `Hashed.WHEN_SET`.

Stored hashes are compared whole. So a field is left out while it has its default, and results that were
stored before the field existed still match.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_plugin_eval.model.case import FIELDS, Case
from pytest_plugin_eval.model.case_fields import CaseField, Hashed
from pytest_plugin_eval.plugin.survey import hash_file, hash_folder


def fingerprint_inputs(case: Case, *, loads_plugin: bool) -> dict[str, object]:
    """What the case adds to a run's fingerprint, by the label that users see when it has changed."""
    inputs = {}
    for field in FIELDS.values():
        if field.declaration.needs_plugin and not loads_plugin:
            continue
        if field.declaration.fingerprint is Hashed.WHEN_SET and _is_set(field, case):
            inputs[field.name.replace("_", " ")] = _hashable(field.value_in(case))
    return inputs


def content_inputs(case: Case) -> list[Any]:
    """What the case adds to the list from which its content hash is made."""
    inputs = []
    for name, field in sorted(FIELDS.items()):  # moving a declaration must not change the hash
        if name == "files" and case.source == "python" and name not in case.inherited:
            continue  # a test's own files are in its Python hash, as they are in stored results
        if field.declaration.content_hash is Hashed.WHEN_SET and _is_set(field, case):
            inputs.append((name, _hashable(field.value_in(case))))
    return inputs


@functools.cache
def _hash_shared_folder(folder: Path) -> str:
    """Thousands of cases may have one workspace, so a session hashes it once."""
    return hash_folder(folder)


def _is_set(field: CaseField, case: Case) -> bool:
    return bool(field.value_in(case) != field.default)


def _hashable(value: object) -> object:
    """The value for `hash_of`. A file or folder counts by what it holds, wherever the suite is."""
    if isinstance(value, Path) and value.is_dir():
        return _hash_shared_folder(value)
    if isinstance(value, Path):
        return hash_file(value)
    if isinstance(value, Mapping):
        return {key: _hashable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_hashable(item) for item in value]
    return value
