"""Gives a row of `routing.yaml` or of an eval file the fields and graders of the `defaults.yaml` above it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from pytest_plugin_eval.errors import LoadError, Problem
from pytest_plugin_eval.grading.spec import GraderSpec
from pytest_plugin_eval.model.case import Case, Source
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.model.tools import READ_TOOLS
from pytest_plugin_eval.suite.case_builder import build_case
from pytest_plugin_eval.suite.defaults import defaults_for
from pytest_plugin_eval.suite.draft import Draft
from pytest_plugin_eval.suite.field_places import take_defaults
from pytest_plugin_eval.suite.grader_files import Graders
from pytest_plugin_eval.suite.workspace_folder import clash_with

ROUTING_THRESHOLD = 0.5
# A routing case has one arm, and its run ends at the choice of a skill. So it takes no graders either.
_NOT_FOR_ROUTING = ("required", "min_delta", "agent", "baseline_prompt", "replies", "user", "max_replies")


def row_case(
    draft: Draft,
    place: Problem,
    suite: Suite,
    *,
    name: str,
    source: Source,
    prompt: str,
    graders: Sequence[GraderSpec],
) -> Case:
    """The case of the row that is written at `place`. Raises `LoadError` if the draft has an error."""
    is_routing = source in ("routing", "trigger_eval")
    defaults = defaults_for(draft.file.parent, suite.eval_dir)
    take_defaults(draft, defaults)
    shared = Graders(draft)
    shared.places.update({grader.name: place for grader in graders})
    if is_routing:
        for field in _NOT_FOR_ROUTING:
            draft.drop(field)
    else:
        shared.add_listed(defaults.documents)

    case = build_case(draft, suite, name=name, source=source, checked_prompt=prompt)
    case = replace(
        case,
        graders=(*graders, *shared.specs),
        grader_places=shared.places,
        key_places={**case.key_places, **shared.key_places, "prompt": place},
        allowed_tools=tuple(dict.fromkeys((*READ_TOOLS, "Skill", *case.allowed_tools))),
    )
    if not is_routing:
        return case
    if case.gates.threshold is None:
        case = replace(case, gates=replace(case.gates, threshold=ROUTING_THRESHOLD))
    return replace(case, tags=tuple(dict.fromkeys(("routing", *case.tags))))


def check_inputs_fit(case: Case, names: Iterable[str]) -> None:
    """Raise `LoadError` if one of a row's files cannot be written over the workspace that it inherited."""
    if case.workspace is None:
        return
    clash = clash_with(case.workspace, names)
    if clash:
        message = f"file {clash!r} and the workspace need one name for a file and a folder; rename one"
        raise LoadError(case.problem_at("prompt", message))


def with_own(case: Case, **values: Any) -> Case:
    """The case with values that its row states, in place of any that it inherited. None is not stated."""
    stated = {field: value for field, value in values.items() if value is not None}
    inherited = {field: file for field, file in case.inherited.items() if field not in stated}
    return replace(case, inherited=inherited, **stated)


def with_fallbacks(case: Case, **values: Any) -> Case:
    """The case with values that hold for its kind of row, unless `defaults.yaml` gave it others."""
    unset = {field: value for field, value in values.items() if field not in case.inherited}
    return replace(case, **unset)
