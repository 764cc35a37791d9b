"""The paths that Claude Code's sandbox keeps every command from writing."""

from __future__ import annotations

import re
from collections.abc import Iterable

_IN_CLAUDE = (
    *("agents", "commands", "hooks", "launch.json", "loop.md", "output-styles", "routines"),
    *("scheduled_tasks.json", "settings.json", "settings.local.json", "skills", "workflows"),
)
# At the top of the workspace. Where one does not exist, the sandbox puts a placeholder.
NAMES = (
    *(".bash_profile", ".bashrc", ".gitconfig", ".gitmodules", ".idea", ".mcp.json", ".profile"),
    *(".ripgreprc", ".vscode", ".zprofile", ".zshrc"),
    *(f".claude/{name}" for name in _IN_CLAUDE),
)
# After `./`, `**/`, a variable or the workspace's own path, but not in a folder such as `out/`.
_AT_THE_TOP = r"(?:(?<![\w./-])|(?<=[.*})]/)|(?<=/cwd/)|(?<=[A-Z]{2}/)|(?<=dir/)|(?<=root/))"
_JOINED = re.compile(r"""["']\s*[/,]\s*["']""")  # as in Path(".git") / "hooks"


def paths_named(text: str, more: Iterable[str] = ()) -> list[str]:
    """Those of the sandbox's protected paths, and of `more`, that the text names."""
    text = _JOINED.sub("/", text)
    found = []
    for name in (*NAMES, ".git/hooks", *more):
        if name in text and re.search(rf"{_AT_THE_TOP}{re.escape(name)}(?![\w-]|\.\w)", text):
            found.append(name)
    return found


def was_written(name: str, made_files: Iterable[str]) -> bool:
    """Whether the run made or changed something of this name, as a hook can, or a command in a subfolder."""
    return any(f"/{name}/" in f"/{path}/" for path in made_files)
