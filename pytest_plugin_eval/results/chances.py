"""What the runs of a case show, taken together, about whether each arm had a chance."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from pytest_plugin_eval.grading.judge.side_questions import NEEDS_PLUGIN, side_answer
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.results.document import CaseResult, GraderResult

_Verdicts = Sequence[tuple[Arm, GraderResult]]  # of one grader, in all runs


def graders_needing_plugin(case: CaseResult) -> list[str]:
    """The graders that were seen to look for a part of the plugin, unless a run did as well another way."""
    found = []
    for name, verdicts in _by_grader(case).items():
        if (_needs_plugin(verdicts) or _passed_only_by_using_it(verdicts)) and not _is_split(verdicts):
            found.append(name)
    return found


def graders_met_by_the_workspace(case: CaseResult) -> set[str]:
    """The graders that name a file of the plugin, and that a run passed with its own file of that name."""
    verdicts = [grader for _, grader in _scored_verdicts(case)]
    return {each.name for each in verdicts if each.needs_plugin is False and not each.judge_answers}


def graders_partly_in_delta(case: CaseResult) -> list[str]:
    """The Python graders that look for a part of the plugin and also check the work, which Δ counts."""
    return [name for name, verdicts in _by_grader(case).items() if _is_split(verdicts)]


def why_delta_is_in_doubt(case: CaseResult, outside_delta: Collection[str]) -> str | None:
    """The reason for giving no Δ, if it may rest on criteria that need the plugin, and no judge said."""
    for name, verdicts in _by_grader(case).items():
        if name in outside_delta or not _is_best_with_its_parts(verdicts):
            continue
        is_suspect = any(grader.calls_seen and grader.calls_seen.suspect for _, grader in verdicts)
        # The answer is about the criteria, so that of any run serves for all.
        answers = [answer for _, grader in verdicts for answer in grader.judge_answers or ()]
        if is_suspect and side_answer(NEEDS_PLUGIN, answers) is None:
            return (
                f"grader {name} did best with the plugin's parts, and the judge did not say whether it "
                f"requires them ({NEEDS_PLUGIN}); use a judge that says, or give the grader `arm: both` "
                "if it is about the work and `arm: with-only` if not"
            )
    return None


def _is_split(verdicts: _Verdicts) -> bool:
    sightings = [grader for _, grader in verdicts if grader.needs_plugin]
    if not sightings or any(grader.work_score is None for grader in sightings):
        return False
    if any(grader.rests_on_plugin_text for _, grader in verdicts):
        return False
    # Code that demands a part only of the plugin's arm holds that arm to a higher bar.
    return _needs_plugin(verdicts) or any(grader.reads_arm for grader in sightings)


def _passed_only_by_using_it(verdicts: _Verdicts) -> bool:
    """Whether two runs did the same work, and the one that also used the plugin's parts got more for it."""
    if not _is_best_with_its_parts(verdicts):
        return False
    seen = [(grader.calls_seen, grader.credit) for _, grader in verdicts if grader.calls_seen]
    without_parts = {calls.work_hash: credit for calls, credit in seen if not calls.used_plugin}
    return any(calls.used_plugin and credit > without_parts.get(calls.work_hash, 1) for calls, credit in seen)


def _is_best_with_its_parts(verdicts: _Verdicts) -> bool:
    best_with_parts = best_otherwise = 0.0
    for _, grader in verdicts:
        if grader.calls_seen and grader.calls_seen.used_plugin:
            best_with_parts = max(best_with_parts, grader.credit)
        else:
            best_otherwise = max(best_otherwise, grader.credit)
    return best_with_parts > best_otherwise


def _needs_plugin(verdicts: _Verdicts) -> bool:
    sightings = denials = 0
    best_with_plugin = best_otherwise = 0.0
    for arm, grader in verdicts:
        if grader.rests_on_plugin_text and not grader.credit:
            return True  # it forbids words that the plugin itself says, so the baseline cannot fail alike
        if grader.one_sided:
            return True
        if grader.needs_plugin and not (arm.has_plugin and grader.reads_arm):
            sightings += 1
        elif grader.needs_plugin is False:
            denials += 1
        # The judge speaks of the criteria, which all runs share. So a denial shows no other way.
        # Nor does its silence on a run that used the plugin.
        seen = grader.calls_seen
        is_unknown = seen is not None and seen.unanswered and seen.used_plugin
        if arm.has_plugin and (grader.needs_plugin is not None or is_unknown):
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


def _by_grader(case: CaseResult) -> Mapping[str, _Verdicts]:
    verdicts: dict[str, list[tuple[Arm, GraderResult]]] = defaultdict(list)
    for arm, grader in _scored_verdicts(case):
        verdicts[grader.name].append((arm, grader))
    return verdicts


def _scored_verdicts(case: CaseResult) -> Iterator[tuple[Arm, GraderResult]]:
    for arm, runs in case.arms.items():
        for run in runs:
            for grader in run.graders:
                if grader.scored and run.score is not None:
                    yield arm, grader
