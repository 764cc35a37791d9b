"""Two results side by side: which cases can be compared, and whether they differ by more than noise."""

from __future__ import annotations

import itertools
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.results.document import CaseResult, Result, RunResult
from pytest_plugin_eval.results.gaps import can_have_score, has_broken_run
from pytest_plugin_eval.results.statistics import PValues, mean, permutation_test

SIGNIFICANCE = 0.05


@dataclass(frozen=True, kw_only=True)
class Pair:
    """The measured with-arm runs of one case in both results."""

    name: str
    before: list[RunResult]
    after: list[RunResult]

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
        before, after = ({run.passed for run in runs} for runs in (self.before, self.after))
        if (before, after) == ({True}, {False}):
            return "broke"
        return "mended" if (before, after) == ({False}, {True}) else None


@dataclass(frozen=True, kw_only=True)
class Comparison:
    pairs: list[Pair]
    added: list[str]
    removed: list[str]
    changed: dict[str, str]  # what differs, by case
    unmeasured: dict[str, str]  # the side that has no measured run, by case
    broken: dict[str, str]  # the cause, for each case that has become broken
    p_values: PValues

    @property
    def verdict(self) -> Literal["regression", "improvement"] | None:
        if self.p_values.fall < SIGNIFICANCE:
            return "regression"
        return "improvement" if self.p_values.rise < SIGNIFICANCE else None

    @property
    def change(self) -> float:
        return mean([pair.change for pair in self.pairs])


def compare(before: Result, after: Result) -> Comparison:
    old, new = _by_name(before, after)
    pairs, changed, unmeasured = [], {}, {}
    broken = _newly_broken(old, new)
    judges = {before.suite.resolved_judge_model, after.suite.resolved_judge_model} - {None}
    for name in (name for name in new if name in old and name not in broken):
        pair = Pair(name=name, before=measured_runs(before, old[name]), after=measured_runs(after, new[name]))
        if not (pair.before and pair.after):
            unmeasured[name] = "after" if pair.before else "before" if pair.after else "before or after"
        elif differences := list(_differences(old[name], new[name], pair)):
            changed[name] = ", ".join(differences)
        elif len(judges) > 1 and _was_judged(pair):
            changed[name] = "the judge's model"
        else:
            pairs.append(pair)
    return Comparison(
        pairs=pairs,
        added=[name for name in new if name not in old and name not in broken],
        removed=[name for name in old if name not in new],
        broken=broken,
        changed=changed,
        unmeasured=unmeasured,
        p_values=permutation_test([pair.scores for pair in pairs]),
    )


def is_ours(result: Result) -> bool:
    return result.status is not None


def measured_runs(result: Result, case: CaseResult) -> list[RunResult]:
    if not can_have_score(case):
        return []
    runs = [run for run in case.arms.get(Arm.WITH, ()) if run.score is not None]
    return runs if is_ours(result) else list(filter(_reference_measured, runs))


def _newly_broken(old: dict[str, CaseResult], new: dict[str, CaseResult]) -> dict[str, str]:
    """New names count too: a file of cases that no longer imports is listed under the file's name."""
    broken = {}
    for name, case in new.items():
        if _is_broken(case) and not (name in old and _is_broken(old[name])):
            broken[name] = "; ".join(case.reasons) or "a grader or the set-up broke"
    return broken


def _is_broken(case: CaseResult) -> bool:
    did_not_load = case.status == "error" and not any(case.arms.values())
    return did_not_load or has_broken_run(case)


def _was_judged(pair: Pair) -> bool:
    return any(grader.judge_votes for run in (*pair.before, *pair.after) for grader in run.graders)


def _reference_measured(run: RunResult) -> bool:
    """`claude plugin eval` gives every run a score, even one that an outage or a ceiling decided."""
    if run.skipped_paid_graders:
        return False
    if any(grader.explanation.startswith("grader threw: judge call failed") for grader in run.graders):
        return False
    if run.error is None:
        return True
    at_turn_limit = "maximum number of turns" in run.error
    return at_turn_limit or (run.error.startswith("timed out") and run.turns > 0)


def _by_name(*results: Result) -> list[dict[str, CaseResult]]:
    """Cases pair by name, so one that moved still does; by folder too where a name is used twice."""
    counts = (Counter(case.name for case in result.cases) for result in results)
    shared = {name for count in counts for name, times in count.items() if times > 1}
    named: list[dict[str, CaseResult]] = []
    for result in results:
        named.append({})
        for case in result.cases:
            name = f"{case.name} ({case.dir})" if case.name in shared else case.name
            name = unicodedata.normalize("NFC", name)  # macOS may spell a folder's accents another way
            names = itertools.chain([name], (f"{name} #{number}" for number in itertools.count(2)))
            named[-1][next(each for each in names if each not in named[-1])] = case
    return named


def _differences(old: CaseResult, new: CaseResult, pair: Pair) -> Iterator[str]:
    """A case's model is left out: comparing two models is a use of this."""
    visible = {
        "prompt": old.prompt_markdown.split() != new.prompt_markdown.split(),
        "limits": (old.max_turns, old.timeout_seconds) != (new.max_turns, new.timeout_seconds),
        "graders": _graders(old) != _graders(new),
    }
    if any(visible.values()):
        yield from (what for what, differs in visible.items() if differs)
    elif _hashes_differ(old, new):
        yield "context or grader code or data"
    elif (was := _scored(pair.before)) and (now := _scored(pair.after)) and was != now:
        yield "which graders count, as with another ablation"


def _hashes_differ(old: CaseResult, new: CaseResult) -> bool:
    if old.python_hash and new.python_hash:
        return old.python_hash != new.python_hash
    return bool(old.content_hash and new.content_hash) and old.content_hash != new.content_hash


def _graders(case: CaseResult) -> dict[str, object]:
    return {grader.name: (grader.type, grader.weight, _essence(grader.config)) for grader in case.graders}


def _essence(setting: object) -> object:
    """Without what two tools, or two checkouts, may write differently: unset keys and line ends."""
    if isinstance(setting, dict):
        return {key: _essence(value) for key, value in setting.items() if value is not None}
    return setting.strip().splitlines() if isinstance(setting, str) else setting


def _scored(runs: list[RunResult]) -> set[str]:
    return {grader.name for run in runs for grader in run.graders if grader.scored}
