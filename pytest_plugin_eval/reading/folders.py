"""Lists a user's folders."""

from __future__ import annotations

import os
from pathlib import Path


def names_in(folder: Path) -> list[str]:
    """The sorted names in a folder. There are none if it cannot be listed."""
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
