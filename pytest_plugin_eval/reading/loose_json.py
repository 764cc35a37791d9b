"""Reading Claude Code's own files, which it checks itself: what has the wrong shape counts as empty."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Any

from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.reading.documents import read_json


def json_object(file: Path) -> dict[str, Any]:
    """The object in a JSON file, or an empty one if the file holds anything else or cannot be read."""
    if os.path.isfile(file):
        with contextlib.suppress(LoadError):
            return as_object(read_json(file).data)
    return {}


def as_object(value: object) -> dict[str, Any]:
    """The value if it is an object, or else an empty one."""
    if isinstance(value, dict):
        return value
    return {}


def listed(value: object) -> list[Any]:
    """The value as a list: None is an empty one, and any other single value is a list of one."""
    if value is None:
        return []
    if isinstance(value, list):
        return value
    return [value]
