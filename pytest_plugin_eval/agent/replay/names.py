"""The folders and ids that are one run's own, and so differ in its replay for no reason."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Mapping
from datetime import date
from pathlib import Path
from typing import Any

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.host.git import git_output
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.event_fields import field_of, kind_of
from pytest_plugin_eval.model.trace import Event

MAIN_AGENT = "main"
_COMMITS_NAMED = 200
_REFLOG_BYTES = 1 << 16
_REFLOG_ENTRY = re.compile(rb"^[0-9a-f]{40,} ([0-9a-f]{40,}) [^>\n]*> (\d+) \S+\t?(.*)", re.MULTILINE)
_MOVE_TO_A_COMMIT = re.compile(
    rb"(?:checkout|clone|reset|branch):|[^:]*\((?:start|finish|abort)\):|.*: [Ff]ast-forward$|$"
)
# Only Claude Code's own wording is masked. A date, id or figure in a plugin's text is part of that text.
_SUBAGENTS_TIME = re.compile(r"(tool_uses: \d+\nduration_ms: |</tool_uses><duration_ms>)\d+")
_SANDBOX_PATHS = re.compile(r'^Filesystem: \{"read":.*$', re.MULTILINE)
_SAVED_OUTPUT = re.compile(r"(?<=/tool-results/)\w+(?=\.txt)")


class Names:
    """Learns a run's names from its events. `by_role` has keys that are the same in a replay."""

    def __init__(self, job: Job, folder: RunFolder) -> None:
        """The folder must be filled, and the run not yet started."""
        self.by_role: dict[str, str] = {}
        self.made_at = folder.root.stat().st_mtime
        self._folder = folder
        self._tasks: dict[str, str] = {}  # the role of each, by its id
        self._sessions: set[str] = set()
        self._add_folder("run", folder.root)
        for number, plugin in enumerate(job.plugins):
            self._add_folder(f"plugin {number}", plugin.path)
        for role in ("run", "real run"):
            self.by_role[f"dashed {role}"] = re.sub(r"[^A-Za-z0-9]", "-", self.by_role[role])
        self._add_commits(folder)

    @property
    def has_tasks(self) -> bool:
        return bool(self._tasks)

    def see(self, event: Event) -> None:
        kind = kind_of(event)
        session = field_of(event, "session_id", str)
        task = field_of(event, "task_id", str)
        if kind == "init" and session and session not in self._sessions:
            self.by_role[f"session {len(self._sessions)}"] = session
            self._sessions.add(session)
        elif kind == "task_started" and task and task not in self._tasks:
            role = f"task {field_of(event, 'tool_use_id', str) or len(self._tasks)}"
            self.by_role[role] = task
            self._tasks[task] = role
        elif kind == "user":
            self.add_new_commits()

    def add_new_commits(self) -> None:
        """Name the run's own commits. This does not run git, whose settings the agent may have changed."""
        for place, repository in (("workspace", self._folder.workspace), ("home", self._folder.home)):
            known = set(self.by_role.values())
            for number, commit in enumerate(_commits_made(repository, self.made_at)):
                if commit not in known:
                    known.add(commit)
                    self.by_role[f"commit {number} in {place}"] = commit
                    self.by_role[f"short commit {number} in {place}"] = commit[:7]

    def changed_commits(self, earlier: Mapping[str, str]) -> list[str]:
        """The short hashes of an earlier run's commits that have another hash in this one."""
        changed = []
        for role, name in earlier.items():
            if role.startswith("short commit") and self.by_role.get(role) != name:
                changed.append(name)
        return changed

    def role_of_task(self, task: str) -> str | None:
        return self._tasks.get(task)

    def masker(self) -> Callable[[str], str]:
        """A function that takes the run's names, today's date and subagents' times out of a text."""
        masks = {}
        for role, name in self.by_role.items():
            masks[name] = f"<{role.replace('real ', '')}>"
        today = date.today()
        masks[f"oday's date is {today.isoformat()}"] = "oday's date is <date>"
        masks[f"current month is {today:%B %Y}"] = "current month is <month>"
        without_names = replacer(masks)

        def mask(text: str) -> str:
            text = _SUBAGENTS_TIME.sub(r"\1<duration>", without_names(text))
            text = _SAVED_OUTPUT.sub("<output>", text)
            return _SANDBOX_PATHS.sub("Filesystem: <paths>", text)

        return mask

    def translator(self, earlier: Mapping[str, str]) -> Callable[[str], str]:
        """A function that puts this run's names in place of an earlier run's."""
        known = dict(self.by_role)
        return replacer({name: known[role] for role, name in earlier.items() if role in known})

    def _add_commits(self, folder: RunFolder) -> None:
        """A scaffold's commits get new hashes each second, and Claude Code shows the model the latest."""
        if not (folder.workspace / ".git").exists():
            return
        env = {**folder.git_env(), "PATH": os.environ.get("PATH", os.defpath)}
        arguments = ("log", "--all", "--topo-order", f"--max-count={_COMMITS_NAMED}", "--format=%H %h")
        listed = git_output(folder.workspace, *arguments, env=env) or ""
        for number, line in enumerate(listed.splitlines()):
            self.by_role[f"commit {number}"], self.by_role[f"short commit {number}"] = line.split()

    def _add_folder(self, role: str, folder: Path) -> None:
        self.by_role[role] = str(folder)
        self.by_role[f"real {role}"] = str(folder.resolve())


def _commits_made(repository: Path, since: float) -> list[str]:
    """Those whose hash depends on the clock. Not one that was only checked out, or has a set date."""
    try:
        descriptor = os.open(repository / ".git/logs/HEAD", os.O_RDONLY | os.O_NONBLOCK)  # it may be a pipe
        try:
            reflog = os.read(descriptor, _REFLOG_BYTES)
        finally:
            os.close(descriptor)
    except OSError:
        return []
    commits = []
    for commit, seconds, action in _REFLOG_ENTRY.findall(reflog):
        is_recent = since - 2 <= int(seconds) <= time.time()  # git rounds down
        if is_recent and not _MOVE_TO_A_COMMIT.match(action):
            commits.append(commit.decode())
    return commits


def replacer(replacements: Mapping[str, str]) -> Callable[[str], str]:
    """A function that makes all the replacements in one pass. The longest match wins."""
    pattern = re.compile("|".join(map(re.escape, sorted(replacements, key=len, reverse=True))))
    return lambda text: pattern.sub(lambda found: replacements[found[0]], text)


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of a JSON value in which each text is changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [with_texts(part, change) for part in value]
    if isinstance(value, dict):
        return {key: with_texts(part, change) for key, part in value.items()}
    return value
