"""The one account of how a run ends. Scores, exit codes and every report use it."""

from __future__ import annotations

import re
from enum import StrEnum
from typing import Literal

Arm = Literal["with", "without", "against"]
PartialReason = Literal["cost_ceiling", "auth_failed", "api_error", "interrupted"]

_SPENT = re.compile(
    # A login's passing rate limit is worded "not your usage limit".
    r"credit balance|(?<!not your )(usage|spend\w*) limit|(hit|reached) your .{0,30}limit",
    re.IGNORECASE,
)


class Ending(StrEnum):
    # Measured.
    FINISHED = "finished"
    TURN_LIMIT = "turn_limit"
    TIME_LIMIT = "time_limit"
    ABORTED = "aborted"
    SKILL_CHOSEN = "skill_chosen"
    NO_MODEL_TURN = "no_model_turn"
    # Not measured, through no fault of the plugin.
    API_ERROR = "api_error"
    JUDGE_ERROR = "judge_error"
    AUTH_FAILED = "auth_failed"
    COST_CEILING = "cost_ceiling"
    INTERRUPTED = "interrupted"
    # Broken set-up or grader.
    BROKEN = "broken"
    # Left out by a pytest skip.
    SKIPPED = "skipped"

    @property
    def partial_reason(self) -> PartialReason | None:
        return _PARTIAL_REASONS.get(self)

    @property
    def measured(self) -> bool:
        return self not in _PARTIAL_REASONS and self not in (Ending.BROKEN, Ending.SKIPPED)


_PARTIAL_REASONS: dict[Ending, PartialReason] = {
    Ending.API_ERROR: "api_error",
    Ending.JUDGE_ERROR: "api_error",
    Ending.AUTH_FAILED: "auth_failed",
    Ending.COST_CEILING: "cost_ceiling",
    Ending.INTERRUPTED: "interrupted",
}


class NotMeasuredError(Exception):
    """Ends a run, or a call made for it, without a measurement."""

    def __init__(self, ending: Ending, message: str, stops_suite: bool = False) -> None:
        super().__init__(ending, message, stops_suite)  # all of them, so that it can be pickled
        self.ending = ending
        self.message = message
        self.stops_suite = stops_suite

    def __str__(self) -> str:
        return self.message


def api_failure(status: int | None, message: str, *, outage: Ending = Ending.API_ERROR) -> NotMeasuredError:
    """An API error. One that every later call would meet too stops the suite."""
    if status in (401, 403) or "not logged in" in message.lower():
        advice = "check ANTHROPIC_API_KEY or your login with `plugin-eval doctor`"
        return NotMeasuredError(Ending.AUTH_FAILED, f"{message}; {advice}", stops_suite=True)
    return NotMeasuredError(outage, message, stops_suite=status in (402, 404) or bool(_SPENT.search(message)))
