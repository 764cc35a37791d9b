"""Finding the `claude` binary."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from pytest_plugin_eval.errors import UserError

OLDEST_VERSION = (2, 1, 269)


@dataclass(frozen=True, kw_only=True)
class Claude:
    path: Path
    version: str


def find_claude(chosen: str | None) -> Claude:
    """The one that the user chose, else the one on PATH, else the one that the `claude` extra ships."""
    found = shutil.which(os.path.expanduser(chosen)) if chosen else shutil.which("claude") or _bundled()
    if found is None and chosen:
        raise UserError(f"--eval-claude: {chosen} is not an executable file")
    if found is None:
        raise UserError(
            "Claude Code was not found. Put `claude` on PATH, pass --eval-claude PATH, "
            "or install this package with its [claude] extra"
        )
    path = Path(found).absolute()
    try:
        output = subprocess.run(
            [path, "--version"], capture_output=True, stdin=subprocess.DEVNULL, timeout=20
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UserError(f"{path} does not start ({error}); pass another with --eval-claude") from None
    match = re.search(rb"(\d+)\.(\d+)\.(\d+)\S* \(Claude Code\)", output.stdout)
    if match is None:
        raise UserError(
            f"`{path} --version` did not print a Claude Code version; pass another with --eval-claude"
        )
    version = tuple(map(int, match.groups()))
    if version < OLDEST_VERSION:
        raise UserError(
            f"{path} is Claude Code {_dotted(version)}, but isolating runs needs {_dotted(OLDEST_VERSION)} "
            "or later; run `claude update`"
        )
    return Claude(path=path, version=_dotted(version))


def _bundled() -> str | None:
    spec = importlib.util.find_spec("claude_agent_sdk")  # importing it would take seconds
    return shutil.which(Path(spec.origin).parent / "_bundled" / "claude") if spec and spec.origin else None


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
