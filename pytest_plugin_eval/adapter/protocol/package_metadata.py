"""Reads the installed packages' metadata once for all forked workers.

pytest, pluggy and pytest-metadata each search it for plugins, and parse a plugin's whole README for its
version. That is a quarter of a forked worker's start, and `importlib.metadata` keeps nothing.
"""

from __future__ import annotations

import contextlib
from importlib.metadata import Distribution, PathDistribution, distributions
from pathlib import Path
from typing import Any

import pytest

_patches = pytest.MonkeyPatch()


def remember() -> None:
    """Until `forget`, answer from memory for the packages that are installed now."""
    known: dict[str, dict[Path | None, Any]] = {"entry_points": {}, "metadata": {}, "files": {}}
    for package in distributions():
        folder = _folder_of(package)
        if folder is None:
            continue
        with contextlib.suppress(Exception):  # each worker meets a damaged package as pytest always does
            known["entry_points"][folder] = package.entry_points
            if package.entry_points.select(group="pytest11"):
                known["metadata"][folder] = package.metadata
                known["files"][folder] = package.files
    for name, values in known.items():
        _patches.setattr(PathDistribution, name, _remembering(name, values), raising=False)


def forget() -> None:
    """Leave `importlib.metadata` as it was, before any test is imported."""
    _patches.undo()


def _remembering(name: str, values: dict[Path | None, Any]) -> property:
    usual = getattr(PathDistribution, name)

    def read(package: PathDistribution) -> Any:
        folder = _folder_of(package)
        if folder in values:
            return values[folder]
        return usual.fget(package)

    return property(read)


def _folder_of(package: Distribution) -> Path | None:
    """Its `.dist-info` folder, for which there is no public name. None for one in a zip file."""
    folder = getattr(package, "_path", None)
    if isinstance(folder, Path):
        return folder
    return None
