"""Chooses a case's arms, and the graders on which they can fairly be compared."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.python.functions import PythonGrader
from pytest_plugin_eval.mocks.loading import MockSet
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.lint.indicators import with_only
from pytest_plugin_eval.suite.lint.plugin_only import PluginOnly


@dataclass(frozen=True, kw_only=True)
class Ablation:
    """How a case is compared. Graders are given by name."""

    arms: tuple[Arm, ...] = (Arm.WITH,)
    indicators: tuple[str, ...] = ()  # they say that the plugin was used, not that the work was good
    # Indicators leave the score, as in any two-arm case. This also holds when only the baseline was dropped.
    drops_indicators: bool = False
    outside_delta: tuple[str, ...] = ()  # scored, but settled in the baseline
    no_delta_because: str | None = None
    warnings: tuple[str, ...] = ()


def choose_ablation(
    case: Case, settings: Settings, mocks: MockSet, python: Sequence[PythonGrader], own_skills: Sequence[str]
) -> Ablation:
    """A baseline is paid for only when it can give a fair Δ, or when the user asks for it."""
    is_asked_for = settings.ablation == "with-without"
    if not case.plugins and (is_asked_for or settings.against or settings.min_delta is not None):
        raise UserError(
            'a Δ was asked for, but no plugin was found; add `plugins: ["../.."]` or pass --eval-plugin'
        )
    indicators = [
        spec.name for spec in case.graders if with_only(spec, mocks_are_plugin_only=mocks.plugin_only)
    ]
    indicators += [grader.name for grader in python if grader.arm == "with-only"]
    one_arm = Ablation(indicators=tuple(indicators))
    if not case.plugins or case.is_routing or settings.ablation == "none":
        return one_arm

    names = [grader.name for grader in (*case.graders, *python)]
    drops_indicators = len(indicators) < len(names)
    if settings.against:
        return replace(one_arm, arms=(Arm.WITH, Arm.AGAINST), drops_indicators=drops_indicators)
    if case.history_file and not is_asked_for:
        if case.baseline_prompt:
            unused = "baseline_prompt is not used: with a history_file, pass --eval-ablation with-without"
            return replace(one_arm, warnings=(unused,))
        return one_arm

    scored = [name for name in names if not (drops_indicators and name in indicators)]
    settled = _settled_in_baseline(case, mocks, python)
    ablation = replace(
        one_arm,
        arms=(Arm.WITH, Arm.WITHOUT),
        drops_indicators=drops_indicators,
        outside_delta=tuple(name for name in scored if name in settled),
    )
    command = _own_command(case.baseline_prompt or case.prompt, own_skills)
    if scored and settled.issuperset(scored):
        reason = "every scored grader looks for something that only the plugin has"
    elif command:
        reason = f"the baseline has no /{command}; set baseline_prompt to ask it in plain words"
        if is_asked_for:
            return replace(ablation, warnings=(reason,))
    else:
        return ablation
    if is_asked_for:
        return replace(ablation, no_delta_because=reason)
    return replace(ablation, arms=(Arm.WITH,), outside_delta=(), no_delta_because=reason)


def case_for_arm(case: Case, arm: Arm) -> Case:
    """The case as this arm is asked it."""
    if arm == Arm.WITHOUT and case.baseline_prompt:
        return replace(case, prompt=case.baseline_prompt)
    return case


def _settled_in_baseline(case: Case, mocks: MockSet, python: Sequence[PythonGrader]) -> set[str]:
    """`arm: both` is the author's wish to compare the arms on a grader all the same."""
    shared = mocks.for_arm(with_plugin=False).tool_names
    plugin_only = PluginOnly(case=case, plugin_mocks=mocks.tool_names - shared, shared_mocks=shared)
    settled = set()
    for spec in case.graders:
        if plugin_only.has_nothing_to_read(spec) or (spec.arm != "both" and plugin_only.settles(spec)):
            settled.add(spec.name)
    for grader in python:
        if (
            grader.arm != "both"
            and "assert_tool_" in grader.source
            and plugin_only.settles_python(grader.source)
        ):
            settled.add(grader.name)
    return settled


def _own_command(prompt: str, own_skills: Sequence[str]) -> str | None:
    """The plugin's command or skill that the prompt starts, as it was typed."""
    typed = re.match(r"\s*/(\S+)", prompt)
    if typed and any(typed[1] in (name, name.partition(":")[2]) for name in own_skills):
        return typed[1]
    return None
