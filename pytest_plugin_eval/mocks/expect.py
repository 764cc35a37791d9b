"""`expect:`, the guards on a call's input."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pytest_plugin_eval import javascript
from pytest_plugin_eval.errors import Problem
from pytest_plugin_eval.mocks.values import as_text, compact, is_scalar, lookup, shown
from pytest_plugin_eval.reading.documents import Document

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
}
_OTHER_LANGUAGES_TYPES = {
    **dict.fromkeys(["integer", "int", "float"], "number"),
    "str": "string",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
    "any": "a type",
    **{name.capitalize(): name for name in _TYPES},
}
_REGEX = re.compile(r"/(.+)/([a-z]*)", re.DOTALL)
_ESCAPE_OR_CLASS = re.compile(r"\\[^1-9k]|\[(?:\\.|[^\]\\])*+\]", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Guard:
    """What one field of a call's input must be."""

    path: str
    kind: Literal["type", "regex", "literals"]
    values: tuple[str, ...]  # a type's name; a pattern and its flags; or the texts allowed

    def objection(self, value: object) -> str | None:
        """Say what is wrong with the field's value. None if it passes."""
        if self.kind == "type":
            if type(value) in _TYPES[self.values[0]]:
                return None
            return f"is not of type {self.values[0]}"
        text = as_text(value) if is_scalar(value) else None
        if self.kind == "regex":
            pattern, flags = self.values
            if text is not None and javascript.search(pattern, text, flags) is not None:
                return None
            return f"does not match /{pattern}/{flags}"
        if text in self.values:
            return None
        if len(self.values) == 1:
            return f"is not {compact(self.values[0])}"
        return f"is not one of [{', '.join(self.values)}]"


def violation(guards: Iterable[Guard], arguments: Mapping[str, Any]) -> str | None:
    """Why the first guard that refuses this input does so."""
    for guard in guards:
        value = lookup(arguments, guard.path)
        objection = guard.objection(value)
        if objection:
            return f"the input breaks `expect`: {guard.path} = {shown(value)} {objection}"
    return None


def read_guards(document: Document, problems: list[Problem]) -> tuple[Guard, ...]:
    """Read the guards in a mock's frontmatter. What is wrong with them is added to `problems`."""
    guards = []

    def read(value: object, *keys: str) -> None:
        path = ".".join(keys[1:])
        if isinstance(value, dict):
            for key, inner in value.items():
                read(inner, *keys, key)
            return
        try:
            guards.append(_guard(path, value))
        except ValueError as error:
            problems.append(document.problem(f"expect.{path}: {error}", *keys))
        if isinstance(value, str) and value in _OTHER_LANGUAGES_TYPES:
            meant = _OTHER_LANGUAGES_TYPES[value]
            message = (
                f"expect.{path}: {value!r} is not a type, so only that very text passes; "
                f"write {meant} ({', '.join(_TYPES)}), or [{value}] if the text is meant"
            )
            problems.append(document.problem(message, *keys, severity="warning"))

    expect = document.data.get("expect")
    if isinstance(expect, dict):
        read(expect, "expect")
    return tuple(guards)


def _guard(path: str, value: object) -> Guard:
    """Make the guard that a value of `expect` stands for. Raises `ValueError` if it stands for none."""
    if isinstance(value, str):
        if value in _TYPES:
            return Guard(path=path, kind="type", values=(value,))
        regex = _REGEX.fullmatch(value)
        if regex:
            _check_regex(*regex.groups())
            return Guard(path=path, kind="regex", values=regex.groups())
    if value is None:
        raise ValueError(
            "is empty; give a type, a /regex/, a value (in quotes, if it starts with #) or a list"
        )
    members = value if isinstance(value, list) else [value]
    if not members:
        raise ValueError("no input can be one of an empty list; add the values that are allowed")
    if not all(map(is_scalar, members)):
        raise ValueError(f"a list holds only texts, numbers and booleans; reach into an array with {path}.0")
    if any(isinstance(member, float) and not math.isfinite(member) for member in members):
        raise ValueError("JSON has no infinity and no NaN; give a finite number")
    return Guard(path=path, kind="literals", values=tuple(map(as_text, members)))


def _check_regex(pattern: str, flags: str) -> None:
    written = f"/{pattern}/{flags}"
    as_literal = f"if it is plain text, such as a path, write ['{written}']"
    if set(flags) - set("is"):
        raise ValueError(f"{written} reads as a regex, whose only flags are i and s; {as_literal}")
    message = javascript.regex_error(pattern, flags)
    if message:
        raise ValueError(f"{message}; {as_literal}")
    if re.search(r"[()|\\]", _ESCAPE_OR_CLASS.sub("", pattern)):
        raise ValueError(
            f"{written}: a guard's regex has no groups, `|`, lookaround or backreferences; "
            "list the values that are allowed, or escape the character"
        )
