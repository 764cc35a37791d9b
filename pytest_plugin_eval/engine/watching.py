"""Sets up a case's graders so that it shows when a run had no chance to meet one, or to miss it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from pytest_plugin_eval.engine.arms import plugin_parts
from pytest_plugin_eval.grading.grader import Grader
from pytest_plugin_eval.grading.missing_tools import missing_tools
from pytest_plugin_eval.grading.python.inputs import texts_used_by
from pytest_plugin_eval.grading.spec import specs_of
from pytest_plugin_eval.model.arm import Arm

if TYPE_CHECKING:
    from pytest_plugin_eval.engine.plan import Plan


def watched_graders(plan: Plan, *, is_scripted: bool) -> tuple[Grader, ...]:
    """The plan's graders, each told what its runs may lack.

    The judge's questions do not depend on the arms, so that a regrade with other arms finds its votes.
    """
    case = plan.case
    parts = None
    if case.plugins:
        parts = plugin_parts(case, plan.mocks)
    missing = missing_tools(case, plan.grants, is_scripted=is_scripted)
    specs = {spec.name: spec for spec in specs_of(case)}
    graders = []
    for grader in plan.graders:
        written = grader.python or specs[grader.name]
        is_compared = Arm.WITHOUT in plan.arms and not grader.with_only and written.arm != "both"
        is_a_gate = grader.name in (*plan.bar.required, *plan.bar.must_fire)
        watched = replace(grader, plugin_parts=parts, may_leave_delta=is_compared, is_a_gate=is_a_gate)
        if grader.python and is_compared:
            watched = replace(watched, texts=texts_used_by(grader.python, case.suite.eval_dir))
        is_about_firing = not grader.python and specs[grader.name].only_counts_skill_calls
        if watched.counts and not is_about_firing:
            watched = replace(watched, missing_tools=missing, grades_work=not case.is_routing)
        graders.append(watched)
    return tuple(graders)
