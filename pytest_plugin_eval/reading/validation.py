"""pydantic's verdict on a user's values, in plain words."""

from __future__ import annotations

import functools
import re
import reprlib
from typing import TYPE_CHECKING, Any, Literal, Protocol, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError

from pytest_plugin_eval.errors import LoadError, Problem, did_you_mean

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

    from pytest_plugin_eval.reading.documents import Key

_EXPECTED = {
    "string_type": "text",
    "int_type": "a whole number",
    "float_type": "a number",
    "finite_number": "a finite number",
    "bool_type": "true or false",
    "list_type": "a list",
    "tuple_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
    "model_attributes_type": "a mapping",
    "literal_error": "{expected}",
    "greater_than": "more than {gt:g}",
    "greater_than_equal": "at least {ge:g}",
    "less_than": "less than {lt:g}",
    "less_than_equal": "at most {le:g}",
}
_short = reprlib.Repr()
_short.maxstring = 60
_short.maxlevel = 2


class Locate(Protocol):
    """Places a message at the value under these keys."""

    def __call__(self, message: str, /, *keys: Key) -> Problem: ...


def validate(model: Any, value: Any, locate: Locate) -> Any:
    """The validated value, or `LoadError` with one problem for each place that is wrong."""
    try:
        return _adapter(model).validate_python(value)
    except ValidationError as failure:
        errors = failure.errors(include_url=False)
    by_place: dict[tuple[Key, ...], list[tuple[ErrorDetails, list[str]]]] = {}
    for error in errors:
        keys, known = _follow(error, model, value)
        by_place.setdefault(keys, []).append((error, known))
    # Of a union's branches, the one that got furthest is the one that the author meant.
    passed = {keys[:length] for keys in by_place for length in range(len(keys))}
    problems = [
        locate(_message(keys, found), *keys, *_discriminator(found[0][0]))
        for keys, found in by_place.items()
        if keys not in passed
    ]
    raise LoadError(*sorted(problems, key=lambda problem: (problem.path, problem.line or 0)))


def unknown(what: str, word: str, choices: list[str]) -> str:
    """Names the nearest choice, or all of them."""
    advice = did_you_mean(word, choices) or (choices and f"; choose from {', '.join(choices)}") or ""
    return f"unknown {what} {_short.repr(word)}{advice}"


@functools.cache
def _adapter(model: Any) -> TypeAdapter[Any]:
    return TypeAdapter(model)


def _follow(error: ErrorDetails, model: Any, value: Any) -> tuple[tuple[Key, ...], list[str]]:
    """The error's keys without pydantic's labels for union branches, and the keys valid beside the last."""
    keys: list[Key] = []
    known: list[str] = []
    models = _models_in(model)
    for position, part in enumerate(error["loc"], 1):
        last = position == len(error["loc"])
        branch = [model for model in models if part in _labels(model)] if len(models) > 1 else []
        if branch and not last:
            models = branch
        elif (isinstance(value, dict) and (part in value or (last and error["type"] == "missing"))) or (
            isinstance(value, list | tuple) and isinstance(part, int) and part < len(value)
        ):
            keys.append(part)
            value = value.get(part) if isinstance(value, dict) else value[int(part)]
            fields = {field.alias or name: field for m in models for name, field in m.model_fields.items()}
            known = list(fields)
            if part in fields:
                models = _models_in(fields[str(part)].annotation)
    return tuple(keys), known


def _models_in(annotation: Any) -> list[type[BaseModel]]:
    if get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for argument in get_args(annotation) for model in _models_in(argument)]


def _labels(model: type[BaseModel]) -> list[object]:
    annotations = (field.annotation for field in model.model_fields.values())
    return [model.__name__, *(tag for a in annotations if get_origin(a) is Literal for tag in get_args(a))]


def _discriminator(error: ErrorDetails) -> list[str]:
    return _quoted(error.get("ctx", {}).get("discriminator", ""))[:1]


def _quoted(text: str) -> list[str]:
    return re.findall(r"'([^']*)'", text)


def _message(keys: tuple[Key, ...], found: list[tuple[ErrorDetails, list[str]]]) -> str:
    error, known = next((pair for pair in found if pair[0]["type"] not in _EXPECTED), found[0])
    context = error.get("ctx", {})
    place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).removeprefix(".")
    subject = _short.repr(place) if place else "this"
    match error["type"]:
        case "extra_forbidden":
            return unknown("key", str(keys[-1]), known)
        case "missing":
            return f"{subject} is missing; add it"
        case "union_tag_invalid":
            return unknown(_discriminator(error)[0], context["tag"], _quoted(context["expected_tags"]))
        case "union_tag_not_found":
            return f"{context['discriminator']} is missing; add it"
        case "string_too_short" | "too_short" if context["min_length"] == 1:
            return f"{subject} must not be empty"
        case "value_error":
            return f"{subject}: {context['error']}" if place else str(context["error"])
        case kind if kind not in _EXPECTED:
            return f"{subject}: {error['msg']}"
    expected = [_EXPECTED[each["type"]].format_map(each.get("ctx", {})) for each, _ in found]
    given = error["input"]
    return f"{subject} must be {' or '.join(dict.fromkeys(expected))}, not {_shown(given)}" + _advice(
        given, expected
    )


def _shown(value: object) -> str:
    if value is None:
        return "empty"
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a mapping"
    return str(value).lower() if isinstance(value, bool) else _short.repr(value)


def _advice(given: object, expected: list[str]) -> str:
    if given is None:
        return "; give it a value (in quotes, if it starts with #) or leave it out"
    if "text" in expected:
        return "; put it in quotes"
    if not isinstance(given, str):
        return ""
    if re.fullmatch(r"-?[0-9.]+|true|false", given) and "a mapping" not in expected:
        return "; take the quotes off"
    return did_you_mean(given, _quoted(" ".join(expected)))
