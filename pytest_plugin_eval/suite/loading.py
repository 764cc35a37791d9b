"""Lists the cases of a file by name and tags, and loads each in full on demand.

Picking one case out of thousands must not load the others. So the modules that check a case, and with
them pydantic, are imported only when one is loaded.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_plugin_eval.errors import LoadError, Problem, gathering
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.reading.documents import Document, read_markdown, read_yaml
from pytest_plugin_eval.reading.folders import names_in
from pytest_plugin_eval.suite import layout
from pytest_plugin_eval.suite.defaults import defaults_for


@dataclass(kw_only=True, eq=False)
class CaseEntry:
    """A case as selection sees it. It is checked and built only when `load` is first called."""

    name: str
    file: Path
    suite: Suite
    tags: tuple[str, ...] | None  # None when they cannot be read
    build: Callable[[], Case] = field(repr=False)
    line: int | None = None  # in a file of many cases

    def load(self) -> Case:
        """The case, with its warnings in `Case.warnings`. Raises `LoadError` if it has an error."""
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
    problem = _misplaced(file, suite)
    if problem is None:
        return [_folder_entry(file, suite)]
    folder = file.parent
    if folder.name == "graders":
        folder = folder.parent
    return [broken_entry(folder.name, file, suite, problem)]


def case_from_fields(fields: Mapping[str, Any], *, name: str, file: Path, line: int, suite: Suite) -> Case:
    """A case written in Python, without its body. Its paths are relative to the folder of `file`."""
    from pytest_plugin_eval.suite.case_builder import python_case

    return python_case(fields, name=name, file=file, line=line, suite=suite)


def _folder_entry(file: Path, suite: Suite) -> CaseEntry:
    """The case of a folder that has a `prompt.md`, a `case.yaml` or both."""
    names = names_in(file.parent)
    prompt_name, settings_name = layout.find(layout.PROMPT_FILE, names), layout.find(layout.CASE_FILE, names)
    problems: list[Problem] = []
    prompt: Document | None = None
    settings: Document | None = None
    if prompt_name:
        with gathering(problems):
            prompt = read_markdown(file.parent / prompt_name)
    if settings_name:
        with gathering(problems):
            settings = _read_settings(file.parent / settings_name)

    merged: dict[str, Any] = {}
    for document in (settings, prompt):
        if document and document.data:
            merged.update(document.data)
    name = file.parent.name
    if merged.get("name") and isinstance(merged["name"], str):
        name = merged["name"]

    group = file.parent
    if group != suite.eval_dir:
        group = group.parent
    defaults = defaults_for(group, suite.eval_dir)

    def build() -> Case:
        from pytest_plugin_eval.suite.case_files import load_case

        return load_case(
            file, suite, name=name, defaults=defaults, prompt=prompt, settings=settings, unreadable=problems
        )

    if problems:
        tags = None
    elif "tags" in merged:
        tags = layout.as_tags(merged["tags"])
        if merged["tags"] is None and defaults.sets("tags"):  # it takes them back
            tags = ()
    else:
        tags = defaults.tags()
    return CaseEntry(name=name, file=file, suite=suite, tags=tags, build=build)


def _read_settings(file: Path) -> Document:
    settings = read_yaml(file)
    if not isinstance(settings.data, dict | None):
        raise LoadError(settings.problem("must be `key: value` lines, with a space after each colon"))
    return settings


def _misplaced(file: Path, suite: Suite) -> Problem | None:
    """The problem of a file that looks like part of a case, if no case can be read from it where it is."""
    for name in file.parent.parts[len(suite.eval_dir.parts) :]:
        if name in layout.RESERVED_FOLDERS:
            message = f"a folder named {name!r} is kept for {name} and cannot hold cases; rename it"
            return Problem(path=file, message=message)
    if layout.canonical(file.name) in (layout.PROMPT_FILE, layout.CASE_FILE):
        return None
    if file.parent.name == "graders":
        message = (
            "has graders but no prompt.md or case.yaml; add one, "
            "or start the folder's name with _ if it is not a case"
        )
        return Problem(path=file.parent.parent, message=message)
    message = f"is not a name that a case is read from; rename it to {layout.meant_for(file.name)}"
    return Problem(path=file, message=message)


def _collection_entries(file: Path, suite: Suite) -> list[CaseEntry]:
    from pytest_plugin_eval.suite.rows.files import rows_in

    try:
        rows = rows_in(file, suite)
    except LoadError as error:
        return [broken_entry(file.stem, file, suite, *error.problems)]
    defaults = defaults_for(file.parent, suite.eval_dir)
    entries = []
    for row in rows:
        tags = defaults.tags(row.tags)
        entries.append(
            CaseEntry(name=row.name, file=file, suite=suite, tags=tags, build=row.build, line=row.line)
        )
    return entries


def broken_entry(name: str, file: Path, suite: Suite, *problems: Problem) -> CaseEntry:
    """An entry that fails to load, with these problems."""

    def build() -> Case:
        raise LoadError(*problems)

    return CaseEntry(name=name, file=file, suite=suite, tags=None, build=build)
