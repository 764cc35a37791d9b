"""The entries of a `marketplace.json`, which can name a plugin and choose its components."""

from __future__ import annotations

import contextlib
import functools
import json
import os
from pathlib import Path

from pytest_plugin_eval.errors import LoadError, Problem
from pytest_plugin_eval.model.suite import Entry
from pytest_plugin_eval.reading.documents import read_text
from pytest_plugin_eval.reading.loose_json import as_object, listed

MARKETPLACE_FILE = ".claude-plugin/marketplace.json"
MARKETPLACE_LIMIT_BYTES = 32 * 1024 * 1024
# What an entry can add to a plugin that has a manifest of its own.
ADDED_COMPONENTS = ("skills", "commands", "agents", "hooks", "outputStyles", "themes")


def entries_of(root: Path) -> tuple[Entry, ...]:
    """The entries of the marketplace in this folder, if it is one. Raises `LoadError` if it is broken."""
    try:
        status = (root / MARKETPLACE_FILE).stat()
    except OSError:
        return ()
    return _read_entries(root, status.st_mtime_ns, status.st_size)


def entries_around(folder: Path) -> list[Entry]:
    """The entries of each marketplace at or above this folder, the nearest first."""
    entries: list[Entry] = []
    for root in (folder, *folder.parents):
        with contextlib.suppress(LoadError):
            entries += entries_of(root)
    return entries


def problems_around(folder: Path) -> tuple[Problem, ...]:
    """Why a marketplace at or above this folder cannot be read."""
    try:
        for root in (folder, *folder.parents):
            entries_of(root)
    except LoadError as error:
        return error.problems
    return ()


@functools.cache
def _read_entries(root: Path, *version: int) -> tuple[Entry, ...]:
    file = root / MARKETPLACE_FILE
    try:
        listing = as_object(json.loads(read_text(file, limit_bytes=MARKETPLACE_LIMIT_BYTES)))
    except json.JSONDecodeError as error:
        message = f"is not valid JSON, so the plugins that it defines are unknown: {error.msg}"
        raise LoadError(Problem(path=file, line=error.lineno, message=message)) from None
    except RecursionError:
        raise LoadError(Problem(path=file, message="is nested too deeply to be read")) from None
    plugin_root = as_object(listing.get("metadata")).get("pluginRoot")
    entries = []
    for fields in map(as_object, listed(listing.get("plugins"))):
        if isinstance(fields.get("name"), str):
            entry = Entry(
                name=fields["name"],
                marketplace=str(listing.get("name")),
                root=root,
                folder=_local_folder(root, fields.get("source"), plugin_root),
                definition=json.dumps(fields, sort_keys=True),
            )
            entries.append(entry)
    return tuple(entries)


def _local_folder(root: Path, source: object, plugin_root: object) -> Path | None:
    """The folder of an entry's plugin. None if it must be downloaded, or Claude Code refuses its path."""
    if not isinstance(source, str) or "\0" in source:
        return None
    if not source.startswith(".") and isinstance(plugin_root, str):
        source = f"{plugin_root}/{source}"
    folder = Path(os.path.normpath(root / source))
    return folder if folder.is_relative_to(root) else None
