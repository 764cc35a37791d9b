"""Cases by name first, and in full on demand: picking one out of thousands should not load the others."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_plugin_eval.errors import LoadError, Problem
from pytest_plugin_eval.model.case import Case, Suite
from pytest_plugin_eval.reading.documents import Document, read_markdown, read_yaml
from pytest_plugin_eval.reading.folders import names_in
from pytest_plugin_eval.suite import layout


@dataclass(kw_only=True, eq=False)
class CaseEntry:
    name: str
    file: Path
    suite: Suite
    tags: tuple[str, ...] | None  # None when they cannot be read
    build: Callable[[], Case] = field(repr=False)
    line: int | None = None  # in a file of many cases

    def load(self) -> Case:
        """Raises `LoadError` with every error. A case that loads has its warnings in `Case.warnings`."""
        if isinstance(self._outcome, Case):
            return self._outcome
        raise LoadError(*self._outcome)

    @functools.cached_property
    def _outcome(self) -> Case | tuple[Problem, ...]:
        try:
            return self.build()
        except LoadError as error:
            return error.problems


def entries_in(file: Path, suite: Suite) -> list[CaseEntry]:
    """The cases of a file that discovery found. What is wrong with one comes out when it is loaded."""
    is_case_file = file.suffix.lower() == ".md" or layout.meant_for(file.name)
    if not is_case_file:
        return _collection_entries(file, suite)
    names = names_in(file.parent)
    if problem := _misplaced(file, suite):
        folder = file.parent.parent if file.parent.name == "graders" else file.parent
        return [broken_entry(folder.name, file, suite, problem)]

    problems: list[Problem] = []
    documents: list[Document | None] = []
    for wanted, read in ((layout.PROMPT_FILE, read_markdown), (layout.CASE_FILE, read_yaml)):
        try:
            name = layout.find(wanted, names)
            documents.append(read(file.parent / name) if name else None)
        except LoadError as error:
            problems += error.problems
            documents.append(None)
    prompt, settings = documents
    if settings and not isinstance(settings.data, dict | None):
        problems.append(settings.problem("must be `key: value` lines, with a space after each colon"))
        settings = None
    merged: dict[str, Any] = {**((settings and settings.data) or {}), **(prompt.data if prompt else {})}
    name = merged.get("name")
    name = name if name and isinstance(name, str) else file.parent.name

    def build() -> Case:
        from pytest_plugin_eval.suite.case_files import load_case

        return load_case(file, suite, name=name, prompt=prompt, settings=settings, unreadable=problems)

    tags = None if problems else _tags(merged.get("tags", []))
    return [CaseEntry(name=name, file=file, suite=suite, tags=tags, build=build)]


def case_from_fields(fields: Mapping[str, Any], *, name: str, file: Path, line: int, suite: Suite) -> Case:
    """A case written in Python, with no graders. Its paths are relative to the folder of `file`."""
    from pytest_plugin_eval.suite.case_files import python_case

    return python_case(fields, name=name, file=file, line=line, suite=suite)


def _tags(value: object) -> tuple[str, ...] | None:
    tags = layout.as_words(value)
    return tuple(tags) if isinstance(tags, list) and all(isinstance(tag, str) for tag in tags) else None


def _misplaced(file: Path, suite: Suite) -> Problem | None:
    groups = file.parent.parts[len(suite.eval_dir.parts) :]
    if reserved := next((name for name in groups if name in layout.RESERVED_FOLDERS), None):
        message = f"a folder named {reserved!r} is kept for {reserved} and cannot hold cases; rename it"
    elif layout.canonical(file.name) in (layout.PROMPT_FILE, layout.CASE_FILE):
        return None
    elif file.parent.name == "graders":
        message = (
            "has graders but no prompt.md or case.yaml; add one, "
            "or start the folder's name with _ if it is not a case"
        )
        return Problem(path=file.parent.parent, message=message)
    else:
        message = f"is not a name that a case is read from; rename it to {layout.meant_for(file.name)}"
    return Problem(path=file, message=message)


def _collection_entries(file: Path, suite: Suite) -> list[CaseEntry]:
    from pytest_plugin_eval.suite.rows.files import rows_in

    try:
        rows = rows_in(file, suite)
    except LoadError as error:
        return [broken_entry(file.stem, file, suite, *error.problems)]
    return [
        CaseEntry(name=row.name, file=file, suite=suite, tags=row.tags, build=row.build, line=row.line)
        for row in rows
    ]


def broken_entry(name: str, file: Path, suite: Suite, *problems: Problem) -> CaseEntry:
    def build() -> Case:
        raise LoadError(*problems)

    return CaseEntry(name=name, file=file, suite=suite, tags=None, build=build)
