"""Reading Claude Code's own files, which it checks itself: what has the wrong shape counts as empty."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.reading.documents import read_json


def json_object(file: Path) -> dict[str, Any]:
    with contextlib.suppress(LoadError):
        return as_object(read_json(file).data)
    return {}


def as_object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def listed(value: object) -> list[Any]:
    """One value stands for a list of one."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]
