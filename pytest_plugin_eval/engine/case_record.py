"""Describes a planned case, or one that did not load, for the ledger."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from pytest_plugin_eval.agent.inputs.workspace_recipe import workspace_data
from pytest_plugin_eval.engine.plan import Plan
from pytest_plugin_eval.engine.records import CaseRecord
from pytest_plugin_eval.errors import Problem
from pytest_plugin_eval.grading.python.inputs import hash_python_inputs
from pytest_plugin_eval.grading.spec import GraderSpec, specs_of
from pytest_plugin_eval.model.fingerprint import hash_of
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.plugin.survey import hash_file, hash_folder
from pytest_plugin_eval.results.document import CaseResult, GraderDefinition, LoadProblem, Route
from pytest_plugin_eval.suite.case_inputs import content_inputs

_SOURCE_BY_SUFFIX = {".md": "prose", ".py": "python"}


def record_case(
    plan: Plan,
    selected_slots: Sequence[Slot],
    warnings: Sequence[Problem],
    hooks: Sequence[Callable[..., object]] = (),
) -> CaseRecord:
    """The record of a case that will run. `hooks` are those of its conftests that fill or judge its runs."""
    case = plan.case
    definitions = _definitions(plan)
    context = [path and hash_file(path) for path in (case.scaffold_script, case.history_file)]
    context += [*map(hash_folder, case.add_dirs), plan.mocks.digest, case.append_system_prompt]
    context += content_inputs(case)
    limits = (case.max_turns, case.timeout_seconds, case.allowed_tools, case.disallowed_tools, dict(case.env))
    data = workspace_data(case, hooks)
    description = CaseResult(
        name=case.name,
        dir=os.path.relpath(case.folder, case.suite.root),
        source=case.source,
        prompt_markdown=case.prompt,
        model=case.model,
        agent=case.agent,
        runs_per_case=case.runs,
        timeout_seconds=case.timeout_seconds,
        max_turns=case.max_turns,
        graders=definitions,
        advisories=[str(warning) for warning in warnings] or None,
        id=plan.id,
        tags=list(case.tags),
        plugins=[plugin.name for plugin in case.plugins],
        threshold=plan.bar.threshold,
        content_hash=_hash_of_any_checkout(
            [case.prompt, limits, context + _python_files(plan), [each.model_dump() for each in definitions]]
        ),
        python_hash=_python_hash(plan, [case.prompt, limits, context], definitions),
        data_hash=hash_of(data) if data else None,
        route=_route(plan),
    )
    return CaseRecord(
        description=description,
        bar=plan.bar,
        arms=plan.arms,
        slots=plan.slots,
        selected_slots=tuple(selected_slots),
        own_skills=tuple(plan.own_skills),
        mocked=plan.mocks.note,
        inherited=case.inherited,
    )


def record_load_error(
    id: str, name: str, file: Path, suite: Suite, problems: Sequence[Problem], tags: Sequence[str]
) -> CaseRecord:
    """The record of a case that cannot run, since one of its problems is an error."""
    reasons, advisories, load_errors = [], [], []
    for problem in problems:
        if problem.severity != "error":
            advisories.append(str(problem))
            continue
        reasons.append(str(problem))
        path = os.path.relpath(problem.path, suite.root)
        load_errors.append(LoadProblem(case=name, file=path, line=problem.line, message=problem.message))
    description = CaseResult(
        name=name,
        dir=os.path.relpath(file.parent, suite.root),
        source=_SOURCE_BY_SUFFIX.get(file.suffix, "case_yaml"),
        advisories=advisories or None,
        id=id,
        status="error",
        reasons=reasons,
        tags=list(tags),
        plugins=[suite.plugin.name] if suite.plugin else [],
    )
    return CaseRecord(description=description, load_errors=tuple(load_errors))


def _route(plan: Plan) -> Route | None:
    route = plan.case.route
    if route:
        return Route(skill=route.skill, fires=route.fires)
    return None


def _python_files(plan: Plan) -> list[str]:
    """Hashes of the Python graders' files, and of the helpers beside them, which decide verdicts too."""
    files = plan.case.python_grader_files
    if not files:
        return []
    return [hash_file(path) for path in sorted(files[0].parent.glob("*.py"))]


def _definitions(plan: Plan) -> list[GraderDefinition]:
    definitions = [_definition(spec) for spec in specs_of(plan.case)]
    for grader in plan.graders:
        if grader.python:
            settings = {"arm": grader.python.arm, "exchange": grader.exchange}
            definition = GraderDefinition(
                name=grader.name,
                type="python",
                weight=grader.weight,
                grader_markdown=grader.python.source,
                config={key: value for key, value in settings.items() if value},
            )
            definitions.append(definition)
    return definitions


def _python_hash(plan: Plan, situation: object, definitions: Sequence[GraderDefinition]) -> str | None:
    """Like the content hash, with what Python graders really use in place of their source text."""
    eval_dir = plan.case.suite.eval_dir
    inputs = [hash_python_inputs(grader.python, eval_dir) for grader in plan.graders if grader.python]
    if not inputs:
        return None
    return _hash_of_any_checkout(
        [situation, inputs, [each.model_dump(exclude={"grader_markdown"}) for each in definitions]]
    )


def _hash_of_any_checkout(inputs: list[object]) -> str:
    """A checkout with CRLF holds the same case."""
    return hash_of(_with_lf(inputs))


def _with_lf(value: object) -> object:
    match value:
        case str():
            return value.replace("\r\n", "\n")
        case list():
            return list(map(_with_lf, value))
        case dict():
            return {key: _with_lf(each) for key, each in value.items()}
    return value


def _definition(spec: GraderSpec) -> GraderDefinition:
    config = spec.model_dump(exclude={"name", "type", "weight"}, exclude_none=True)
    return GraderDefinition(
        name=spec.name,
        type=spec.type,
        weight=spec.weight,
        grader_markdown=config.get("criteria"),
        config=config,
    )
