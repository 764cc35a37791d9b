"""The columns of the table of cases, for the terminal, Markdown and HTML alike.

To add a column, write a subclass of `Column` and put it into `columns_of`.
"""

from __future__ import annotations

from typing import Literal

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.report import figures, usage
from pytest_plugin_eval.report.overview import Contrast, Row, suite_contrast
from pytest_plugin_eval.results.document import Result
from pytest_plugin_eval.results.usage import extra_usage

_SHORT_NAMES = {Arm.WITHOUT: "W/OUT", Arm.AGAINST: "AGAINST"}


class Column:
    """One figure of each case. It stands between the case's name and its notes."""

    title: str  # in the terminal and in Markdown
    page_title: str  # in HTML
    side: Literal["<", ">"] = ">"  # words go left and numbers right
    needs_wide_page = False  # a narrow browser window hides it
    drawing: Literal["meter", "plot"] | None = None  # in HTML: a meter before the text, or a plot instead
    only_when_verbose = False  # in the terminal
    # When the names need room, the terminal leaves out the column with the highest number first. 0 stays.
    gives_way = 0

    def value(self, row: Row) -> float | None:
        """The number behind the cell, by which the page sorts."""
        return None

    def text(self, row: Row) -> str:
        """What the cell says."""
        return figures.score(self.value(row))

    def suite_text(self, suite: Contrast) -> str:
        """What the page's last row says, which is of all the cases that have a Δ."""
        return ""

    def tone(self, contrast: Contrast | None) -> str:
        """The CSS class that colours the cell on the page."""
        return ""

    def is_worth_room(self, rows: list[Row]) -> bool:
        """Whether the terminal and Markdown show it. The page always has room."""
        return True


class _Score(Column):
    title, page_title = "SCORE", "Score"
    drawing = "meter"

    def value(self, row: Row) -> float | None:
        return row.case.aggregates.score


class _ScoreWith(_Score):
    title, page_title = "WITH", "With"

    def suite_text(self, suite: Contrast) -> str:
        return figures.score(suite.score_with)


class _PassRate(Column):
    title, page_title = "PASS%", "Perfect runs"

    def value(self, row: Row) -> float | None:
        return row.case.aggregates.pass_rate

    def text(self, row: Row) -> str:
        return figures.percent(self.value(row))


class _OfContrast(Column):
    """A figure that only a case with a baseline has. The suite's is written as a case's is."""

    def text(self, row: Row) -> str:
        if row.contrast is None:
            return figures.ABSENT
        return self.suite_text(row.contrast)


class _BaselineScore(_OfContrast):
    needs_wide_page = True

    def __init__(self, arm: Arm) -> None:
        self.title = _SHORT_NAMES[arm]
        self.page_title = arm.capitalize()

    def value(self, row: Row) -> float | None:
        return row.contrast.score if row.contrast else None

    def suite_text(self, suite: Contrast) -> str:
        return figures.score(suite.score)


class _Delta(_OfContrast):
    title = page_title = "Δ"

    def value(self, row: Row) -> float | None:
        return row.contrast.delta if row.contrast else None

    def suite_text(self, suite: Contrast) -> str:
        return figures.delta(suite.delta)


class _Interval(_OfContrast):
    title, page_title = "INTERVAL", "Δ and its interval, from −1 to +1"
    drawing = "plot"
    only_when_verbose = True

    def suite_text(self, suite: Contrast) -> str:
        return figures.interval(suite.interval, "..")


class _Effect(_OfContrast):
    title, page_title = "EFFECT", "Effect"
    gives_way = 3
    side = "<"
    needs_wide_page = True

    def suite_text(self, suite: Contrast) -> str:
        return suite.effect or figures.ABSENT

    def tone(self, contrast: Contrast | None) -> str:
        if contrast and contrast.effect:
            return contrast.effect
        return ""


class _ExtraCost(Column):
    """What a run with the plugin costs beyond one of the baseline. Tokens and seconds have no column."""

    title, page_title = "Δ COST", "Δ cost"
    gives_way = 5
    needs_wide_page = True

    def __init__(self, result: Result) -> None:
        self._of_suite = extra_usage(result.cases).cost_usd

    def value(self, row: Row) -> float | None:
        return extra_usage([row.case]).cost_usd

    def text(self, row: Row) -> str:
        return usage.dollars(self.value(row), "+")

    def suite_text(self, suite: Contrast) -> str:
        return usage.dollars(self._of_suite, "+")

    def is_worth_room(self, rows: list[Row]) -> bool:
        return any(round(self.value(row) or 0, 3) for row in rows)


class _Fired(Column):
    title, page_title = "FIRED", "Fired"
    gives_way = 1
    needs_wide_page = True

    def value(self, row: Row) -> float | None:
        return row.case.aggregates.fired_rate

    def text(self, row: Row) -> str:
        return row.fired

    def is_worth_room(self, rows: list[Row]) -> bool:
        return any(self.value(row) is not None for row in rows)


class _Runs(Column):
    title, page_title = "RUNS", "Runs"
    gives_way = 4
    needs_wide_page = True

    def value(self, row: Row) -> float | None:
        return row.measured_runs

    def text(self, row: Row) -> str:
        return row.runs


class _Cost(Column):
    title, page_title = "COST", "Cost"
    gives_way = 2
    needs_wide_page = True

    def value(self, row: Row) -> float | None:
        return row.cost_usd

    def text(self, row: Row) -> str:
        return row.cost


def columns_of(result: Result) -> list[Column]:
    """All the columns of this result, in order."""
    suite = suite_contrast(result)
    scores = [_Score(), _PassRate()]
    if suite:
        scores = [_ScoreWith(), _BaselineScore(suite.arm), _Delta(), _Interval(), _Effect()]
        scores.append(_ExtraCost(result))
    return [*scores, _Fired(), _Runs(), _Cost()]


def text_columns(result: Result, rows: list[Row]) -> list[Column]:
    """The columns that the terminal and Markdown show."""
    return [column for column in columns_of(result) if column.is_worth_room(rows)]
