"""Filling a run's workspace, and recording what is in it."""

from __future__ import annotations

import os
import re
import shutil
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from pytest_plugin_eval.agent.ending import Ending, NotMeasuredError
from pytest_plugin_eval.agent.files import FileState, Manifest, digest
from pytest_plugin_eval.agent.folder import RunFolder
from pytest_plugin_eval.agent.plugin_files import git_output
from pytest_plugin_eval.agent.process import Supervisor
from pytest_plugin_eval.suite.case import Case

SCAFFOLD_LIMIT_SECONDS = 120
MAX_FILES = 200_000
MAX_FILE_BYTES = 256 << 20
MAX_WORKSPACE_BYTES = 2 << 30
# Rewritten with the clock or the inode by every scaffold, so git is asked for their meaning instead.
_GIT_STORAGE = re.compile(r"(.*\.git)/(objects/|refs/|logs/|index$|packed-refs$|\w*HEAD$)")


def fill(case: Case, folder: RunFolder, supervisor: Supervisor) -> None:
    for name, source in case.workspace_files.items():
        target = folder.workspace / name
        target.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if source.is_dir() else shutil.copy)(source, target)
    if case.scaffold_script is None:
        return
    env = {
        **folder.basic_env(),
        "PATH": os.environ.get("PATH", os.defpath),
        "TERM": "dumb",
        "NODE_ENV": "production",
    }
    limit = SCAFFOLD_LIMIT_SECONDS  # not the case's: one with a tight limit may still install something
    end = supervisor.run(["bash", case.scaffold_script], cwd=folder.workspace, env=env, timeout_seconds=limit)
    if end.timed_out:
        raise NotMeasuredError(Ending.BROKEN, f"scaffold timed out after {limit}s: {end.stderr}".rstrip(": "))
    if end.returncode is None:
        raise NotMeasuredError(Ending.INTERRUPTED, "interrupted")
    if end.returncode:
        raise NotMeasuredError(
            Ending.BROKEN, f"scaffold failed (exit {end.returncode}): {end.stderr}".rstrip(": ")
        )


class Recorder:
    """Takes manifests of a folder, and keeps the contents that they name."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self._known: dict[tuple[int, ...], FileState] = {}
        store.mkdir()

    def contents(self, content_hash: str) -> bytes:
        return (self._store / content_hash).read_bytes()

    def record(self, folder: Path, *, again: bool = False) -> Manifest:
        """With `again`, files that were not touched since the last manifest are not read."""
        if not again:
            self._known.clear()
        found = []
        total_bytes = 0
        for path, status in _walk(folder):
            found.append((path, status))
            total_bytes += status.st_size
            if len(found) > MAX_FILES or total_bytes > MAX_WORKSPACE_BYTES or status.st_size > MAX_FILE_BYTES:
                raise NotMeasuredError(
                    Ending.BROKEN,
                    f"the workspace is past its limit ({MAX_FILES:,} files, {MAX_WORKSPACE_BYTES >> 30} GiB, "
                    f"{MAX_FILE_BYTES >> 20} MiB a file) at {os.path.relpath(path, folder)}; "
                    "keep large data in `add_dirs`",
                )
        start = len(str(folder)) + 1
        return {path[start:]: self._state(path, status) for path, status in found}

    def _state(self, path: str, status: os.stat_result) -> FileState:
        if stat.S_ISLNK(status.st_mode):
            return FileState("link", _link_target(path))
        identity = (status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size)
        if identity not in self._known:
            if not status.st_mode & stat.S_IRUSR:
                os.chmod(path, status.st_mode | stat.S_IRUSR)
            data = Path(path).read_bytes()
            state = FileState(
                "executable" if status.st_mode & stat.S_IXUSR else "file", digest(data), len(data)
            )
            if not (kept := self._store / state.content).exists():
                kept.write_bytes(data)
            self._known[identity] = state
        return self._known[identity]


def _link_target(path: str) -> str:
    """An absolute link into the workspace becomes relative, since the workspace will move."""
    target = os.readlink(path)
    workspace = path.partition("/home/cwd/")[0] + "/home/cwd/"
    return os.path.relpath(target, os.path.dirname(path)) if target.startswith(workspace) else target


def _walk(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Regular files and links. Reading a pipe or a device could block."""
    if folder.is_symlink():  # the agent swapped it
        return
    for parent, folders, files in os.walk(folder):
        for path in (os.path.join(parent, name) for name in (*files, *folders)):
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                yield path, status


def describe(folder: RunFolder, workspace: Manifest, recorder: Recorder, filled_since: float) -> list[object]:
    """All that the scaffold left for the agent, without what differs only by the clock or the worker."""
    root = os.fsencode(folder.root)
    parts: list[object] = []
    repositories = set()
    for path, state in sorted(workspace.items()):
        if storage := _GIT_STORAGE.match(path):
            repositories.add(folder.workspace / storage[1])
        else:
            data = os.fsencode(state.content) if state.kind == "link" else recorder.contents(state.content)
            parts.append((path, state.kind, digest(data.replace(root, b""))))
    for parent, folders, files in os.walk(folder.root):
        folders[:] = sorted(name for name in folders if name != ".git")
        parts.append(os.path.relpath(parent, folder.root))  # empty folders count
        if not Path(parent).is_relative_to(folder.workspace):
            beside = (Path(parent, name) for name in sorted(files))
            parts += [
                (path.name, digest(path.read_bytes().replace(root, b""))) for path in beside if path.is_file()
            ]
    repositories.add(folder.home / ".git")
    return [*parts, *(_history(git, folder, filled_since) for git in sorted(repositories))]


def _history(git: Path, folder: RunFolder, since: float) -> object:
    if not any((git / "objects").glob("*/*")):
        return (git / "HEAD").read_text() if (git / "HEAD").is_file() else None
    env = {**folder.git_env(), "PATH": os.environ.get("PATH", os.defpath)}
    commits = git_output(git, "log", "--all", "--reflog", "-z", "--format=%at %ct %T %D %an %ae %B", env=env)
    staged = git_output(git, "--git-dir=.", "ls-files", "--stage", env=env)
    if commits is None or staged is None:
        return time.time()  # unknown, so like no other

    def unless_just_now(stamp: re.Match[str]) -> str:
        return "now" if since - 1 <= int(stamp[0]) <= time.time() else stamp[0]

    return sorted(re.sub(r"\b\d{10}\b", unless_just_now, commits).split("\0")), staged
