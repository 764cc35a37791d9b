"""Finds the mistakes in a case that show once its tools, mocks, graders and arms are planned."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from pytest_plugin_eval.engine.min_delta import min_delta_problems
from pytest_plugin_eval.errors import LoadError, Problem, did_you_mean, has_error
from pytest_plugin_eval.grading.grade import passes_on_nothing
from pytest_plugin_eval.grading.grader import Grader
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.lint.problems import lint

if TYPE_CHECKING:
    from pytest_plugin_eval.engine.plan import Plan


def mistakes_in(
    plan: Plan, settings: Settings, *, all_graders_loaded: bool, hook_fills_workspace: bool
) -> list[Problem]:
    case = plan.case
    problems = lint(
        case,
        settings=settings,
        granted_tools=plan.grants.available,
        mcp_tools=plan.mocks.tool_names,
        programs=plan.mocks.program_names,
        two_arms=plan.ablation.drops_indicators,
        prepared_workspace=hook_fills_workspace,
        withheld=plan.grants.withheld,
        python_graders=[grader.python for grader in plan.graders if grader.python],
    )
    for message in _errors_in_names(plan, all_graders_loaded):
        problems.append(Problem(path=case.file, message=message))
    problems += min_delta_problems(case, settings, plan.ablation)
    if settings.scripted and all_graders_loaded:
        problems += _unknown_votes(plan)
    if not has_error(problems):
        for message in _warnings(plan):
            problems.append(Problem(path=case.file, message=message, severity="warning"))
    return problems


def _errors_in_names(plan: Plan, all_graders_loaded: bool) -> Iterator[str]:
    names = [grader.name for grader in plan.graders]
    for name in sorted(set(names)):
        if names.count(name) > 1:
            yield f"two graders are named {name!r}; rename one"
    if not all_graders_loaded:  # a grader that seems to be missing may be in the file that did not load
        return
    for name in plan.bar.required:
        if name not in names:
            yield f"`required` names no grader of this case: {name!r}{did_you_mean(name, names)}"
    if not names:
        yield "no graders; mark a function in graders/*.py with @grader"


def _unknown_votes(plan: Plan) -> list[Problem]:
    from pytest_plugin_eval.suite.script_file import unknown_votes

    names = [grader.name for grader in plan.graders]
    with contextlib.suppress(LoadError):  # loading the scripts reports it
        return list(dict.fromkeys(unknown_votes(plan.case, plan.arms, plan.combination.suffix, names)))
    return []


def _warnings(plan: Plan) -> Iterator[str]:
    if plan.grants.not_granted:
        yield f"not granted: {', '.join(plan.grants.not_granted)}; see --eval-allow-tools"
    yield from plan.ablation.warnings
    if not plan.case.is_routing and _passes_an_idle_run(plan.graders):
        yield "every scored grader passes when the agent does nothing; add one that checks what it must do"


def _passes_an_idle_run(graders: Sequence[Grader]) -> bool:
    """Whether doing nothing is sure to get full marks. The user's own code is not run to find out."""
    scored = [grader for grader in graders if not grader.with_only]
    if not scored or any(grader.python or grader.judged for grader in scored):
        return False
    return all(map(passes_on_nothing, scored))
