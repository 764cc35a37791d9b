"""The user's own Claude Code configuration, which is only ever read."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any


def config_dir() -> Path:
    return Path(_written_config_dir()).absolute()


def _written_config_dir() -> str:
    return os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")


def user_settings() -> dict[str, Any]:
    # Each redaction asks for these, and making a `Path` takes longer than reading them.
    return read_object(f"{_written_config_dir()}/settings.json")


def state_file() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home()).absolute() / ".claude.json"


def user_state() -> dict[str, Any]:
    return read_object(state_file())


def read_object(path: Path | str) -> dict[str, Any]:
    """Read a JSON object. A missing or broken file counts as empty, as it does for Claude Code."""
    try:
        with open(path, "rb", buffering=0) as file:
            content = json.loads(file.readall())
    except (OSError, ValueError):
        return {}
    if isinstance(content, dict):
        return content
    return {}
