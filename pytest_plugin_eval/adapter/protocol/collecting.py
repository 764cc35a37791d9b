"""Predicts which folders pytest will not enter. It has no way to be asked before collection."""

from __future__ import annotations

import fnmatch
import os
from pathlib import Path

import pytest


def is_passed_over(config: pytest.Config, name: str) -> bool:
    """Whether `norecursedirs` keeps pytest out of a folder of this name."""
    return any(fnmatch.fnmatch(name, pattern) for pattern in config.getini("norecursedirs"))


def is_ignored_by_user(config: pytest.Config, path: Path) -> bool:
    """Whether `--ignore` or `--ignore-glob` names this path."""
    here = config.invocation_params.dir
    for ignored in config.getoption("ignore") or ():
        if path == Path(os.path.normpath(here / ignored)):
            return True
    for pattern in config.getoption("ignore_glob") or ():
        if fnmatch.fnmatch(str(path), os.path.normpath(here / pattern)):
            return True
    return False
