"""Keeps the sandbox's placeholders from a command's Python: it neither lists nor finds them."""

from __future__ import annotations

import errno
import os
import stat

TYPE_CHECKING = False  # importing `typing` would slow down every start of Python
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_OWN_FOLDER = ".cc-writes"
_listdir, _scandir, _stat, _lstat = os.listdir, os.scandir, os.stat, os.lstat
_names: set[str] = set()


def start(names: str) -> None:
    """`names` are the base names that a placeholder may have, with `/` between them."""
    _names.update(names.split("/"), [_OWN_FOLDER, ".claude"])
    for name, function in (("listdir", listdir), ("scandir", _Entries), ("stat", stat_), ("lstat", lstat)):
        original, replacement = getattr(os, name), _Unbound(function, name)
        for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            if original in abilities:
                abilities.add(replacement)
        setattr(os, name, replacement)


class _Unbound:
    """Like a built-in function, it does not become a method when a class holds it, as `pathlib`'s do."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function = function
        self.__name__ = name
        self.__module__ = "os"  # so that it can be pickled

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._function(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self.__name__


def listdir(path: Any = None) -> list[Any]:
    return [name for name in _listdir(path) if not _is_placeholder(path, name)]


class _Entries:
    """As what `os.scandir` returns."""

    def __init__(self, path: Any = None) -> None:
        self._path = path
        self._entries = _scandir(path)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        while True:
            entry = next(self._entries)
            if not _is_placeholder(self._path, entry.name):
                return entry

    def __enter__(self) -> _Entries:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries.close()


def stat_(path: Any, **keywords: Any) -> os.stat_result:
    return _unless_placeholder(path, _stat(path, **keywords))


def lstat(path: Any, **keywords: Any) -> os.stat_result:
    return _unless_placeholder(path, _lstat(path, **keywords))


def _unless_placeholder(path: Any, state: os.stat_result) -> os.stat_result:
    is_named_device = stat.S_ISCHR(state.st_mode) and not isinstance(path, int)
    if is_named_device and os.path.basename(os.fsdecode(path)) in _names:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))
    return state


def _is_placeholder(folder: Any, name: Any) -> bool:
    name = os.fsdecode(name)
    if name not in _names:
        return False
    if isinstance(folder, int):
        folder = f"/proc/self/fd/{folder}"
    path = os.path.join(os.fsdecode(folder or "."), name)
    try:
        if name == ".claude":  # the sandbox makes it, to hold placeholders
            return _OWN_FOLDER in _listdir(path) and not listdir(path)
        return name == _OWN_FOLDER or stat.S_ISCHR(_lstat(path).st_mode)
    except OSError:
        return False
