"""Symbolic links: those that a path goes through, and those that lead out of a folder."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

# Some file systems keep times to 2 s, so a second edit this soon after the first may leave no trace.
SETTLING_SECONDS = 2
_MAX_LINKS = 40  # where Linux gives up too


def real(path: Path) -> Path:
    """Follow every link in a path. Unlike `Path.resolve` in older Pythons, this does not raise on a loop."""
    return Path(os.path.realpath(path))


def is_within(path: Path, folders: Iterable[Path]) -> bool:
    """Whether the path is one of the folders, or below one. No link is followed."""
    return within(folders)(path)


def within(folders: Iterable[Path]) -> Callable[[Path], bool]:
    """As `is_within`, for testing thousands of paths against the same folders."""
    starts = tuple(f"{str(folder).rstrip('/')}/" for folder in folders)
    return lambda path: f"{path}/".startswith(starts)


def links_on_the_way(path: Path) -> list[Path]:
    """Each link that the system follows to reach an absolute path, at the place where it really is."""
    links: list[Path] = []
    reached = "/"
    ahead = str(path).split("/")
    while ahead and len(links) < _MAX_LINKS:
        step = os.path.normpath(os.path.join(reached, ahead.pop(0)))
        if not os.path.islink(step):
            reached = step
            continue
        links.append(Path(step))
        target = os.readlink(step)
        if target.startswith("/"):
            reached = "/"
        ahead = [*target.split("/"), *ahead]
    return links


def links_out_of(folder: Path) -> list[Path]:
    """The links below a folder whose targets are outside it."""
    inside = [real(folder)]
    return sorted(link for link in _links_below(folder) if not is_within(real(link), inside))


def _links_below(folder: Path) -> Iterator[Path]:
    """Find the links below a folder, but not in installed packages, which link only to each other."""
    ahead = [str(folder)]
    while ahead:
        parent = ahead.pop()
        try:
            links, folders = _links_and_folders(parent)
        except OSError:
            continue
        yield from (Path(parent, name) for name in links)
        if os.path.basename(parent) == "node_modules":
            ahead += [os.path.join(parent, name) for name in folders if name.startswith("@")]
        elif "node_modules/@" not in parent and not os.path.isfile(os.path.join(parent, "pyvenv.cfg")):
            ahead += [os.path.join(parent, name) for name in folders if name != ".git"]


def _links_and_folders(folder: str) -> tuple[list[str], list[str]]:
    """The names of a folder's links and subfolders. It is listed again only after a change."""
    status = os.stat(folder)
    if time.time() - status.st_ctime < SETTLING_SECONDS:
        return _list(folder)
    return _list_version(folder, (status.st_ino, status.st_ctime_ns, status.st_mtime_ns))


@functools.cache
def _list_version(folder: str, version: tuple[int, ...]) -> tuple[list[str], list[str]]:
    return _list(folder)


def _list(folder: str) -> tuple[list[str], list[str]]:
    links, folders = [], []
    with os.scandir(folder) as entries:  # it tells a link without a further call for each file
        for entry in entries:
            if entry.is_symlink():
                links.append(entry.name)
            elif entry.is_dir():
                folders.append(entry.name)
    return links, folders
