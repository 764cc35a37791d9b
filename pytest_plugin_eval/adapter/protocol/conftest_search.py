"""Spares pytest its search for conftests, which goes up to the file system's root from each folder."""

from __future__ import annotations

import os
from pathlib import Path

import pytest


def inherit_conftests(config: pytest.Config, folder: Path) -> None:
    """Give a folder without a `conftest.py` those of its parent, if pytest has found them."""
    found = getattr(config.pluginmanager, "_dirpath2confmods", {})
    of_parent = found.get(folder.parent)
    if of_parent is not None and not os.path.lexists(os.path.join(folder, "conftest.py")):
        found.setdefault(folder, list(of_parent))
