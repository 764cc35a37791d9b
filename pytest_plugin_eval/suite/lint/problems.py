"""Finds the mistakes in a case that loads, before they cost a run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_plugin_eval.errors import Problem, has_error
from pytest_plugin_eval.grading.spec import GraderSpec, Mistake, specs_of
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.grants import split_rules
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.lint import tool_names, under_test
from pytest_plugin_eval.suite.lint.exchanges import why_out_of_reach
from pytest_plugin_eval.suite.lint.run_setup import RunSetup
from pytest_plugin_eval.suite.lint.sought_calls import CallLinter


def lint(
    case: Case,
    *,
    settings: Settings,
    granted_tools: frozenset[str],
    mcp_tools: frozenset[str],
    two_arms: bool,
    programs: frozenset[str] = frozenset(),
    prepared_workspace: bool = False,
) -> list[Problem]:
    """Return a case's errors and warnings, less those already in `case.warnings`.

    `granted_tools` are the built-in tools that a run will have, and `mcp_tools` the mocked ones.
    `programs` are the commands that have a stand-in.
    `prepared_workspace` says that something other than the case may put files in the workspace.
    """
    setup = RunSetup(
        case=case,
        settings=settings,
        granted_tools=granted_tools,
        mcp_tools=mcp_tools,
        programs=programs,
        two_arms=two_arms,
        prepared_workspace=prepared_workspace,
    )
    problems = list(_case_problems(setup))
    call_linter = CallLinter(case, mcp_tools, programs)
    sound = []
    for spec in specs_of(case):
        mistakes = [*call_linter.lint(spec), *spec.lint()]
        out_of_reach = why_out_of_reach(case, spec.name, spec.exchange)
        if out_of_reach:
            mistakes.append(Mistake("exchange", out_of_reach))
        found = [_placed(case, spec, mistake) for mistake in mistakes]
        problems += found
        if not has_error(found):
            sound.append(spec)
    problems += _settled_verdicts(setup, sound)
    return problems


def _case_problems(setup: RunSetup) -> Iterator[Problem]:
    """Check the case's own fields."""
    case, settings = setup.case, setup.settings
    if case.scaffold_script and not settings.scaffold:
        message = (
            f"the case needs {case.scaffold_script.name}, which runs as you, outside the sandbox; "
            "read it, then pass --eval-scaffold"
        )
        yield case.problem_at("scaffold_script", message)
    if settings.ablation == "with-without" and not case.plugins:
        message = (
            "--eval-ablation with-without needs a plugin, and none encloses the case; "
            "set `plugins:` or pass --eval-plugin"
        )
        yield case.problem_at("plugins", message)
    has_bash = "Bash" in setup.granted_tools
    for field, text in under_test.missing_parts(case, has_bash=has_bash, real_servers=settings.real_servers):
        yield case.problem_at(field, text)
    for value in case.allowed_tools:
        for rule in split_rules(value):
            name = rule.partition("(")[0]
            meant = tool_names.meant_built_in(name)
            if meant:
                yield case.problem_at("allowed_tools", f"unknown tool {name!r}; did you mean {meant!r}?")


def _settled_verdicts(setup: RunSetup, specs: Sequence[GraderSpec]) -> Iterator[Problem]:
    """Report the graders that no run can pass or no run can fail. It is an error if that fails the case."""
    failing = {}
    for spec in specs:
        reason = spec.why_it_cannot_pass(setup)
        if reason:
            failing[spec.name] = reason
    falls_short = setup.falls_short(failing)
    scored = {spec.name for spec in setup.scored_graders()}
    for spec in specs:
        subject = f"grader {spec.name!r}"
        reason = failing.get(spec.name) or spec.why_it_cannot_fail(setup)
        if not reason:
            continue
        if spec.name not in failing:
            mistake = Mistake(None, f"{subject} cannot fail: {reason}", "warning")
        elif spec.name in setup.case.gates.required:
            mistake = Mistake(None, f"required {subject} cannot pass: {reason}")
        elif falls_short and spec.name in scored:
            outcome = f"so the case cannot reach its threshold of {setup.threshold:g}"
            mistake = Mistake(None, f"{subject} cannot pass, {outcome}: {reason}")
        else:
            mistake = Mistake(None, f"{subject} cannot pass: {reason}", "warning")
        yield _placed(setup.case, spec, mistake)


def _placed(case: Case, spec: GraderSpec, mistake: Mistake) -> Problem:
    """Put a mistake at the line of its key, or else at its grader, or else at the case's file."""
    place = case.key_places.get(f"graders.{spec.name}.{mistake.key}") or case.grader_places.get(spec.name)
    if place is None:
        return Problem(path=case.file, message=mistake.message, severity=mistake.severity)
    return Problem(path=place.path, line=place.line, message=mistake.message, severity=mistake.severity)
