"""The folders that discovery looks through, each listed only once."""

from __future__ import annotations

import os
from pathlib import Path

MAX_DEPTH = 16
NEVER_SEARCHED = frozenset({"node_modules", ".git", ".claude", "__pycache__"})

_INSTALLED_CODE = frozenset({"node_modules", "site-packages"})
_ENVIRONMENT_MARKS = frozenset({"pyvenv.cfg", "conda-meta"})


class FolderTree:
    """Remembers each folder's listing, so it does not see files that change later."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, bool]] = {}

    def entries(self, folder: Path) -> dict[str, bool]:
        """Each name in the folder, sorted, and whether it is a folder. A file has no entries."""
        if folder not in self._listings:
            self._listings[folder] = _list(folder)
        return self._listings[folder]

    def subfolders(self, folder: Path) -> list[Path]:
        return [folder / name for name, is_folder in self.entries(folder).items() if is_folder]

    def files(self, folder: Path) -> list[Path]:
        return [folder / name for name, is_folder in self.entries(folder).items() if not is_folder]

    def has_any(self, folder: Path, *names: str) -> bool:
        """Whether the folder holds something with one of these names."""
        return not self.entries(folder).keys().isdisjoint(names)

    def is_installed_code(self, folder: Path) -> bool:
        """Whether it holds other people's packages, whose suites are not the user's."""
        return folder.name in _INSTALLED_CODE or self.has_any(folder, *_ENVIRONMENT_MARKS)


def is_loop(folder: Path) -> bool:
    """Whether this is a link back to a folder above it."""
    if not os.path.islink(folder):
        return False
    target = folder.resolve()
    return any(above.resolve().is_relative_to(target) for above in folder.parents)


def _list(folder: Path) -> dict[str, bool]:
    found = {}
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_symlink():  # `entry.is_dir()` raises for a link that loops
                    found[entry.name] = os.path.isdir(entry)
                else:
                    found[entry.name] = entry.is_dir()
    except OSError:
        return {}
    return dict(sorted(found.items()))
