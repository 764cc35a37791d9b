"""Two results side by side: which cases can be compared, and whether they differ by more than noise."""

from __future__ import annotations

import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.results.document import CaseResult, Result, RunResult
from pytest_plugin_eval.results.gaps import can_have_score, has_broken_run
from pytest_plugin_eval.results.scoring import scored_runs
from pytest_plugin_eval.results.statistics import PValues, mean, permutation_test

SIGNIFICANCE = 0.05


@dataclass(frozen=True, kw_only=True)
class Pair:
    """The measured with-arm runs of one case in both results."""

    name: str
    before: list[RunResult]
    after: list[RunResult]
    cases: tuple[CaseResult, CaseResult]  # before and after

    @property
    def scores(self) -> tuple[list[float], list[float]]:
        return [run.score or 0 for run in self.before], [run.score or 0 for run in self.after]

    @property
    def change(self) -> float:
        before, after = self.scores
        return mean(after) - mean(before)

    @property
    def flip(self) -> Literal["broke", "mended"] | None:
        """Whether every run passed on one side and none on the other."""
        before = {run.passed for run in self.before}
        after = {run.passed for run in self.after}
        if before == {True} and after == {False}:
            return "broke"
        if before == {False} and after == {True}:
            return "mended"
        return None


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The cases of two results, sorted by whether they can be compared, and the test over those that can."""

    pairs: list[Pair]
    added: list[str]
    removed: list[str]
    changed: dict[str, str]  # what differs, by case
    unmeasured: dict[str, str]  # the side that has no measured run, by case
    broken: dict[str, str]  # the cause, for each case that has become broken
    p_values: PValues
    # Each model and effort's own comparison, by label, if there are several.
    combinations: dict[str, Comparison] = field(default_factory=dict)

    @property
    def conclusion(self) -> Literal["regression", "improvement"] | None:
        if self.p_values.fall < SIGNIFICANCE:
            return "regression"
        return "improvement" if self.p_values.rise < SIGNIFICANCE else None

    @property
    def change(self) -> float:
        return mean([pair.change for pair in self.pairs])


def compare(before: Result, after: Result) -> Comparison:
    """Pair the cases of two results, and test whether the scores of the unchanged ones have moved."""
    shared_names = repeated_names(before) | repeated_names(after)
    old, new = by_name(before, shared_names), by_name(after, shared_names)
    pairs, added, changed, unmeasured = [], [], {}, {}
    broken = _newly_broken(old, new)
    for name in new:
        if name in broken:
            continue
        if name not in old:
            added.append(name)
            continue
        pair = Pair(
            name=name,
            before=measured_runs(before, old[name]),
            after=measured_runs(after, new[name]),
            cases=(old[name], new[name]),
        )
        if not (pair.before and pair.after):
            unmeasured[name] = _unmeasured_side(pair)
            continue
        differences = what_changed(before, old[name], after, new[name])
        if differences:
            changed[name] = ", ".join(differences)
        else:
            pairs.append(pair)
    combinations = _by_combination(pairs)
    return Comparison(
        pairs=pairs,
        added=added,
        removed=[name for name in old if name not in new],
        broken=broken,
        changed=changed,
        unmeasured=unmeasured,
        p_values=_p_values(pairs, combinations),
        combinations=combinations,
    )


def _by_combination(pairs: list[Pair]) -> dict[str, Comparison]:
    """Test each model and effort apart, so that a rise in one cannot hide a fall in another.

    They share the chance of a false alarm, so each p-value is multiplied by their number.
    """
    groups: dict[str, list[Pair]] = {}
    for pair in pairs:
        groups.setdefault(pair.cases[1].combination or "", []).append(pair)
    if len(groups) < 2:
        return {}
    combinations = {}
    for label, group in groups.items():
        fall, rise = permutation_test([pair.scores for pair in group])
        shared = PValues(fall=min(1, fall * len(groups)), rise=min(1, rise * len(groups)))
        combinations[label] = Comparison(
            pairs=group, added=[], removed=[], changed={}, unmeasured={}, broken={}, p_values=shared
        )
    return combinations


def _p_values(pairs: list[Pair], combinations: dict[str, Comparison]) -> PValues:
    if not combinations:
        return permutation_test([pair.scores for pair in pairs])
    return PValues(
        fall=min(each.p_values.fall for each in combinations.values()),
        rise=min(each.p_values.rise for each in combinations.values()),
    )


def what_changed(before: Result, old: CaseResult, after: Result, new: CaseResult) -> list[str]:
    """What keeps a case's scores in two results from being compared. It is empty if nothing does."""
    pair = Pair(
        name=new.name, before=measured_runs(before, old), after=measured_runs(after, new), cases=(old, new)
    )
    differences = _differences(old, new, pair)
    judges = {before.suite.resolved_judge_model, after.suite.resolved_judge_model} - {None}
    if not differences and len(judges) > 1 and _was_judged(pair):
        return ["the judge's model"]
    return differences


