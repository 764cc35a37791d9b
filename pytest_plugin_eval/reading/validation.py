"""Validates a user's values with pydantic, and puts its errors into plain words."""

from __future__ import annotations

import functools
import re
import reprlib
from typing import TYPE_CHECKING, Any, Literal, Protocol, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError

from pytest_plugin_eval.errors import LoadError, Problem, did_you_mean, place_of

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
_MAY_HOLD_SECRETS = frozenset({"env", "plugin_options"})
_short = reprlib.Repr()
_short.maxstring = 60
_short.maxlevel = 2


class Locate(Protocol):
    """Places a message at the value under these keys."""

    def __call__(self, message: str, /, *keys: Key) -> Problem: ...


def validate(model: Any, value: Any, locate: Locate) -> Any:
    """The validated value, or `LoadError` with one problem for each place that is wrong."""
    try:
        return validator_of(model).validate_python(value)
    except ValidationError as failure:
        errors = failure.errors(include_url=False)
    by_place: dict[tuple[Key, ...], list[tuple[ErrorDetails, list[str]]]] = {}
    for error in errors:
        keys, known = _follow(error, model, value)
        by_place.setdefault(keys, []).append((error, known))
    # Of a union's branches, the one that got furthest is the one that the author meant.
    passed = set()
    for keys in by_place:
        for length in range(len(keys)):
            passed.add(keys[:length])
    problems = []
    for keys, found in by_place.items():
        if keys not in passed:
            first_error, _ = found[0]
            problems.append(locate(_message(keys, found), *keys, *_discriminator(first_error)))
    raise LoadError(*sorted(problems, key=place_of))


def unknown(what: str, word: str, choices: list[str]) -> str:
    """The message for a word that is not among the choices. It names the nearest, or else all of them."""
    advice = did_you_mean(word, choices)
    if choices and not advice:
        advice = f"; choose from {', '.join(choices)}"
    return f"unknown {what} {_short.repr(word)}{advice}"


@functools.cache
def validator_of(model: Any) -> TypeAdapter[Any]:
    """Built once for each model, since that takes far longer than validating."""
    return TypeAdapter(model)


def _follow(error: ErrorDetails, model: Any, value: Any) -> tuple[tuple[Key, ...], list[str]]:
    """Follow an error's location through the user's value.

    Returns the keys on the way, and the keys that would be valid in place of the last one.
    pydantic puts labels for a union's branches into a location too; those are left out.
    """
    keys: list[Key] = []
    known: list[str] = []
    models = _models_in(model)
    for position, part in enumerate(error["loc"], 1):
        is_last = position == len(error["loc"])
        if len(models) > 1 and not is_last:
            branch = [each for each in models if part in _labels(each)]
            if branch:
                models = branch
                continue
        if isinstance(value, dict) and (part in value or (is_last and error["type"] == "missing")):
            value = value.get(part)
        elif isinstance(value, list | tuple) and isinstance(part, int) and part < len(value):
            value = value[part]
        else:
            continue
        keys.append(part)
        annotations = _annotations_by_key(models)
        known = list(annotations)
        if part in annotations:
            models = _models_in(annotations[str(part)])
    return tuple(keys), known


def _annotations_by_key(models: list[type[BaseModel]]) -> dict[str, Any]:
    annotations = {}
    for model in models:
        for name, field in model.model_fields.items():
            annotations[field.alias or name] = field.annotation
    return annotations


def _models_in(annotation: Any) -> list[type[BaseModel]]:
    """The pydantic models that a type is or holds."""
    if get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    models = []
    for argument in get_args(annotation):
        models += _models_in(argument)
    return models


def _labels(model: type[BaseModel]) -> list[object]:
    """What pydantic may call this model as a branch of a union: its name, or one of its literal values."""
    labels: list[object] = [model.__name__]
    for field in model.model_fields.values():
        if get_origin(field.annotation) is Literal:
            labels += get_args(field.annotation)
    return labels


def _discriminator(error: ErrorDetails) -> list[str]:
    """The key that chooses a union's branch, if the error is about that key. Otherwise nothing."""
    return _quoted(error.get("ctx", {}).get("discriminator", ""))[:1]


def _quoted(text: str) -> list[str]:
    return re.findall(r"'([^']*)'", text)


def _message(keys: tuple[Key, ...], found: list[tuple[ErrorDetails, list[str]]]) -> str:
    """One message for all the errors at one place. A union gives one error for each branch."""
    for error, known in found:
        if error["type"] not in _EXPECTED:
            return _particular_message(keys, error, known)
    expected = []
    for error, _ in found:
        expected.append(_EXPECTED[error["type"]].format_map(error.get("ctx", {})))
    first_error, _ = found[0]
    given = first_error["input"]
    choices = " or ".join(dict.fromkeys(expected))
    if given is not None and not _MAY_HOLD_SECRETS.isdisjoint(keys):
        # The value is not quoted: it is not known as a secret until the case has loaded.
        advice = "; write `NAME: value`" if "a mapping" in expected else _advice(given, expected)
        return f"{_subject(keys)} must be {choices}{advice}"
    return f"{_subject(keys)} must be {choices}, not {_shown(given)}{_advice(given, expected)}"


def _particular_message(keys: tuple[Key, ...], error: ErrorDetails, known: list[str]) -> str:
    """The message for an error that is not about a value's type or range."""
    context = error.get("ctx", {})
    match error["type"]:
        case "extra_forbidden":
            return unknown("key", str(keys[-1]), known)
        case "missing":
            return f"{_subject(keys)} is missing; add it"
        case "union_tag_invalid":
            return unknown(_discriminator(error)[0], context["tag"], _quoted(context["expected_tags"]))
        case "union_tag_not_found":
            return f"{context['discriminator']} is missing; add it"
        case "string_too_short" | "too_short" if context["min_length"] == 1:
            return f"{_subject(keys)} must not be empty"
        case "value_error" if _path(keys):
            return f"{_subject(keys)}: {context['error']}"
        case "value_error":
            return str(context["error"])
    return f"{_subject(keys)}: {error['msg']}"


def _path(keys: tuple[Key, ...]) -> str:
    """The keys as in `graders[0].type`."""
    path = ""
    for key in keys:
        if isinstance(key, int):
            path += f"[{key}]"
        else:
            path += f".{key}"
    return path.removeprefix(".")


def _subject(keys: tuple[Key, ...]) -> str:
    path = _path(keys)
    if not path:
        return "this"
    if not _MAY_HOLD_SECRETS.isdisjoint(keys):
        path = re.sub(r"([=: ]).+", r"\1...", path, flags=re.DOTALL)  # YAML reads `{NAME=value}` as one key
    return _short.repr(path)


def _shown(value: object) -> str:
    if value is None:
        return "empty"
    if isinstance(value, list):
        return "a list"
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, bool):
        return str(value).lower()
    return _short.repr(value)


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
