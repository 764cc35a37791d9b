"""Finds and reads the `defaults.yaml` files above a case.

Listing cases needs their tags, so this module checks no value and does not import pydantic.
"""

from __future__ import annotations

import difflib
import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path

from pytest_plugin_eval.errors import LoadError, Problem, has_error
from pytest_plugin_eval.model.case import FIELDS
from pytest_plugin_eval.model.case_fields import Block
from pytest_plugin_eval.reading.documents import Document, parse_yaml, read_text, text_or_nothing
from pytest_plugin_eval.reading.folders import names_in
from pytest_plugin_eval.suite import layout

# Many tools' files have these too, so they do not show that a file is ours.
_COMMON_KEYS = ("name", "description", "prompt")
_OUR_KEYS = [key for key in (*FIELDS, "graders", *(block.value for block in Block)) if key]
_TELLING_KEYS = [key for key in _OUR_KEYS if key not in _COMMON_KEYS]
_HAS_TELLING_KEY = re.compile(rf"^\W*({'|'.join(_TELLING_KEYS)})\W*[:=]", re.MULTILINE)
_SLIP = 0.88  # as alike as `max-turns` is to `max_turns`, and more than `retries` is to `replies`
_NEAR_NAME = re.compile(r"defaults?\.ya?ml(\.txt)?", re.IGNORECASE)


@dataclass(frozen=True)
class Defaults:
    """The `defaults.yaml` files that apply to a case, the outermost first."""

    documents: tuple[Document, ...] = ()
    problems: tuple[Problem, ...] = ()  # of files that could not be used

    def sets(self, key: str) -> bool:
        """Whether any of the files has this key."""
        return any(key in document.data for document in self.documents)

    def tags(self, own: tuple[str, ...] = ()) -> tuple[str, ...] | None:
        """`own`, and then the tags of the nearest file that has any. None if they cannot be read."""
        if has_error(self.problems):
            return None
        for document in reversed(self.documents):
            if "tags" not in document.data:
                continue
            if document.data["tags"] is None:
                break
            tags = layout.as_tags(document.data["tags"])
            if tags is None:
                return None
            return tuple(dict.fromkeys((*own, *tags)))
        return own


def defaults_for(folder: Path, eval_dir: Path) -> Defaults:
    """The defaults of a case whose file is in this folder, which is a group or the eval directory."""
    documents: list[Document] = []
    problems: list[Problem] = []
    for group in layout.groups_down_to(folder, eval_dir):
        found = defaults_in(group)
        documents += found.documents
        problems += found.problems
    return Defaults(tuple(documents), tuple(problems))


def defaults_in(folder: Path) -> Defaults:
    """What this one folder's `defaults.yaml` says."""
    file = folder / layout.DEFAULTS_FILE
    if not os.path.lexists(file):
        names = _near_names(folder, _version_of(folder))
        name = layout.find(layout.DEFAULTS_FILE, names)
        if name is None:
            return Defaults(problems=_misnamed(folder, names))
        file = folder / name
    try:
        return _parse(file, read_text(file))
    except LoadError as error:
        return Defaults(problems=error.problems)


def looks_like_ours(file: Path) -> bool:
    """Whether a line of the file starts with one of our keys."""
    return bool(_HAS_TELLING_KEY.search(text_or_nothing(file)))


@functools.lru_cache(maxsize=256)
def _parse(file: Path, text: str) -> Defaults:
    """Thousands of cases may share a file, so each text is parsed once."""
    try:
        document = parse_yaml(text, file)
    except LoadError as error:
        if _HAS_TELLING_KEY.search(text):
            return Defaults(problems=error.problems)
        return _of_another_tool(file)
    if document.data is None or document.data == {}:
        return Defaults()
    if not isinstance(document.data, dict):
        if not _HAS_TELLING_KEY.search(text):
            return _of_another_tool(file)
        message = "must be `key: value` lines, with a space after each colon and no dash before them"
        return Defaults(problems=(document.problem(message),))
    if not _may_be_ours(list(map(str, document.data))):
        return _of_another_tool(file)
    return Defaults(documents=(document,))


def _may_be_ours(keys: list[str]) -> bool:
    """Whether it has one of our keys, or nothing but slips for them. Its other keys are then errors."""
    if any(key in _TELLING_KEYS for key in keys):
        return True
    return all(difflib.get_close_matches(key.lower(), _TELLING_KEYS, cutoff=_SLIP) for key in keys)


def _of_another_tool(file: Path) -> Defaults:
    message = (
        "is taken for another tool's file and not used, since it sets no field that cases can share; "
        "if it is meant for them, write fields such as `runs: 2` at its top level"
    )
    return Defaults(problems=(Problem(path=file, message=message, severity="warning"),))


def _misnamed(folder: Path, names: tuple[str, ...]) -> tuple[Problem, ...]:
    """Errors for files such as `defaults.yml`. Without their settings, the cases would be scored wrongly."""
    message = (
        f"is not read; rename it to {layout.DEFAULTS_FILE}, or to something else if it is another tool's"
    )
    problems = []
    for name in names:
        if looks_like_ours(folder / name):
            problems.append(Problem(path=folder / name, message=message))
    return tuple(problems)


def _version_of(folder: Path) -> int:
    try:
        return os.stat(folder).st_mtime_ns
    except OSError:
        return 0


@functools.lru_cache(maxsize=256)
def _near_names(folder: Path, version: int) -> tuple[str, ...]:
    """A folder of thousands of cases is listed once, and again only when its `version` changes."""
    return tuple(name for name in names_in(folder) if _NEAR_NAME.fullmatch(name))
