"""What the controller knows of a case. Under xdist it collects nothing, so a worker tells it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_plugin_eval.engine.plan import Plan
from pytest_plugin_eval.errors import Problem
from pytest_plugin_eval.grading.python.inputs import hash_python_inputs
from pytest_plugin_eval.grading.settings import GraderSpec, RouteGrader
from pytest_plugin_eval.host.redaction import Redactor
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.case import Suite
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.fingerprint import hash_of
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.plugin.survey import hash_file, hash_folder
from pytest_plugin_eval.results.document import CaseResult, GraderDefinition, LoadProblem, Route, RunResult
from pytest_plugin_eval.results.gaps import NOT_SELECTED
from pytest_plugin_eval.results.scoring import Bar
from pytest_plugin_eval.suite.case_inputs import content_inputs

NOT_STARTED = "not started"


@dataclass(frozen=True, kw_only=True)
class Outline:
    result: CaseResult  # the ledger fills it in
    bar: Bar = field(default_factory=Bar)
    slots: tuple[Slot, ...] = ()
    own_skills: list[str] = field(default_factory=list)
    mocked: str = ""  # the MCP servers and what stands in for them
    errors: list[LoadProblem] = field(default_factory=list)


def outline_plan(plan: Plan, asked_for: Sequence[Slot]) -> Outline:
    case = plan.case
    definitions = [*map(_definition, case.graders)] + [
        GraderDefinition(
            name=grader.name,
            type="python",
            weight=grader.weight,
            grader_markdown=grader.python.source,
            config={"arm": grader.python.arm} if grader.python.arm else {},
        )
        for grader in plan.graders
        if grader.python
    ]
    context = [path and hash_file(path) for path in (case.scaffold_script, case.history_file)]
    context += [*map(hash_folder, case.add_dirs), plan.mocks.digest, case.append_system_prompt]
    context += content_inputs(case)
    # With the helpers beside Python graders, which decide verdicts too.
    python_files = [
        hash_file(path) for file in case.python_grader_files[:1] for path in sorted(file.parent.glob("*.py"))
    ]
    limits = (case.max_turns, case.timeout_seconds, case.allowed_tools, case.disallowed_tools, dict(case.env))
    route = next((spec for spec in case.graders if isinstance(spec, RouteGrader)), None)
    result = CaseResult(
        name=case.name,
        dir=os.path.relpath(case.folder, case.suite.root),
        source=case.source,
        prompt_markdown=case.prompt,
        model=case.model,
        runs_per_case=case.runs,
        timeout_seconds=case.timeout_seconds,
        max_turns=case.max_turns,
        graders=definitions,
        arms={
            arm: [_placeholder(slot, asked_for) for slot in plan.slots if slot.arm == arm]
            for arm in plan.arms
        },
        advisories=[str(warning) for warning in plan.warnings] or None,
        id=plan.id,
        tags=list(case.tags),
        plugins=[plugin.name for plugin in case.plugins],
        threshold=plan.bar.threshold,
        content_hash=hash_of(
            [case.prompt, limits, context + python_files, [each.model_dump() for each in definitions]]
        ),
        python_hash=_python_hash(plan, [case.prompt, limits, context], definitions),
        route=Route(skill=route.skill, fires=route.fires) if route else None,
    )
    return Outline(
        result=result,
        bar=plan.bar,
        slots=tuple(asked_for),
        own_skills=plan.own_skills,
        mocked=plan.mocks.note,
    )


def outline_error(id: str, name: str, file: Path, suite: Suite, problems: Sequence[Problem]) -> Outline:
    errors = [problem for problem in problems if problem.severity == "error"]
    result = CaseResult(
        name=name,
        dir=os.path.relpath(file.parent, suite.root),
        source={".md": "prose", ".py": "python"}.get(file.suffix, "case_yaml"),
        arms={Arm.WITH: []},
        advisories=[str(problem) for problem in problems if problem not in errors] or None,
        id=id,
        status="error",
        reasons=[str(error) for error in errors],
        plugins=[suite.plugin.name] if suite.plugin else [],
    )
    return Outline(
        result=result,
        errors=[
            LoadProblem(
                case=name,
                file=os.path.relpath(error.path, suite.root),
                line=error.line,
                message=error.message,
            )
            for error in errors
        ],
    )


def _python_hash(plan: Plan, situation: object, definitions: Sequence[GraderDefinition]) -> str | None:
    """Like the content hash, with what Python graders really use in place of their source text."""
    eval_dir = plan.case.suite.eval_dir
    inputs = [hash_python_inputs(grader.python, eval_dir) for grader in plan.graders if grader.python]
    if not inputs:
        return None
    return hash_of(
        [situation, inputs, [each.model_dump(exclude={"grader_markdown"}) for each in definitions]]
    )


def _definition(spec: GraderSpec) -> GraderDefinition:
    config = spec.model_dump(exclude={"name", "type", "weight"}, exclude_none=True)
    return GraderDefinition(
        name=spec.name,
        type=spec.type,
        weight=spec.weight,
        grader_markdown=config.get("criteria"),
        config=config,
    )


def _placeholder(slot: Slot, asked_for: Sequence[Slot]) -> RunResult:
    if slot in asked_for:
        return RunResult(number=slot.number, ending=Ending.INTERRUPTED, error=NOT_STARTED)
    return RunResult(number=slot.number, ending=Ending.SKIPPED, error=NOT_SELECTED)


def redacted(outline: Outline) -> Outline:
    """A case's own files may hold a credential, as a check for leaks does."""
    redactor = Redactor()
    case = outline.result
    written = case.model_dump(include={"prompt_markdown", "graders", "advisories", "reasons"})
    if (safe := redactor.quoting(written)) == written:
        return outline
    errors = [each.model_copy(update={"message": redactor.quoting(each.message)}) for each in outline.errors]
    return replace(outline, result=CaseResult.model_validate(case.model_dump() | safe), errors=errors)
