"""Filling a run's workspace, and recording what is in it."""

from __future__ import annotations

import os
import shutil
import stat
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.host.supervisor import Supervisor
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.files import FileState, Manifest, digest
from pytest_plugin_eval.plugin.stray_files import is_editors_file
from pytest_plugin_eval.suite.workspace_folder import WorkspaceError, parts_of

SCAFFOLD_LIMIT_SECONDS = 120
MAX_FILES = 200_000
MAX_FILE_BYTES = 256 << 20
MAX_WORKSPACE_BYTES = 2 << 30
_NOT_THE_WORK = frozenset({".git", "node_modules", "site-packages"})


def fill(case: Case, folder: RunFolder, supervisor: Supervisor) -> None:
    """Put the case's files into the workspace, and then run its scaffold."""
    if case.workspace is not None:
        _copy_workspace(case.workspace, case.suite.root, folder.workspace)
    for name, source in case.workspace_files.items():
        target = folder.workspace / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            _copy_folder(source, target)
        else:
            shutil.copy(source, target)
    for name, text in case.inline_files.items():
        target = folder.workspace / name
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(text.encode(errors="replace"))
    if case.scaffold_script is not None:
        _run_scaffold(case.scaffold_script, folder, supervisor)


def _copy_workspace(source: Path, suite_root: Path, workspace: Path) -> None:
    """The copy is the agent's to change, also where the original is read-only."""
    try:
        for part in parts_of(source, suite_root):
            target = f"{workspace}/{part.name}"
            if part.kind == "folder":
                os.makedirs(target, exist_ok=True)
            elif part.kind == "link":
                os.symlink(os.readlink(part.source), target)
            else:
                _copy_file(part.source, target)
    except (WorkspaceError, OSError) as error:
        raise NotMeasuredError(
            Ending.BROKEN, f"the workspace {source.name} was not copied: {error}"
        ) from None


def _copy_file(source: str, target: str) -> None:
    """`shutil.copyfile` would check again what `parts_of` has, which adds half to a small file's time."""
    with open(source, "rb", buffering=0) as original, open(target, "wb") as copy:
        shutil.copyfileobj(original, copy)
        if os.fstat(original.fileno()).st_mode & stat.S_IXUSR:
            os.chmod(target, 0o755)


def _run_scaffold(script: Path, folder: RunFolder, supervisor: Supervisor) -> None:
    env = {
        **folder.basic_env(),
        "PATH": os.environ.get("PATH", os.defpath),
        "TERM": "dumb",
        "NODE_ENV": "production",
    }
    limit = SCAFFOLD_LIMIT_SECONDS  # not the case's: one with a tight limit may still install something
    printed: deque[bytes] = deque(maxlen=4)
    end = supervisor.run(
        ["bash", script], cwd=folder.workspace, env=env, timeout_seconds=limit, on_output=printed.append
    )
    if end.timed_out:
        raise NotMeasuredError(Ending.BROKEN, f"scaffold timed out after {limit}s: {end.stderr}".rstrip(": "))
    if end.returncode is None:
        raise NotMeasuredError(Ending.INTERRUPTED, "interrupted")
    if end.returncode:
        said = end.stderr or b"".join(printed)[-1000:].decode(errors="replace").strip()
        message = f"scaffold failed (exit {end.returncode}): {said}".rstrip(": ")
        raise NotMeasuredError(Ending.BROKEN, message)


def _copy_folder(source: Path, target: Path) -> None:
    """Copy a folder without editors' files, and without its times, which would differ on each machine."""

    def editors_files(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if is_editors_file(os.path.join(folder, name))]

    shutil.copytree(source, target, ignore=editors_files, copy_function=shutil.copy)
    for folder, _, _ in os.walk(target):
        os.utime(folder)


class Recorder:
    """Takes manifests of a folder, and keeps the contents that they name.

    Each run has two: one when the workspace is filled, and one (`again`) when the run has ended. Contents
    are kept by their hash for as long as the runner lives, so they outlast the folder's next reset.
    """

    def __init__(self, store: Path) -> None:
        self._store = store
        self._known: dict[tuple[int, ...], FileState] = {}
        self._stored: set[str] = set()
        store.mkdir()

    def contents(self, content_hash: str) -> bytes:
        return (self._store / content_hash).read_bytes()

    def record(self, folder: Path, *, again: bool = False) -> Manifest:
        """Take a manifest. With `again`, files that were not touched since the last one are not read."""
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
            with open(path, "rb", buffering=0) as file:
                data = file.read()
            state = FileState(
                "executable" if status.st_mode & stat.S_IXUSR else "file", digest(data), len(data)
            )
            if state.content not in self._stored:
                (self._store / state.content).write_bytes(data)
                self._stored.add(state.content)
            self._known[identity] = state
        return self._known[identity]


def _link_target(path: str) -> str:
    """Where a link points. An absolute link into the workspace is made relative, since that will move."""
    target = os.readlink(path)
    workspace = path.partition("/home/cwd/")[0] + "/home/cwd/"
    if target.startswith(workspace):
        return os.path.relpath(target, os.path.dirname(path))
    return target


def _walk(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Find the regular files and links below a folder. Reading a pipe or a device could block."""
    if folder.is_symlink():  # the agent swapped it
        return
    for parent, folders, files in os.walk(folder):
        for name in (*files, *folders):
            path = f"{parent}/{name}"
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                yield path, status


def ages_and_modes(workspace: Path, files: Manifest) -> tuple[tuple[str, ...], dict[str, int]]:
    """These files, the oldest first, and the modes that a manifest does not show."""
    times, modes = {}, {}
    for path, state in files.items():
        if state.kind != "link" and _NOT_THE_WORK.isdisjoint(path.split("/")):
            try:
                status = os.lstat(f"{workspace}/{path}")
            except OSError:  # a placeholder stood in for it
                continue
            times[path] = status.st_mtime_ns
            if stat.S_IMODE(status.st_mode) not in (0o644, 0o755):
                modes[path] = stat.S_IMODE(status.st_mode)
    return tuple(sorted(times, key=times.__getitem__)), modes


def empty_folders(workspace: Path) -> tuple[str, ...]:
    """List the empty folders, which no manifest shows. Those of Claude Code and its sandbox are left out."""
    if workspace.is_symlink():
        return ()
    found = []
    for parent, folders, files in os.walk(workspace):
        path = Path(parent).relative_to(workspace)
        if folders or files or not path.parts:
            continue
        is_hidden_at_top = len(path.parts) == 1 and path.name.startswith(".")
        if not is_hidden_at_top and ".claude" not in path.parts:
            found.append(str(path))
    return tuple(sorted(found))
