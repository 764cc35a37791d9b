"""Chooses a case's arms, and the graders on which they can fairly be compared."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pytest_plugin_eval.engine.named_parts import part_asked_for
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.python.functions import PythonGrader
from pytest_plugin_eval.grading.spec import specs_of
from pytest_plugin_eval.mocks.loading import MockSet
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.results.scoring import NO_FAIR_GRADER
from pytest_plugin_eval.settings import Settings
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
    """Decide how a case is compared.

    A baseline is paid for only when it can give a fair Δ, or when the user asks for it.
    """
    is_asked_for = settings.ablation == "with-without"
    if not case.plugins and (is_asked_for or settings.against or settings.min_delta is not None):
        raise UserError(
            'a Δ was asked for, but no plugin was found; add `plugins: ["../.."]` or pass --eval-plugin'
        )
    indicators = _indicators(case, mocks, python)
    one_arm = Ablation(indicators=indicators)
    if not case.plugins or settings.ablation == "none":
        return one_arm
    # An edited description is a common cause of a regression, so that gate compares routing prompts too.
    if case.is_routing and not (settings.against and settings.fail_on_regression):
        return one_arm

    baseline = Arm.AGAINST if settings.against else Arm.WITHOUT
    names = [spec.name for spec in case.graders] + [grader.name for grader in python]
    two_arms = replace(one_arm, arms=(Arm.WITH, baseline), drops_indicators=len(indicators) < len(names))
    if baseline.has_plugin:
        return two_arms  # both arms can meet every grader
    if case.history_file and not is_asked_for:
        if case.baseline_prompt:
            unused = "baseline_prompt is not used: with a history_file, pass --eval-ablation with-without"
            return replace(one_arm, warnings=(unused,))
        return one_arm

    scored = names
    if two_arms.drops_indicators:
        scored = [name for name in names if name not in indicators]
    settled = _settled_in_baseline(plugin_parts(case, mocks), python)
    outside_delta = tuple(name for name in scored if name in settled)
    two_arms = replace(two_arms, outside_delta=outside_delta)
    unknown_command = _why_the_baseline_cannot_follow(case, own_skills)
    if scored and settled.issuperset(scored):
        reason = NO_FAIR_GRADER
        if is_asked_for:
            return replace(two_arms, no_delta_because=reason)
    elif unknown_command:
        reason = unknown_command
        if is_asked_for:
            return replace(two_arms, warnings=(reason,))
    else:
        return two_arms
    return replace(two_arms, arms=(Arm.WITH,), outside_delta=(), no_delta_because=reason)


def plugin_parts(case: Case, mocks: MockSet) -> PluginOnly:
    shared = mocks.for_arm(with_plugin=False).names
    return PluginOnly(case=case, plugin_mocks=mocks.tool_names - shared, shared_mocks=shared)


def case_for_arm(case: Case, arm: Arm) -> Case:
    """The case with the prompt that this arm is given."""
    if case.baseline_prompt and not arm.has_plugin:
        return replace(case, prompt=case.baseline_prompt)
    return case


def _indicators(case: Case, mocks: MockSet, python: Sequence[PythonGrader]) -> tuple[str, ...]:
    names = []
    for spec in specs_of(case):
        if spec.is_indicator(mocks_are_plugin_only=mocks.plugin_only):
            names.append(spec.name)
    for grader in python:
        if grader.arm == "with-only":
            names.append(grader.name)
    return tuple(names)


def _settled_in_baseline(plugin_only: PluginOnly, python: Sequence[PythonGrader]) -> set[str]:
    """The graders whose verdict is known in advance for a run without the plugin.

    With `arm: both`, the author asks for the arms to be compared on such a grader all the same.
    """
    settled = set()
    for spec in specs_of(plugin_only.case):
        has_nothing_to_read = spec.reads == "mock_calls" and not plugin_only.shared_mocks
        if has_nothing_to_read or (spec.arm != "both" and spec.needs_plugin(plugin_only)):
            settled.add(spec.name)
    for grader in python:
        if grader.arm != "both" and plugin_only.is_needed_by_python(grader.source):
            settled.add(grader.name)
    return settled


def _why_the_baseline_cannot_follow(case: Case, own_skills: Sequence[str]) -> str | None:
    """Name a part of the plugin that the baseline would be asked to run."""
    messages = [(case.baseline_prompt or case.prompt, "set baseline_prompt to ask it in plain words")]
    messages += [(reply.say, "write that reply in plain words") for reply in case.replies]
    for text, advice in messages:
        part = part_asked_for(text, case, own_skills)
        if part:
            return f"the baseline has no {part}; {advice}"
    return None
