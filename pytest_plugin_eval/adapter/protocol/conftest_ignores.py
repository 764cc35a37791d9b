"""Reads a conftest's `collect_ignore`. pytest's hook does not tell it from `--ignore`, which selects."""

from __future__ import annotations

import fnmatch
from pathlib import Path

import pytest


def is_ignored_by_conftest(config: pytest.Config, path: Path) -> bool:
    """Whether a conftest that pytest has loaded leaves out this file or folder."""
    if path in (config._getconftest_pathlist("collect_ignore", path.parent) or ()):
        return True
    patterns = config._getconftest_pathlist("collect_ignore_glob", path.parent) or ()
    return any(fnmatch.fnmatch(str(path), str(pattern)) for pattern in patterns)