def is_ours(result: Result) -> bool:
    """False for a result that `claude plugin eval` wrote."""
    return result.status is not None


def measured_runs(result: Result, case: CaseResult, arm: Arm = Arm.WITH) -> list[RunResult]:
    """The arm's runs whose scores are measurements."""
    if not can_have_score(case):
        return []
    runs = scored_runs(case, arm)
    if is_ours(result):
        return runs
    return [run for run in runs if _reference_measured(run)]


def _unmeasured_side(pair: Pair) -> str:
    if pair.before:
        return "after"
    if pair.after:
        return "before"
    return "before or after"


def _newly_broken(old: dict[str, CaseResult], new: dict[str, CaseResult]) -> dict[str, str]:
    """The cause for each case that is broken now and was not before.

    New names count too: a file of cases that no longer imports is listed under the file's name.
    """
    broken = {}
    for name, case in new.items():
        if _is_broken(case) and not (name in old and _is_broken(old[name])):
            broken[name] = "; ".join(case.reasons) or "a grader or the set-up broke"
    return broken


def _is_broken(case: CaseResult) -> bool:
    did_not_load = case.status == "error" and not any(case.arms.values())
    return did_not_load or has_broken_run(case)


def _was_judged(pair: Pair) -> bool:
    runs = (*pair.before, *pair.after)
    return any(each.judge_votes or each.judge_ratings for run in runs for each in run.graders)


def _reference_measured(run: RunResult) -> bool:
    """False for a run that an outage or a ceiling decided. `claude plugin eval` scores those too."""
    if run.skipped_paid_graders:
        return False
    if any(grader.explanation.startswith("grader threw: judge call failed") for grader in run.graders):
        return False
    if run.error is None:
        return True
    at_turn_limit = "maximum number of turns" in run.error
    return at_turn_limit or (run.error.startswith("timed out") and run.turns > 0)


def repeated_names(result: Result) -> set[str]:
    """The names that several cases of the result have."""
    counts = Counter(case.name for case in result.cases)
    return {name for name in counts if counts[name] > 1}


def by_name(result: Result, shared_names: set[str]) -> dict[str, CaseResult]:
    """Key the cases by name, so that one which moved still pairs. A shared name gets its folder added."""
    named: dict[str, CaseResult] = {}
    for case in result.cases:
        name = case.name
        if name in shared_names:
            name += f" ({case.dir})"
        name = unicodedata.normalize("NFC", name)  # macOS may spell a folder's accents another way
        key, number = name, 1
        while key in named:
            number += 1
            key = f"{name} #{number}"
        named[key] = case
    return named


def _differences(old: CaseResult, new: CaseResult, pair: Pair) -> list[str]:
    """What has changed in the case. Its model is left out, since comparing two models is a use of this."""
    visible = []
    if old.prompt_markdown.split() != new.prompt_markdown.split():
        visible.append("prompt")
    if (old.max_turns, old.timeout_seconds) != (new.max_turns, new.timeout_seconds):
        visible.append("limits")
    if _graders(old) != _graders(new):
        visible.append("graders")
    if visible:
        return visible
    if _hashes_differ(old, new):
        return ["context or grader code or data"]
    scored_before, scored_after = _scored(pair.before), _scored(pair.after)
    if scored_before and scored_after and scored_before != scored_after:
        return ["which graders count, as with another ablation"]
    return []


def _hashes_differ(old: CaseResult, new: CaseResult) -> bool:
    if old.data_hash and new.data_hash and old.data_hash != new.data_hash:
        return True
    if old.python_hash and new.python_hash:
        return old.python_hash != new.python_hash
    return bool(old.content_hash and new.content_hash) and old.content_hash != new.content_hash


def _graders(case: CaseResult) -> dict[str, object]:
    return {grader.name: (grader.type, grader.weight, _essence(grader.config)) for grader in case.graders}


def _essence(setting: object) -> object:
    """A setting without what two tools, or two checkouts, may write differently: unset keys and line ends."""
    if isinstance(setting, dict):
        return {key: _essence(value) for key, value in setting.items() if value is not None}
    if isinstance(setting, str):
        return setting.strip().splitlines()
    return setting


def _scored(runs: list[RunResult]) -> set[str]:
    return {grader.name for run in runs for grader in run.graders if grader.scored}
