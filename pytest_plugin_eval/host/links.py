"""Symbolic links: those that a path goes through, and those that lead out of a folder."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

_MAX_LINKS = 40  # where Linux gives up too


def real(path: Path) -> Path:
    """Follow every link in a path. Unlike `Path.resolve` in older Pythons, this does not raise on a loop."""
    return Path(os.path.realpath(path))


def is_within(path: Path, folders: Iterable[Path]) -> bool:
    """Whether the path is one of the folders, or below one. No link is followed."""
    text = f"{path}/"
    return any(text.startswith(f"{str(folder).rstrip('/')}/") for folder in folders)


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
            with os.scandir(parent) as listing:  # it tells a link without a further call for each file
                entries = list(listing)
        except OSError:
            continue
        yield from (Path(entry.path) for entry in entries if entry.is_symlink())
        folders = [entry for entry in entries if entry.is_dir(follow_symlinks=False)]
        if os.path.basename(parent) == "node_modules":
            ahead += [entry.path for entry in folders if entry.name.startswith("@")]
        elif "node_modules/@" not in parent and not os.path.isfile(os.path.join(parent, "pyvenv.cfg")):
            ahead += [entry.path for entry in folders if entry.name != ".git"]
