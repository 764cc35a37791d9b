"""A case's values on their way from files to `Case`, with the place of each and the problems so far."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import Any

from pytest_plugin_eval.errors import LoadError, Problem, did_you_mean, has_error, place_of
from pytest_plugin_eval.reading.documents import Document, Key, Severity
from pytest_plugin_eval.reading.folders import names_in


class Draft:
    """A case while it is being read.

    Readers `take` values into it, a later one in place of an earlier, and `report` what is wrong.
    At the end, `finish` raises all the problems together.
    """

    def __init__(self, file: Path, line: int | None = None) -> None:
        self.file = file
        self.values: dict[str, Any] = {}
        self.problems: list[Problem] = []
        self.inherited: dict[str, Path] = {}  # becomes `Case.inherited`
        self._in_defaults: set[str] = set()
        self._line = line
        self._origins: dict[Key, tuple[Document, tuple[Key, ...]]] = {}

    def take(self, document: Document, *keys: str, value: object) -> None:
        """Set the field that the last key names, in place of any earlier value.

        An empty value takes back what a `defaults.yaml` said of the field.
        """
        field = keys[-1]
        takes_back_a_default = value is None and field in self._in_defaults
        self.drop(field)
        if not takes_back_a_default:
            self.values[field] = value
            self._origins[field] = (document, keys)

    def inherit(self, document: Document, *keys: str, value: object) -> None:
        """Like `take`, for a value of a `defaults.yaml`."""
        self.take(document, *keys, value=value)
        self._in_defaults.add(keys[-1])
        if keys[-1] in self.values:
            self.inherited[keys[-1]] = document.path

    def drop(self, field: str) -> None:
        """Forget the field's value, so that it has its default."""
        self.values.pop(field, None)
        self.inherited.pop(field, None)
        self._origins.pop(field, None)

    def take_body(self, document: Document, field: str) -> None:
        """Set a field to the text below a Markdown file's frontmatter."""
        self.values[field] = document.body
        self._origins[field] = (document, ())

    def folder_of(self, field: str) -> Path:
        """The folder that the field's paths start from: that of the file in which it is written."""
        if field not in self._origins:
            return self.file.parent
        document, _ = self._origins[field]
        return document.path.parent

    def locate(self, message: str, /, *keys: Key) -> Problem:
        """An error at the line of the value under these keys, the first of which is a field's name."""
        if not keys or keys[0] not in self._origins:
            return Problem(path=self.file, line=self._line, message=message)
        document, written = self._origins[keys[0]]
        if not written:
            return Problem(path=document.path, line=document.body_line, message=message)
        return document.problem(message, *written, *keys[1:])

    def report(self, message: str, *keys: Key, severity: Severity = "error") -> None:
        """Add a problem, at the place that `locate` gives."""
        self.problems.append(dataclasses.replace(self.locate(message, *keys), severity=severity))

    def finish(self) -> tuple[Problem, ...]:
        """Return the warnings. If there is an error, raise it with the warnings, which may explain it."""
        problems = sorted(dict.fromkeys(self.problems), key=place_of)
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
    if want_folder and not os.path.isdir(path):
        raise ValueError(f"{written!r} is not a folder; name a folder in {folder.name}/")
    if not want_folder and not os.path.isfile(path):
        raise ValueError(f"{written!r} is not a file; name a file in {folder.name}/")
    return path
