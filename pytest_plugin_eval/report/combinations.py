"""The table that puts models and efforts side by side, for the terminal, Markdown and HTML alike."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from pytest_plugin_eval.report import figures, usage
from pytest_plugin_eval.report.text import one_line
from pytest_plugin_eval.results.document import CombinationResult, Result


@dataclass(frozen=True, kw_only=True)
class SideBySide:
    """A row for each combination. A row's first cell is its label, and the others are figures."""

    header: list[str]
    rows: list[list[str]]
    warning: str  # empty unless the rows are over different cases
    title: str = "Side by side"
    legend: str = "cost, tokens and time are those of a mean run with the plugin"

    @property
    def sides(self) -> str:
        return "<" + ">" * (len(self.header) - 1)


def side_by_side(result: Result) -> SideBySide | None:
    """The table, or None if the session had one model and effort. A column with no figure is left out."""
    if not result.combinations:
        return None
    cells = [_cells(combination) for combination in result.combinations]
    header = []
    for title in cells[0]:
        if any(row[title] != figures.ABSENT for row in cells):
            header.append(title)
    rows = [[row[title] for title in header] for row in cells]
    return SideBySide(header=header, rows=rows, warning=_warning(result, len(rows)))


def _cells(combination: CombinationResult) -> dict[str, str]:
    totals = combination.aggregates
    delta, interval = totals.mean_delta, totals.mean_delta_interval
    if delta is None:
        delta, interval = totals.mean_delta_against, totals.mean_delta_against_interval
    return {
        "RUN WITH": one_line(combination.label, 120),
        "PASSED": f"{totals.cases_passed}/{totals.cases_total}",
        "SCORE": figures.score(totals.overall_score),
        "Δ": figures.delta(delta),
        "INTERVAL": figures.interval(interval, ".."),
        "Δ COST": usage.dollars(totals.delta_cost_usd, "+"),
        "COST": usage.dollars(combination.run_cost_usd),
        "TOKENS": usage.tokens(combination.run_tokens),
        "TIME": usage.seconds(combination.run_seconds),
    }


def _warning(result: Result, combinations: int) -> str:
    """An outage or a selection may leave one model only the easy cases, which would flatter it."""
    scored: Counter[str] = Counter()
    for case in result.cases:
        if case.combination:
            plain_id = case.id.removesuffix(f"[{case.combination}]")
            scored[plain_id] += case.status in ("passed", "failed")
    uneven = [plain_id for plain_id, count in scored.items() if 0 < count < combinations]
    if not uneven:
        return ""
    return (
        f"These rows do not compare fairly: only some have a verdict on {figures.count(len(uneven), 'case')}."
    )
