"""A case's values on their way from files to `Case`, with the place of each and the problems so far."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_plugin_eval.errors import LoadError, Problem, did_you_mean, has_error
from pytest_plugin_eval.reading.documents import Document, Key, Severity
from pytest_plugin_eval.reading.folders import names_in


class Draft:
    def __init__(self, file: Path, line: int | None = None) -> None:
        self.file = file
        self.values: dict[str, Any] = {}
        self.problems: list[Problem] = []
        self._line = line
        self._origins: dict[Key, tuple[Document, tuple[Key, ...]]] = {}

    def take(self, document: Document, *keys: str, value: object) -> None:
        """Set the field that the last key names, in place of any earlier value."""
        self.values[keys[-1]] = value
        self._origins[keys[-1]] = (document, keys)

    def take_body(self, document: Document, field: str) -> None:
        self.values[field] = document.body
        self._origins[field] = (document, ())

    def locate(self, message: str, /, *keys: Key) -> Problem:
        """The first key is a field's name."""
        if not keys or keys[0] not in self._origins:
            return Problem(path=self.file, line=self._line, message=message)
        document, written = self._origins[keys[0]]
        if not written:
            return Problem(path=document.path, line=document.body_line, message=message)
        return document.problem(message, *written, *keys[1:])

    def report(self, message: str, *keys: Key, severity: Severity = "error") -> None:
        self.problems.append(dataclasses.replace(self.locate(message, *keys), severity=severity))

    @contextlib.contextmanager
    def gathering(self) -> Iterator[None]:
        """Carry on after a `LoadError`, so that one pass finds every problem."""
        try:
            yield
        except LoadError as error:
            self.problems += error.problems

    def finish(self) -> tuple[Problem, ...]:
        """The warnings. With an error among the problems it raises them all: one may explain another."""
        problems = sorted(dict.fromkeys(self.problems), key=lambda each: (each.path, each.line or 0))
        if has_error(problems):
            raise LoadError(*problems)
        return tuple(problems)


def path_in(folder: Path, written: str, *, want_folder: bool = False) -> Path:
    """The file or folder that a case names, or `ValueError`. It may be a link to somewhere else."""
    path = Path(os.path.normpath(folder / written))
    if not path.is_relative_to(folder):
        raise ValueError(f"{written!r} is outside {folder.name}/; move it in, or link to it from there")
    if not os.path.exists(path):
        if os.path.islink(path):
            raise ValueError(f"{written!r} links to {os.readlink(path)}, which does not exist; mend the link")
        advice = did_you_mean(path.name, names_in(path.parent)) or f"; paths start from {folder.name}/"
        raise ValueError(f"{written!r} does not exist{advice}")
    if not (os.path.isdir(path) if want_folder else os.path.isfile(path)):
        kind = "folder" if want_folder else "file"
        raise ValueError(f"{written!r} is not a {kind}; name a {kind} in {folder.name}/")
    return path
