"""Picks, from the writes that the sandbox refused, those that the author's own terminal would have made."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from pytest_plugin_eval.host.links import is_within, real
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.trace import ToolCall

# Programs do as well without these.
_CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"})


def first_that_matters(
    refused: Iterable[Path], calls: Iterable[ToolCall], folder: RunFolder, roots: Sequence[Path]
) -> str | None:
    """Name a protected path among `refused`. `roots` are the folders of the run's plugins."""
    commands = "\n".join(str(call.input.get("command")) for call in calls if call.name == "Bash")
    places = {real(folder.workspace): "", real(folder.home): "~/", real(folder.config): "~/.claude/"}
    plugins = [real(root) for root in roots]
    for path in refused:
        if not _CACHES.isdisjoint(path.parts) or _is_housekeeping_of_git(path):
            continue
        for place, written in places.items():
            if path.is_relative_to(place):
                return f"{written}{path.relative_to(place)}"[:200]
        is_claudes_own_idea = str(path) in commands
        if is_within(path, plugins) and not is_claudes_own_idea:
            return str(path)[:200]
    return None


def _is_housekeeping_of_git(path: Path) -> bool:
    """As when `git gc` tries to remove an empty `.git/worktrees`."""
    if ".git" not in path.parent.parts:
        return False
    return "hooks" not in path.parts and not path.name.startswith("config")
