"""The table of cases, before any format lays it out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.report import figures
from pytest_plugin_eval.report.notes import Note, all_runs, case_notes, measured
from pytest_plugin_eval.report.text import one_line
from pytest_plugin_eval.results.document import CaseResult, Effect, Result

_URGENCY = {"failed": 0, "error": 1, "not_run": 2, "passed": 3, "skipped": 4}


@dataclass(frozen=True, kw_only=True)
class Contrast:
    """The with-arm beside the second arm, whichever that is."""

    arm: Arm
    score: float | None
    delta: float | None
    interval: tuple[float, float] | None
    effect: Effect | None

    def __str__(self) -> str:
        """`Δ +0.67 (-0.22 to +1.00, inconclusive)`"""
        noise = [figures.interval(self.interval)] if self.interval else []
        noise += [self.effect] if self.effect else []
        return f"Δ {figures.delta(self.delta)}" + (f" ({', '.join(noise)})" if noise else "")


def case_contrast(case: CaseResult) -> Contrast | None:
    totals = case.aggregates
    if case.arms.get(Arm.AGAINST):
        return Contrast(
            arm=Arm.AGAINST,
            score=totals.score_against,
            delta=totals.delta_against,
            interval=totals.delta_against_interval,
            effect=totals.effect,
        )
    if case.arms.get(Arm.WITHOUT):
        return Contrast(
            arm=Arm.WITHOUT,
            score=totals.score_without,
            delta=totals.delta,
            interval=totals.delta_interval,
            effect=totals.effect,
        )
    return None


def suite_contrast(result: Result) -> Contrast | None:
    contrasts = list(filter(None, map(case_contrast, result.cases)))
    if not contrasts:
        return None
    totals = result.aggregates
    scores = [each.score for each in contrasts if each.score is not None and each.delta is not None]
    against = contrasts[0].arm == Arm.AGAINST
    return Contrast(
        arm=contrasts[0].arm,
        score=sum(scores) / len(scores) if scores else None,
        delta=totals.mean_delta_against if against else totals.mean_delta,
        interval=totals.mean_delta_against_interval if against else totals.mean_delta_interval,
        effect=totals.effect,
    )


def has_several_plugins(result: Result) -> bool:
    return len({tuple(case.plugins) for case in result.cases if case.plugins}) > 1


def case_title(case: CaseResult, with_plugin: bool) -> str:
    name = one_line(case.name, 120)
    return f"{one_line('+'.join(case.plugins), 60)}: {name}" if with_plugin and case.plugins else name


def status_words(case: CaseResult) -> str:
    return "xfailed" if case.status == "failed" and case.expected_to_fail else case.status.replace("_", " ")


def needs_attention(case: CaseResult) -> bool:
    return status_words(case) in ("failed", "error")


@dataclass(frozen=True, kw_only=True)
class Row:
    case: CaseResult
    title: str
    contrast: Contrast | None
    notes: list[Note]
    fired: str
    measured_runs: int
    planned_runs: int
    cost_usd: float
    cost_unknown: bool

    @property
    def runs(self) -> str:
        complete = self.measured_runs == self.planned_runs
        return str(self.planned_runs) if complete else f"{self.measured_runs}/{self.planned_runs}"

    @property
    def cost(self) -> str:
        return figures.money(self.cost_usd, self.cost_unknown)


def row_of(case: CaseResult, with_plugin: bool = False) -> Row:
    runs = [run for _, run in all_runs(case)]
    rate, tries = case.aggregates.fired_rate, len(measured(case))
    return Row(
        case=case,
        title=case_title(case, with_plugin),
        contrast=case_contrast(case),
        notes=case_notes(case),
        fired=figures.ABSENT if rate is None or not tries else f"{round(rate * tries)}/{tries}",
        measured_runs=sum(run.score is not None for run in runs),
        planned_runs=len(runs),
        cost_usd=sum(run.cost_usd for run in runs),
        cost_unknown=any(run.cost_unknown for run in runs),
    )


def rows(result: Result) -> list[Row]:
    several = has_several_plugins(result)
    return [row_of(case, several) for case in result.cases]


def failures_first(result: Result) -> list[Row]:
    return sorted(rows(result), key=lambda row: (not needs_attention(row.case), _URGENCY[row.case.status]))


@dataclass(frozen=True)
class Column:
    title: str
    cell: Callable[[Row], str]
    side: Literal["<", ">"] = ">"


def figure_columns(result: Result) -> list[Column]:
    """The columns between a case's name and its notes, in the terminal and in Markdown."""

    def of_contrast(cell: Callable[[Contrast], str]) -> Callable[[Row], str]:
        return lambda row: cell(row.contrast) if row.contrast else figures.ABSENT

    suite = suite_contrast(result)
    columns = [Column("WITH" if suite else "SCORE", lambda row: figures.score(row.case.aggregates.score))]
    if suite:
        second = "AGAINST" if suite.arm == Arm.AGAINST else "W/OUT"
        columns += [
            Column(second, of_contrast(lambda each: figures.score(each.score))),
            Column("Δ", of_contrast(lambda each: figures.delta(each.delta))),
            Column("INTERVAL", of_contrast(lambda each: figures.interval(each.interval, ".."))),
            Column("EFFECT", of_contrast(lambda each: each.effect or figures.ABSENT), "<"),
        ]
    else:
        columns.append(Column("PASS%", lambda row: figures.percent(row.case.aggregates.pass_rate)))
    if any(case.aggregates.fired_rate is not None for case in result.cases):
        columns.append(Column("FIRED", lambda row: row.fired))
    return [*columns, Column("RUNS", lambda row: row.runs), Column("COST", lambda row: row.cost)]
