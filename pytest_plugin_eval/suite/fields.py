"""Checks the values of a case's fields against the rules that `Case` declares."""

from __future__ import annotations

import functools
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, create_model

from pytest_plugin_eval.errors import Problem, gathering
from pytest_plugin_eval.model.case import FIELDS
from pytest_plugin_eval.model.case_rules import ValueRule
from pytest_plugin_eval.reading.documents import Key
from pytest_plugin_eval.reading.validation import validate
from pytest_plugin_eval.suite.draft import Draft
from pytest_plugin_eval.suite.layout import as_list, as_words


def valid_values(draft: Draft) -> dict[str, Any]:
    """The written values that follow their rules, by field. The others become problems of the draft.

    So one wrong value does not keep the others from being checked against the disk.
    """
    accepted = dict(draft.values)

    def locate(message: str, /, *keys: Key) -> Problem:
        accepted.pop(str(keys[0]), None)
        return draft.locate(message, *keys)

    with gathering(draft.problems):
        return _values_of(validate(_model(), draft.values, locate))
    return _values_of(_model().model_validate(accepted))


@functools.cache
def type_of(field: str) -> Any:
    """The pydantic type of one field, for a reader that checks it alone with `Document.validate`."""
    return _annotation(FIELDS[field].declaration.rule)


@functools.cache
def _model() -> type[BaseModel]:
    """A pydantic model of all fields. Each is optional here; `Case` has the defaults."""
    definitions: dict[str, Any] = {}
    for name in FIELDS:
        definitions[name] = (type_of(name), None)
    return create_model("CaseFields", __config__=ConfigDict(extra="forbid", strict=True), **definitions)


def _annotation(rule: ValueRule) -> Any:
    base = rule.type
    if rule.item and rule.type is list:
        base = list[_annotation(rule.item)]  # type: ignore[misc]
    elif rule.item:
        base = dict[str, _annotation(rule.item)]  # type: ignore[misc]

    limits: dict[str, Any] = {"ge": rule.minimum, "le": rule.maximum, "min_length": rule.min_length}
    if rule.is_number:
        limits["strict"] = True
    if rule.is_number and rule.type is not int:
        limits["allow_inf_nan"] = False
    annotation = Annotated[base, Field(**limits)]  # type: ignore[valid-type]

    steps: list[object] = []
    if rule.comma_separated:
        steps.append(BeforeValidator(as_words))
    elif rule.type is list:
        steps.append(BeforeValidator(as_list))
    if rule.check:
        steps.append(AfterValidator(rule.check))
    if steps:
        return Annotated[annotation, *steps]
    return annotation


def _values_of(validated: BaseModel) -> dict[str, Any]:
    """The fields that were written, as `Case` keeps them. Empty text counts as not written."""
    values = {}
    for name, value in validated:
        if name not in validated.model_fields_set or value == "":
            continue
        values[name] = value
        if isinstance(value, list):
            values[name] = tuple(value)
    return values
