"""What the runs of a case show, taken together, about whether each arm had a chance."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.results.document import CaseResult, GraderResult


def graders_needing_plugin(case: CaseResult) -> list[str]:
    """The graders that were seen to look for a part of the plugin, unless a run did as well another way."""
    verdicts: dict[str, list[tuple[Arm, GraderResult]]] = defaultdict(list)
    for arm, grader in _scored_verdicts(case):
        verdicts[grader.name].append((arm, grader))
    return [name for name in verdicts if _needs_plugin(verdicts[name])]


def _needs_plugin(verdicts: Sequence[tuple[Arm, GraderResult]]) -> bool:
    sightings = denials = 0
    best_with_plugin = best_otherwise = 0.0
    for arm, grader in verdicts:
        if grader.rests_on_plugin_text and not grader.credit:
            return True  # it forbids words that the plugin itself says, so the baseline cannot fail alike
        if grader.needs_plugin and not (arm.has_plugin and grader.reads_arm):
            sightings += 1
        elif grader.needs_plugin is False:
            denials += 1
        # The judge speaks of the criteria, which all runs share. So a denial shows no other way.
        if arm.has_plugin and grader.needs_plugin is not None:
            best_with_plugin = max(best_with_plugin, grader.credit)
        else:
            best_otherwise = max(best_otherwise, grader.credit)
    if not sightings or denials > sightings:
        return False
    return not best_otherwise or best_otherwise < best_with_plugin


def graders_met_by_plugin_text(case: CaseResult) -> list[str]:
    """The graders in Δ that some run passed only because a skill or hook says their pattern."""
    names = [grader.name for _, grader in _scored_verdicts(case) if grader.rests_on_plugin_text]
    return [name for name in dict.fromkeys(names) if name not in (case.outside_delta or ())]


def scored_grader_names(case: CaseResult) -> set[str]:
    return {grader.name for _, grader in _scored_verdicts(case)}


def why_baseline_is_in_doubt(case: CaseResult, outside_delta: Collection[str]) -> str | None:
    """The reason for giving no Δ, if a missing tool may have decided a verdict that Δ would count."""
    for arm, grader in _scored_verdicts(case):
        if arm.is_baseline and grader.missing_grant and grader.name not in outside_delta:
            return f"a missing tool may have decided the baseline's score: {grader.missing_grant}"
    return None


def is_baseline_in_doubt(case: CaseResult) -> bool:
    return case.in_doubt == "baseline"


def has_dropped_verdict(case: CaseResult) -> bool:
    """Whether a run has no score because a missing tool or the set-up may have decided a verdict."""
    for runs in case.arms.values():
        for run in runs:
            if any(grader.error and (grader.missing_grant or grader.doubted) for grader in run.graders):
                return True
    return False


def _scored_verdicts(case: CaseResult) -> Iterator[tuple[Arm, GraderResult]]:
    for arm, runs in case.arms.items():
        for run in runs:
            for grader in run.graders:
                if grader.scored and run.score is not None:
                    yield arm, grader
