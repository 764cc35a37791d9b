"""Shows graders the git settings that a run's commands made.

The sandbox keeps an existing `.git/config` read-only, so git changes a copy; see `git_in_sandbox.sh`. The
copy takes its place only in the record of the run. Git outside the sandbox never reads it.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from pytest_plugin_eval.host.links import real
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.files import Manifest


def copies_folder(folder: RunFolder) -> Path:
    return folder.tmp / ".git-settings"


def with_git_settings(after: Manifest, folder: RunFolder, record: Callable[[Path], Manifest]) -> Manifest:
    """The manifest, with each `.git/config` as the run's own git last saw it."""
    inside = copies_folder(folder).relative_to(folder.root) / str(folder.workspace).lstrip("/")
    copies = real(folder.root) / inside
    if real(copies) != copies:  # a command put a link on the way, which may lead to anything
        return after
    revised = dict(after)
    for path, state in record(copies).items():
        if f"/{path}".endswith("/.git/config") and path in after and state.kind == "file":
            revised[path] = state
    return revised
