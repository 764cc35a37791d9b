"""The list of the types of grader, and the ways to find one by its name."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, ValidationError

from pytest_plugin_eval.grading.spec import GraderSpec
from pytest_plugin_eval.grading.types.baseline import BaselineGrader
from pytest_plugin_eval.grading.types.expectation import ExpectationGrader
from pytest_plugin_eval.grading.types.file_exists import FileExistsGrader
from pytest_plugin_eval.grading.types.llm import LlmGrader
from pytest_plugin_eval.grading.types.regex import RegexGrader
from pytest_plugin_eval.grading.types.route import RouteGrader
from pytest_plugin_eval.grading.types.tool_order import ToolOrderGrader
from pytest_plugin_eval.grading.types.tool_used import ToolUsedGrader

# Error messages offer them in this order.
GRADER_TYPES: list[type[GraderSpec]] = [
    RegexGrader,
    ToolUsedGrader,
    ToolOrderGrader,
    FileExistsGrader,
    LlmGrader,
    BaselineGrader,
    ExpectationGrader,
    RouteGrader,
]


def written_types() -> dict[str, type[GraderSpec]]:
    """The types that a case's files may use, by the value of `type`."""
    return {_name_of(kind): kind for kind in GRADER_TYPES if kind.in_case_files}


def written_grader() -> Any:
    """The annotation against which a grader in a case's file is validated."""
    return _union_of(tuple(written_types().values()))


def stored_spec(name: str, type_name: str, config: Mapping[str, Any]) -> GraderSpec | None:
    """Rebuild a grader from a result document. Returns None if its type or its settings are not ours."""
    for kind in GRADER_TYPES:
        if _name_of(kind) != type_name:
            continue
        values = {"name": name}
        for key, value in config.items():
            if key in kind.model_fields and value is not None:
                values[key] = value
        try:
            return kind.model_validate(values)
        except ValidationError:
            return None
    return None


@functools.cache
def _name_of(kind: type[GraderSpec]) -> str:
    return str(kind.model_fields["type"].default)


@functools.cache
def _union_of(kinds: tuple[type[GraderSpec], ...]) -> Any:
    # Cached because a validator is built once for each annotation object.
    return Annotated[functools.reduce(operator.or_, kinds), Field(discriminator="type")]
