"""Shows graders the git settings that a run's commands made.

The sandbox keeps an existing `.git/config` read-only, so git changes a copy; see `git_in_sandbox.sh`. The
copy takes its place only in the record of the run. Git outside the sandbox never reads it, so a hook
that needs one of those settings puts the run in doubt.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from pytest_plugin_eval.agent.scripts.started import Script
from pytest_plugin_eval.host.links import real
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.files import Manifest
from pytest_plugin_eval.reading.documents import text_or_nothing

_CODE_CALLS_GIT = re.compile(r"""[(\[] *f?["'`]git["'` ]""")
_USES_A_REMOTE = re.compile(r"\b(remote|push|pull|fetch|upstream)\b|@\{u\}")


def copies_folder(folder: RunFolder) -> Path:
    return folder.tmp / ".git-settings"


def _copies(folder: RunFolder) -> Path | None:
    """The folder that has a copy for each repository of the workspace, at the same path."""
    inside = copies_folder(folder).relative_to(folder.root) / str(folder.workspace).lstrip("/")
    copies = real(folder.root) / inside
    if real(copies) != copies:  # a command put a link on the way, which may lead to anything
        return None
    return copies


def with_git_settings(after: Manifest, folder: RunFolder, record: Callable[[Path], Manifest]) -> Manifest:
    """The manifest, with each `.git/config` and list of worktrees as the run's own git last saw it."""
    copies = _copies(folder)
    if copies is None:
        return after
    revised = dict(after)
    copied = record(copies)
    for path, state in copied.items():
        if f"/{path}".endswith("/.git/config") and path in after and state.kind == "file":
            worktrees = f"{path.removesuffix('config')}worktrees/"
            revised = {name: each for name, each in revised.items() if not name.startswith(worktrees)}
            revised |= {name: each for name, each in copied.items() if name.startswith(worktrees)}
            revised[path] = state
    return revised


def changed_settings(folder: RunFolder) -> list[str]:
    """The names of the settings that differ in the copy for the workspace's repository."""
    copies = _copies(folder)
    copy = copies and copies / ".git/config"
    if copy is None or not os.path.isfile(copy) or real(copy) != copy:
        return []
    return sorted({name for name, _ in _settings(folder.workspace / ".git/config") ^ _settings(copy)})


def missed_by(scripts: Iterable[Script], changed: Sequence[str]) -> str | None:
    """Say which of these settings a script would ask git for."""
    for script in scripts:
        calls = [" ".join(command.call) for command in script.commands if command.program == "git"]
        if script.language == "other":
            calls = [line for line in script.text.splitlines() if _CODE_CALLS_GIT.search(line)]
        text = "\n".join(calls).lower()
        for name in changed:
            if name in text or (name.startswith(("remote.", "branch.")) and _USES_A_REMOTE.search(text)):
                return f"{script.name} needs the git setting {name}"
    return None


def _settings(file: Path) -> set[tuple[str, str]]:
    """Each name and value of a file, as git writes them."""
    found = set()
    section = ""
    for line in map(str.strip, text_or_nothing(file).splitlines()):
        if line.startswith("["):
            section = line.strip("[]").replace(' "', ".").rstrip('"')
        elif "=" in line:
            key, _, value = line.partition("=")
            found.add((f"{section}.{key.strip()}".lower(), value.strip()))
    return found
