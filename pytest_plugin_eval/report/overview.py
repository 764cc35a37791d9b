"""The rows of the table of cases, before any format lays them out. `columns.py` has the columns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.report import figures
from pytest_plugin_eval.report.notes import Note, all_runs, arms, case_notes, measured
from pytest_plugin_eval.report.sets import as_one_case, set_notes
from pytest_plugin_eval.report.text import one_line
from pytest_plugin_eval.results.document import CaseResult, Effect, GateResult, Result
from pytest_plugin_eval.results.sets import cases_by_set

_URGENCY = {"failed": 0, "error": 1, "not_run": 2, "passed": 3, "skipped": 4}


@dataclass(frozen=True, kw_only=True)
class Contrast:
    """The with-arm beside the baseline, whichever arm that is."""

    arm: Arm  # the baseline
    score: float | None  # the baseline's
    score_with: float | None  # the with-arm's, over the same cases
    delta: float | None
    interval: tuple[float, float] | None
    effect: Effect | None

    def __str__(self) -> str:
        """As in `Δ +0.67 (-0.22 to +1.00, inconclusive)`."""
        remarks = []
        if self.interval:
            remarks.append(figures.interval(self.interval))
        if self.effect:
            remarks.append(self.effect)
        if not remarks:
            return f"Δ {figures.delta(self.delta)}"
        return f"Δ {figures.delta(self.delta)} ({', '.join(remarks)})"


class _Fields(NamedTuple):
    """The names under which the result document keeps the figures of one kind of baseline."""

    score: str
    delta: str
    interval: str


_FIELDS = {
    Arm.WITHOUT: _Fields("score_without", "delta", "delta_interval"),
    Arm.AGAINST: _Fields("score_against", "delta_against", "delta_against_interval"),
}


def case_contrast(case: CaseResult) -> Contrast | None:
    """The case's comparison with its baseline, if that has runs."""
    totals = case.aggregates
    for arm in arms(case):
        if arm.is_baseline:
            return Contrast(
                arm=arm,
                score=getattr(totals, _FIELDS[arm].score),
                score_with=totals.score,
                delta=getattr(totals, _FIELDS[arm].delta),
                interval=getattr(totals, _FIELDS[arm].interval),
                effect=totals.effect,
            )
    return None


def suite_contrast(result: Result) -> Contrast | None:
    """The mean comparison over the cases that have a Δ. None if no case has a baseline."""
    contrasts = list(filter(None, map(case_contrast, result.cases)))
    if not contrasts:
        return None
    # Under --eval-against, a plugin that is new has the other kind of baseline.
    arm = Arm.AGAINST if any(contrast.arm is Arm.AGAINST for contrast in contrasts) else Arm.WITHOUT
    scores, scores_with = [], []
    delta = getattr(result.aggregates, f"mean_{_FIELDS[arm].delta}")
    for contrast in contrasts:
        if contrast.arm is arm and None not in (delta, contrast.delta) and contrast.score is not None:
            scores.append(contrast.score)
            scores_with.append(contrast.score_with or 0)
    return Contrast(
        arm=arm,
        score=sum(scores) / len(scores) if scores else None,
        score_with=sum(scores_with) / len(scores) if scores else None,
        delta=delta,
        interval=getattr(result.aggregates, f"mean_{_FIELDS[arm].interval}"),
        effect=result.aggregates.effect,
    )


def has_several_plugins(result: Result) -> bool:
    """Whether the cases load different plugins, so that a name alone may not tell them apart."""
    loaded = set()
    for case in result.cases:
        if case.plugins:
            loaded.add(tuple(case.plugins))
    return len(loaded) > 1


def case_title(case: CaseResult, with_plugin: bool) -> str:
    """The case's name on one line, after that of its plugins if `with_plugin`."""
    name = one_line(case.name, 120)
    if with_plugin and case.plugins:
        return f"{one_line('+'.join(case.plugins), 60)}: {name}"
    return name


def status_words(case: CaseResult | GateResult) -> str:
    """The status of a case or a gate, as a reader sees it."""
    if case.status == "failed" and case.expected_to_fail:
        return "xfailed"
    return case.status.replace("_", " ")


def needs_attention(case: CaseResult) -> bool:
    return status_words(case) in ("failed", "error")


@dataclass(frozen=True, kw_only=True)
class Row:
    """What the table says of one case, or of a whole set."""

    case: CaseResult
    title: str
    contrast: Contrast | None
    notes: list[Note]
    fired: str
    measured_runs: int
    planned_runs: int
    cost_usd: float
    cost_unknown: bool
    members: tuple[CaseResult, ...] = ()  # a set's cases; `case` then stands for them all

    @property
    def runs(self) -> str:
        """`6`, or `4/6` if only four of the runs were measured."""
        if self.measured_runs == self.planned_runs:
            return str(self.planned_runs)
        return f"{self.measured_runs}/{self.planned_runs}"

    @property
    def cost(self) -> str:
        return figures.money(self.cost_usd, self.cost_unknown)


def row_of(case: CaseResult, with_plugin: bool = False, notes: list[Note] | None = None) -> Row:
    """Sum up one case. `notes` replace its own."""
    runs = [run for _, run in all_runs(case)]
    return Row(
        case=case,
        title=case_title(case, with_plugin),
        contrast=case_contrast(case),
        notes=notes or case_notes(case),
        fired=_fired(case),
        measured_runs=sum(run.score is not None for run in runs),
        planned_runs=len(runs),
        cost_usd=sum(run.cost_usd for run in runs),
        cost_unknown=any(run.cost_unknown for run in runs),
    )


def _fired(case: CaseResult) -> str:
    rate, tries = case.aggregates.fired_rate, len(measured(case))
    if rate is None or not tries:
        return figures.ABSENT
    return f"{round(rate * tries)}/{tries}"


def rows(result: Result) -> list[Row]:
    """A row for each set and for each case outside one, in the result's order."""
    several = has_several_plugins(result)
    gates = {gate.id: gate for gate in result.gates}
    sets = cases_by_set(result.cases)
    found = []
    for case in result.cases:
        if case.set_id not in gates:
            found.append(row_of(case, several))
        elif case.set_id in sets:  # a set stands where its first case would
            gate, members = gates[case.set_id], sets.pop(case.set_id)
            row = row_of(as_one_case(gate, members), several, set_notes(gate, members))
            found.append(replace(row, members=tuple(members)))
    return found


def failures_first(result: Result) -> list[Row]:
    """The rows, starting with those that need attention."""
    return sorted(rows(result), key=_urgency)


def member_rows(row: Row) -> list[Row]:
    """A row for each case of a set, starting with those that did not pass."""
    return sorted(map(row_of, row.members), key=_urgency)


def _urgency(row: Row) -> tuple[bool, int]:
    return not needs_attention(row.case), _URGENCY[row.case.status]
