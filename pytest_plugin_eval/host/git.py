"""Asks git about a folder, and finds the repository around it."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

_SET_FOR_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX")


def outside_any_hook() -> dict[str, str]:
    """The environment without what git sets for a hook, which would overrule the folder that we name."""
    return {name: value for name, value in os.environ.items() if name not in _SET_FOR_A_HOOK}


def git_output(folder: Path, *arguments: str, env: dict[str, str] | None = None) -> str | None:
    """Run git in a folder and return what it printed. None when git is missing or fails."""
    try:
        done = subprocess.run(
            ["git", "-C", folder, *arguments],
            capture_output=True,
            stdin=subprocess.DEVNULL,
            env=outside_any_hook() if env is None else env,
        )
    except FileNotFoundError:
        return None
    if done.returncode != 0:
        return None
    return os.fsdecode(done.stdout).strip()


def repository_root(path: Path) -> Path | None:
    """The nearest folder, at or above the path, that has a `.git`."""
    for folder in (path, *path.parents):
        if (folder / ".git").exists():
            return folder
    return None


def main_checkout(repository: Path) -> Path | None:
    """The checkout that has this one among its linked worktrees."""
    try:
        record = repository / (repository / ".git").read_text().removeprefix("gitdir:").strip()
        linked = record / (record / "gitdir").read_text().strip()
    except (OSError, ValueError):
        return None
    # Any folder can claim to be a worktree, so the other side must agree.
    if linked.resolve() != repository.resolve() / ".git":
        return None
    common = record.resolve().parent.parent
    return common.parent if common.name == ".git" else common
