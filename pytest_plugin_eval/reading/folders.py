"""Lists a user's folders."""

from __future__ import annotations

import os
from pathlib import Path


def names_in(folder: Path) -> list[str]:
    """Sorted; none if the folder cannot be listed."""
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
