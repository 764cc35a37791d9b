"""The user's own Claude Code configuration, which is only ever read."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any


def config_dir() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")).absolute()


def user_settings() -> dict[str, Any]:
    return read_object(config_dir() / "settings.json")


def state_file() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home()).absolute() / ".claude.json"


def user_state() -> dict[str, Any]:
    return read_object(state_file())


def read_object(path: Path) -> dict[str, Any]:
    """Read a JSON object. A missing or broken file counts as empty, as it does for Claude Code."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    if isinstance(content, dict):
        return content
    return {}
