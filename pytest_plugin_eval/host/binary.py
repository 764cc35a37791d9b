"""Finding the `claude` binary."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from pytest_plugin_eval.errors import UserError

# The `oldest` group in pyproject.toml installs this one. Earlier ones do not say that a hook refused a call.
OLDEST_VERSION = (2, 1, 337)
_VERSION_MANAGERS = ("asdf", "mise", "nodenv", "volta")


@dataclass(frozen=True, kw_only=True)
class Claude:
    """A Claude Code binary that starts, and is new enough."""

    path: Path
    version: str


def find_claude(chosen: str | None) -> Claude:
    """Find the binary that the user chose, or else one on PATH, the `claude` extra's or the installer's."""
    if chosen:
        found = shutil.which(os.path.expanduser(chosen))
    else:
        found = shutil.which("claude") or _bundled() or _installed()
    if found is None and chosen:
        raise UserError(f"--eval-claude: {chosen} is not an executable file")
    if found is None:
        raise UserError(
            "Claude Code was not found. Put `claude` on PATH, pass --eval-claude PATH, "
            "or install this package with its [claude] extra"
        )
    path = Path(found).absolute()
    version = _version_in_another_home(path)
    if version is None:
        real = _behind_shim(path)
        if real is not None:
            path = real
            version = _version_in_another_home(real)
    if version is None:
        raise UserError(
            f"`{path} --version` did not print a Claude Code version; pass another with --eval-claude. "
            "A wrapper that needs your home folder cannot serve, since each run has its own"
        )
    if version < OLDEST_VERSION:
        raise UserError(
            f"{path} is Claude Code {_dotted(version)}, but this package needs {_dotted(OLDEST_VERSION)} "
            "or later; run `claude update`"
        )
    return Claude(path=path, version=_dotted(version))


def _version_in_another_home(path: Path) -> tuple[int, ...] | None:
    """Ask for the version as a run would start the program. None if it prints none."""
    with tempfile.TemporaryDirectory(prefix="plugin-eval-") as home:
        env = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
        env["HOME"] = home
        try:
            output = subprocess.run(
                [path, "--version"], capture_output=True, stdin=subprocess.DEVNULL, env=env, timeout=20
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise UserError(f"{path} does not start ({error}); pass another with --eval-claude") from None
    match = re.search(rb"(\d+)\.(\d+)\.(\d+)\S* \(Claude Code\)", output.stdout)
    if match is None:
        return None
    return tuple(map(int, match.groups()))


def _behind_shim(path: Path) -> Path | None:
    """Ask a version manager for the real program. Its shim needs the user's home, which a run lacks."""
    for manager in _VERSION_MANAGERS:
        if not any(part.lstrip(".") == manager for part in path.parts):
            continue
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            answer = subprocess.check_output(
                [manager, "which", "claude"], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=20
            )
            return Path(os.fsdecode(answer).strip())
    return None


def _installed() -> str | None:
    """Where Claude Code's installer puts it, which an editor's or a scheduler's PATH often lacks."""
    return shutil.which(os.path.expanduser("~/.local/bin/claude"))


def _bundled() -> str | None:
    """The binary that the `claude` extra installs."""
    spec = importlib.util.find_spec("claude_agent_sdk")  # importing it would take seconds
    if spec is None or not spec.origin:
        return None
    return shutil.which(Path(spec.origin).parent / "_bundled" / "claude")


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
