"""Keeps the sandbox's placeholder files out of git and out of a run's results.

On Linux, Claude Code protects a path that does not exist by mounting something on it. So while a command
runs, the workspace holds files that nobody made, and a run that is killed leaves them behind.
"""

from __future__ import annotations

import contextlib
import os
import re
import stat
from pathlib import Path

from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.files import Manifest

_IN_CLAUDE = (
    *("agents", "commands", "hooks", "launch.json", "loop.md", "output-styles", "routines"),
    *("scheduled_tasks.json", "settings.json", "settings.local.json", "skills", "workflows"),
)
NAMES = (
    *(".bash_profile", ".bashrc", ".gitconfig", ".gitmodules", ".idea", ".mcp.json", ".profile"),
    *(".ripgreprc", ".vscode", ".zprofile", ".zshrc"),
    *(f".claude/{name}" for name in _IN_CLAUDE),
)
_IN_A_REPOSITORY = re.compile(
    r"(^|/)\.git/(.*/)?(config\.lock|config\.worktree|alternates|commondir|\.claude-sandbox-\w+)$"
)


def absent_names(folder: RunFolder) -> list[str]:
    """The names that will be placeholders. A file that the scaffold made is real."""
    return [name for name in NAMES if not os.path.lexists(folder.workspace / name)]


def hide_from_git(folder: RunFolder) -> None:
    """Ignore them in the workspace's repository, present or future, and in the one around the workspace."""
    names = absent_names(folder)
    own_rules = ""
    with contextlib.suppress(OSError, ValueError):
        own_rules = (folder.home / ".config/git/ignore").read_text("utf-8")
    folder.shell.mkdir(exist_ok=True)
    for place, rules in (
        ("workspace", [f"/{name}" for name in names]),
        ("home", ["/*", "!/cwd", *(f"/cwd/{name}" for name in names)]),
    ):
        ignore = folder.shell / f"{place}.ignore"
        ignore.write_text("\n".join([own_rules, *rules, ".cc-writes", ""]), "utf-8")
        (folder.shell / f"{place}.gitconfig").write_text(f'[core]\n\texcludesFile = "{ignore}"\n', "utf-8")


def without_placeholders(before: Manifest, after: Manifest, workspace: Path) -> Manifest:
    """Take the placeholders that a killed run left behind out of its manifest."""
    kept = {}
    for path, state in after.items():
        is_new_and_empty = path not in before and state.kind == "file" and not state.size
        if not (is_new_and_empty and _is_placeholder(path, workspace)):
            kept[path] = state
    return kept


def _is_placeholder(path: str, workspace: Path) -> bool:
    """Whether a new, empty file is the sandbox's. One that a command made with `touch` is writable."""
    if _IN_A_REPOSITORY.search(path):
        return True
    is_protected = any(f"/{path}".endswith(f"/{name}") for name in NAMES) or "/.claude/" in f"/{path}"
    return is_protected and not (workspace / path).lstat().st_mode & stat.S_IWUSR
