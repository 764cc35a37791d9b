"""How far a session has come, and the words for that in a terminal and in a log."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from pytest_plugin_eval.report import figures
from pytest_plugin_eval.report.text import one_line

_MOST_NAMED = 3  # runs that a line in a log names
_SILENT_SECONDS = 60  # after this long without a line, a log gets one
# Under -q a log gets a line for each tenth of the runs, unless the last was only a moment ago.
_QUIET_LINES = 10
_QUIET_GAP_SECONDS = 10


class Activity(StrEnum):
    """What a run that is under way is doing."""

    RUNNING = ""
    WAITING = "waiting on the rate limit"
    REPLAYING = "replaying"
    JUDGING = "judging"


@dataclass(frozen=True, kw_only=True)
class Underway:
    """A run that has been claimed and has not ended."""

    case: str  # its name
    label: str  # as in `with-1`
    seconds: float
    activity: Activity = Activity.RUNNING

    @property
    def name(self) -> str:
        return f"{one_line(self.case, 120)}[{self.label}]"


@dataclass(frozen=True, kw_only=True)
class Status:
    """A session at one moment. The counts are of its cases' runs; the cost is of all that it has paid for."""

    planned: int = 0
    done: int = 0
    not_run: int = 0  # ended without a start, as when the session was stopping
    usd: float = 0
    cost_unknown: bool = False  # a call had no known price, so `usd` is a floor
    ceiling_usd: float | None = None
    seconds: float = 0
    seconds_left: float | None = None  # None until there are runs to go by
    underway: tuple[Underway, ...] = ()  # the oldest first
    is_rate_limited: bool = False
    is_stopping: bool = False

    @property
    def ended(self) -> int:
        return self.done + self.not_run


class LogSchedule:
    """Decides when a log gets the status on a line of its own."""

    def __init__(self, *, is_quiet: bool) -> None:
        self._is_quiet = is_quiet
        self._tenths_told = 0

    def line_due(self, status: Status, *, silence: float) -> str | None:
        """The line to print now, if any. `silence` is the seconds since our last line of any kind."""
        if status.ended == status.planned:
            return None
        if not self._is_quiet:
            return status_line(status) if silence >= _SILENT_SECONDS else None
        tenths = _QUIET_LINES * status.ended // status.planned
        if tenths <= self._tenths_told or silence < _QUIET_GAP_SECONDS:
            return None
        self._tenths_told = tenths
        return " · ".join(status_parts(status))


def status_parts(status: Status) -> list[str]:
    """The figures, the most important first: runs, dollars, time left, and what holds the session up."""
    noun = "run" if status.planned == 1 else "runs"
    parts = [f"{status.done}/{status.planned} {noun}"]
    if status.not_run:
        parts.append(f"{status.not_run} not run")
    parts.append(_cost(status))
    if status.ended == status.planned:
        return parts
    if status.is_stopping:
        return [*parts, "stopping"]
    if status.seconds_left is not None:
        parts.append(time_left(status.seconds_left))
    if status.is_rate_limited:
        parts.append(Activity.WAITING)
    elif any(run.activity is Activity.REPLAYING for run in status.underway):
        parts.append(Activity.REPLAYING)
    return parts


def status_line(status: Status) -> str:
    """The whole status on one line, for a log."""
    parts = [*status_parts(status), f"{figures.duration(status.seconds)} so far"]
    if status.underway:
        names = ", ".join(run.name for run in status.underway[:_MOST_NAMED])
        if len(status.underway) > _MOST_NAMED:
            names += f" and {len(status.underway) - _MOST_NAMED} more"
        parts.append(f"running {names}")
    return " · ".join(parts)


def time_left(seconds: float) -> str:
    """Rounded coarsely, since it is an estimate and should not flicker."""
    if seconds < 55:
        return f"~{max(5, 5 * round(seconds / 5))}s left"
    minutes = round(seconds / 60)
    if minutes < 60:
        return f"~{minutes}m left"
    return f"~{figures.duration(300 * round(minutes / 5))} left"


def _cost(status: Status) -> str:
    if status.cost_unknown and not status.usd:
        return "cost unknown"
    spent = figures.money(status.usd, status.cost_unknown)
    if status.ceiling_usd is None:
        return spent
    return f"{spent} of {figures.money(status.ceiling_usd)}"
