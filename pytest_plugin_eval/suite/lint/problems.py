"""Finds the mistakes in a case that loads, before they cost a run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_plugin_eval.errors import Problem, has_error
from pytest_plugin_eval.grading.python.functions import PythonGrader
from pytest_plugin_eval.grading.spec import GraderSpec, Mistake, specs_of
from pytest_plugin_eval.grading.targets import WrittenTarget
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.grants import split_rules
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.lint import tool_names, under_test
from pytest_plugin_eval.suite.lint.exchanges import why_out_of_reach
from pytest_plugin_eval.suite.lint.run_setup import RunSetup
from pytest_plugin_eval.suite.lint.sought_calls import CallLinter
from pytest_plugin_eval.suite.lint.withheld import python_graders_in_need, why_it_needs_a_grant


class _NoLimits:
    """The `RunLimits` of a run that may do anything. What a grader cannot do even then is its own fault."""

    def why_no_call_to(self, tool: str) -> None:
        return None

    def why_no_new_file(self) -> None:
        return None

    def why_unreadable(self, target: WrittenTarget) -> None:
        return None


def lint(
    case: Case,
    *,
    settings: Settings,
    granted_tools: frozenset[str],
    mcp_tools: frozenset[str],
    two_arms: bool,
    programs: frozenset[str] = frozenset(),
    prepared_workspace: bool = False,
    withheld: tuple[str, ...] = (),
    python_graders: Sequence[PythonGrader] = (),
) -> list[Problem]:
    """Return a case's errors and warnings, less those already in `case.warnings`.

    `granted_tools` are the built-in tools that a run will have, and `mcp_tools` the mocked ones.
    `programs` are the commands that have a stand-in.
    `prepared_workspace` says that something other than the case may put files in the workspace.
    `withheld` are the rules that the case lists and the user did not grant.
    """
    setup = RunSetup(
        case=case,
        settings=settings,
        granted_tools=granted_tools,
        mcp_tools=mcp_tools,
        programs=programs,
        two_arms=two_arms,
        prepared_workspace=prepared_workspace,
        withheld=withheld,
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
    problems += python_graders_in_need(python_graders, setup)
    return problems


def _case_problems(setup: RunSetup) -> Iterator[Problem]:
    """Check the case's own fields."""
    case, settings = setup.case, setup.settings
    if case.scaffold_script and not (settings.scaffold or settings.regrade):  # a regrade starts none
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
    """Report the graders that no run can pass or no run can fail."""
    scored = {spec.name for spec in setup.scored_graders()}
    for spec in specs:
        mistake = _settled_verdict(setup, spec, is_scored=spec.name in scored)
        if mistake and mistake.severity == "warning" and spec.name in scored and not setup.case_can_fail():
            mistake = Mistake(None, f"no grader of this case can fail; {mistake.message}")
        if mistake:
            yield _placed(setup.case, spec, mistake)


def _settled_verdict(setup: RunSetup, spec: GraderSpec, *, is_scored: bool) -> Mistake | None:
    """It is an error if a missing grant settles the verdict, or if a mistake would count in the score."""
    subject = f"grader {spec.name!r}"
    reason = why_it_needs_a_grant(spec, setup)
    if reason:
        return Mistake(None, f"{subject} {reason}")
    reason = spec.why_it_cannot_pass(setup)
    if reason and spec.name in setup.case.gates.required:
        return Mistake(None, f"required {subject} cannot pass: {reason}")
    if reason:
        return Mistake(None, f"{subject} cannot pass: {reason}", "error" if is_scored else "warning")
    reason = spec.why_it_cannot_fail(setup)
    if reason and is_scored and spec.why_it_cannot_fail(_NoLimits()):
        return Mistake(None, f"{subject} cannot fail: {reason}")
    if reason:  # as when it forbids a tool that the case does not list either
        return Mistake(None, f"{subject} cannot fail: {reason}", "warning")
    return None


def _placed(case: Case, spec: GraderSpec, mistake: Mistake) -> Problem:
    """Put a mistake at the line of its key, or else at its grader, or else at the case's file."""
    place = case.key_places.get(f"graders.{spec.name}.{mistake.key}") or case.grader_places.get(spec.name)
    if place is None:
        return Problem(path=case.file, message=mistake.message, severity=mistake.severity)
    return Problem(path=place.path, line=place.line, message=mistake.message, severity=mistake.severity)
