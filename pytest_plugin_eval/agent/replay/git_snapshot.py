"""The git status that Claude Code shows the model at the start, in a form that does not depend on timing.

Claude Code asks git while the `SessionStart` hooks are still running, so what a hook writes is in the status
in one run and not in the next. A replay is therefore compared by git's answers once those hooks have ended.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from pytest_plugin_eval.host.git import git_output
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.scripted.api import Request

_SNAPSHOT = re.compile(
    r"# gitStatus\n.*\n\n(Current branch: (?:.*\n)+?Recent commits:\n(?:[0-9a-f]{7,} .*\n)*)"
)
_QUESTIONS = (
    ("--no-optional-locks", "status", "--short", "--branch"),
    ("log", "--max-count=5", "--format=%s"),
    ("config", "user.name"),
    ("for-each-ref", "--format=%(refname) %(symref)"),  # the main branch is chosen from these
)


@dataclass(frozen=True, kw_only=True)
class GitSnapshot:
    """What Claude Code showed, and what is compared in its place."""

    shown: str
    settled: str


def settled_snapshot(first_request: Request, folder: RunFolder) -> GitSnapshot | None:
    """Call it before the first request is answered. None if that has no status in a form that we know."""
    found = _SNAPSHOT.search(first_request.text)
    if found is None:
        return None
    settled = git_state(folder)
    if settled is None:
        return None
    return GitSnapshot(shown=found[1], settled=settled)


def git_state(folder: RunFolder) -> str | None:
    """All that the status is made from, as it is now. None outside a repository."""
    env = {**folder.git_env(), "PATH": os.environ.get("PATH", os.defpath)}
    # Our settings there hide names such as `.vscode` from Bash, but Claude Code's status lists them.
    for name, value in env.items():
        if name.startswith("GIT_CONFIG_VALUE_") and value.startswith(f"{folder.shell}{os.sep}"):
            env[name] = os.devnull
    answers = [git_output(folder.workspace, *question, env=env) for question in _QUESTIONS]
    if answers[0] is None:
        return None
    return "\n".join(answer or "" for answer in answers)
