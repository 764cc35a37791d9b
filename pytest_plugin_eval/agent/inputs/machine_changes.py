"""Answers whether anything that a sandboxed command can read has changed since a certain time."""

from __future__ import annotations

import contextlib
import math
import os
import platform
import re
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_plugin_eval.agent.confinement import permissions
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.fingerprint import hash_of

_LONGEST_SEARCH_SECONDS = 5
_NOT_FILES = ("/dev", "/proc", "/sys", "/System")  # the kernel's, and the read-only part of macOS
_OF_SERVICES = (
    *("/run", "/var/spool", "/var/lib/systemd", "/var/lib/NetworkManager"),
    *("/private/var/run", "/private/var/db", "/private/var/folders"),
)
_LOG_OR_CACHE = re.compile(r"logs?|.*\.(log|pid)|(\.|.*_)?cache", re.IGNORECASE)


class Change(NamedTuple):
    """When something changed, and a phrase that says what."""

    at: float
    what: str


def this_machine() -> str:
    """Change times mean something only on the same machine, with the same disks mounted."""
    mounts = ""
    with contextlib.suppress(OSError):
        mounts = Path("/proc/self/mounts").read_text("utf-8", "replace")
    return hash_of([platform.node(), re.findall(r"^(?:/dev/|\S+:/)\S* \S+", mounts, re.MULTILINE)])


def readable_part(job: Job, folder: RunFolder) -> tuple[list[str], set[str]]:
    """The folders from which the job's commands can read, and the paths in them that are hidden."""
    env = environment.inherited()
    opened = permissions.openings(job, folder, env)
    denied = permissions.sandbox_settings(job, folder, env, opened)["filesystem"]["denyRead"]
    hidden = {path.removeprefix("/") for path in denied}  # the sandbox writes two slashes
    return ["/", *map(str, opened.paths)], hidden


def latest_change(roots: Sequence[str], hidden: Collection[str], *, enough: float, with_logs: bool) -> Change:
    """The latest change to a readable file or folder, or the first that is found to be later than `enough`.

    This goes by the time of the last status change, which `cp -p`, `tar` and `rsync` cannot set back.
    A removed file shows in its folder's time. `with_logs` takes in what is nearly always being written:
    logs, caches and the state of services.
    """
    deadline = time.monotonic() + _LONGEST_SEARCH_SECONDS
    latest = Change(0, "")
    for path, changed_at in change_times(roots, hidden, with_logs=with_logs):
        if changed_at > latest.at and os.access(path, os.R_OK):
            latest = Change(changed_at, f"files of this machine, such as {path}, changed since the last run")
            if changed_at > enough:
                break
        if time.monotonic() > deadline:
            return Change(math.inf, "this machine has too many files to tell whether one changed")
    return latest


def change_times(
    roots: Sequence[str], hidden: Collection[str], *, with_logs: bool
) -> Iterator[tuple[str, float]]:
    """Links are not followed: what they lead to is either found in its own place, or hidden."""
    skipped = {*hidden, *_NOT_FILES}
    if not with_logs:
        skipped.update(_OF_SERVICES)
    for root in roots:
        with contextlib.suppress(OSError):
            yield root, os.lstat(root).st_ctime
    folders = list(roots)
    for folder in folders:  # it grows, so that shallow files come first
        for entry in _entries(folder):
            if entry.path in skipped or entry.name == "__pycache__":  # that follows from its source
                continue
            if not with_logs and _LOG_OR_CACHE.fullmatch(entry.name):
                continue
            try:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif not (entry.is_symlink() or entry.is_file()):  # a socket, a pipe or a device
                    continue
                yield entry.path, entry.stat(follow_symlinks=False).st_ctime
            except OSError:
                continue


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []
