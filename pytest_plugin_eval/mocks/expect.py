"""`expect:`, the guards on a call's input."""

from __future__ import annotations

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
    path: str
    kind: Literal["type", "regex", "literals"]
    values: tuple[str, ...]  # a type's name; a pattern and its flags; or the texts allowed

    def objection(self, value: object) -> str | None:
        first = self.values[0]
        if self.kind == "type":
            return None if type(value) in _TYPES[first] else f"is not of type {first}"
        text = as_text(value) if is_scalar(value) else None
        if self.kind == "regex":
            found = text is not None and javascript.search(first, text, self.values[1]) is not None
            return None if found else f"does not match /{first}/{self.values[1]}"
        if text in self.values:
            return None
        return f"is not one of [{', '.join(self.values)}]" if self.values[1:] else f"is not {compact(first)}"


def violation(guards: Iterable[Guard], arguments: Mapping[str, Any]) -> str | None:
    """Why the first guard that refuses this input does so."""
    for guard in guards:
        value = lookup(arguments, guard.path)
        if objection := guard.objection(value):
            return f"the input breaks `expect`: {guard.path} = {shown(value)} {objection}"
    return None


def read_guards(document: Document, problems: list[Problem]) -> tuple[Guard, ...]:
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
        if isinstance(value, str) and (meant := _OTHER_LANGUAGES_TYPES.get(value)):
            message = (
                f"expect.{path}: {value!r} is not a type, so only that very text passes; "
                f"write {meant} ({', '.join(_TYPES)}), or [{value}] if the text is meant"
            )
            problems.append(document.problem(message, *keys, severity="warning"))

    if isinstance(expect := document.data.get("expect"), dict):
        read(expect, "expect")
    return tuple(guards)


def _guard(path: str, value: object) -> Guard:
    if isinstance(value, str) and value in _TYPES:
        return Guard(path=path, kind="type", values=(value,))
    if isinstance(value, str) and (regex := _REGEX.fullmatch(value)):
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
    if any(isinstance(member, float) and member - member != 0 for member in members):
        raise ValueError("JSON has no infinity and no NaN; give a finite number")
    return Guard(path=path, kind="literals", values=tuple(map(as_text, members)))


def _check_regex(pattern: str, flags: str) -> None:
    written = f"/{pattern}/{flags}"
    as_literal = f"if it is plain text, such as a path, write ['{written}']"
    if set(flags) - set("is"):
        raise ValueError(f"{written} reads as a regex, whose only flags are i and s; {as_literal}")
    if message := javascript.regex_error(pattern, flags):
        raise ValueError(f"{message}; {as_literal}")
    if re.search(r"[()|\\]", _ESCAPE_OR_CLASS.sub("", pattern)):
        raise ValueError(
            f"{written}: a guard's regex has no groups, `|`, lookaround or backreferences; "
            "list the values that are allowed, or escape the character"
        )
