"""A mock's body: `{{input.a.b}}` and `{{file:fixtures/{input.id}.json}}`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pytest_plugin_eval.errors import did_you_mean
from pytest_plugin_eval.mocks.values import MISSING, as_text, lookup, shown
from pytest_plugin_eval.reading.documents import Severity

FIXTURE_LIMIT_BYTES = 1024 * 1024

_PATH = r"[A-Za-z0-9_.-]+"
_FIELD = re.compile(rf"\{{input\.({_PATH})\}}")
_PLACEHOLDER = re.compile(
    rf"\{{\{{\s*+(?:input\.(?P<field>{_PATH})\s*+|file:(?P<file>(?:\{{input\.{_PATH}\}}|[^{{}}])++))\}}\}}"
)
_LOOKALIKE = re.compile(r"\{\{\s*+(?:inputs?|file)\b[^{}\n]{0,100}+\}\}", re.IGNORECASE)


class TemplateError(Exception):
    """The agent gets this as a tool error, so it is worded as `claude plugin eval` words it."""


def render(body: str, arguments: Mapping[str, Any], folder: Path) -> str:
    """Fill in a body's placeholders. What an input or a fixture brings in is never read as one."""

    def fill(match: re.Match[str]) -> str:
        if match["file"]:
            return _read_fixture(match["file"].strip(), arguments, folder)
        value = lookup(arguments, match["field"])
        if value is MISSING:
            return ""
        return as_text(value)

    return _PLACEHOLDER.sub(fill, body)


def mistakes(body: str, folder: Path) -> Iterator[tuple[int, str, Severity]]:
    """What is wrong whatever the input, each with its offset in the body."""
    for match in _PLACEHOLDER.finditer(body):
        name = (match["file"] or "").strip()
        if match["file"] and not _FIELD.search(name):
            try:
                _read_fixture(name, {}, folder)
            except TemplateError as error:
                yield match.start(), f"{error}{_fixture_advice(name, folder)}", "error"
        elif name and not os.path.isdir(folder / _fixed_part(name)):
            message = f"{match[0]}: there is no folder {_fixed_part(name)}/ beside this file; add it"
            yield match.start(), message, "error"
    for match in _LOOKALIKE.finditer(body):
        if not _PLACEHOLDER.fullmatch(match[0]):
            advice = "a placeholder looks like {{input.labels.0.name}} or {{file:fixtures/a.json}}"
            yield match.start(), f"{match[0]} is sent as it is written; {advice}", "warning"


def _read_fixture(pattern: str, arguments: Mapping[str, Any], folder: Path) -> str:
    name = _FIELD.sub(lambda match: _segment(match, arguments), pattern)
    label = f"{{{{file:{name}}}}}"
    path = Path(os.path.normpath(folder / name))
    try:
        if not path.is_relative_to(folder) or (name != pattern and _links_out(path, pattern, folder)):
            raise TemplateError(f"{label} names a path outside the mock's directory")
        if not path.is_file():
            raise FileNotFoundError
        size = path.stat().st_size
        if size > FIXTURE_LIMIT_BYTES:
            raise TemplateError(
                f"{label}: is {size} bytes, over the {FIXTURE_LIMIT_BYTES}-byte fixture limit"
            )
        return path.read_bytes().decode(errors="replace")
    except (OSError, ValueError):  # ValueError: a NUL in the name
        raise TemplateError(f"{label}: no such fixture") from None


def _segment(field: re.Match[str], arguments: Mapping[str, Any]) -> str:
    """Give an input's value as one part of a fixture's path, if it is a plain name."""
    given = value = lookup(arguments, field[1])
    while isinstance(value, list) and len(value) == 1:  # JavaScript makes "a" of ["a"]
        value = value[0]
    text = "" if value is MISSING or value is None else as_text(value)
    if not re.fullmatch(_PATH, text) or text in (".", ".."):
        raise TemplateError(f"{field[0]} = {shown(given)} is not a plain file-name segment")
    return text


def _links_out(path: Path, pattern: str, folder: Path) -> bool:
    """Whether the model's part of a path follows a link out. The author's part may follow any link."""
    target = Path(os.path.realpath(path))
    roots = (folder, os.path.normpath(folder / _fixed_part(pattern)))
    return not any(target.is_relative_to(os.path.realpath(root)) for root in roots)


def _fixed_part(pattern: str) -> str:
    """The folders of a fixture's path that come before any input."""
    return os.path.dirname(_FIELD.split(pattern)[0])


def _fixture_advice(name: str, folder: Path) -> str:
    if not Path(os.path.normpath(folder / name)).is_relative_to(folder):
        return "; move the file beside this mock, or link to it from there"
    if os.path.isfile(folder / name):
        return "; make it a readable file within that limit"
    files = (str(path.relative_to(folder)) for path in folder.rglob("*") if path.suffix != ".md")
    return did_you_mean(name, files) or "; paths start at this file's folder"
