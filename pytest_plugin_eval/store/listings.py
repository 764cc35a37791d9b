"""`inputs/<hash>.json`: the files behind an input's hash, so that a later session can name what changed."""

from __future__ import annotations

import json
import re
from pathlib import Path

from pytest_plugin_eval.model.fingerprint import hash_of
from pytest_plugin_eval.plugin.survey import Listing
from pytest_plugin_eval.store.folder import write_whole

_FOLDER = "inputs"
_NAMES_SHOWN = 3
_LONGEST_WHOLE_PATH = 40


def write_listing(result_folder: Path, input_hash: str, listing: Listing) -> None:
    """Store the names of an input's files, each with a short hash."""
    path = result_folder / _FOLDER / f"{input_hash}.json"
    path.parent.mkdir(exist_ok=True)
    write_whole(path, json.dumps(shortened(listing)).encode())


def shortened(listing: Listing) -> Listing:
    """The listing as it is stored."""
    return {name: hash_of(description)[:12] for name, description in listing.items()}


def read_listing(result_folder: Path, input_hash: str) -> Listing | None:
    """The stored listing. None if there is none, as for an input that is not made of files."""
    if not re.fullmatch(r"[0-9a-f]+", input_hash):  # a result may have come from elsewhere
        return None
    try:
        listing = json.loads((result_folder / _FOLDER / f"{input_hash}.json").read_bytes())
    except (OSError, ValueError):
        return None
    return listing if isinstance(listing, dict) else None


def edited_files(old: Listing, new: Listing) -> list[str]:
    """The names of the files that were added, removed or changed."""
    return [name for name in sorted(old.keys() | new.keys()) if old.get(name) != new.get(name)]


def changed_files(old: Listing, new: Listing) -> str:
    """The files that differ, as in `rules.md, notes.md added`."""
    changes = []
    for name in edited_files(old, new):
        shown = name
        if name.startswith("/") and len(name) > _LONGEST_WHOLE_PATH:
            shown = "/".join(["…", *name.split("/")[-2:]])
        if name not in old:
            changes.append(f"{shown} added")
        elif name not in new:
            changes.append(f"{shown} removed")
        else:
            changes.append(shown)
    if len(changes) > _NAMES_SHOWN:
        changes[_NAMES_SHOWN:] = [f"and {len(changes) - _NAMES_SHOWN} more"]
    return ", ".join(changes)
