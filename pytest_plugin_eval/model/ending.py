"""The one account of how a run ends. Scores, exit codes and every report use it."""

from __future__ import annotations

import re
from enum import StrEnum
from typing import Literal

PartialReason = Literal["cost_ceiling", "auth_failed", "api_error", "interrupted"]

_SPENT = re.compile(
    # A login's passing rate limit is worded "not your usage limit".
    r"credit balance|(?<!not your )(usage|spend\w*) limit"
    r"|(hit|reached) your .{0,30}(?<!rate )(?<!request )(?<!concurrency )limit"
    r"|organization has been disabled|budget( has been |_)exceeded",  # the last is a LiteLLM gateway's
    re.IGNORECASE,
)
_LOGGED_OUT = re.compile(r"not logged in|run /login|login (has )?expired", re.IGNORECASE)
# A firewall or a filter may refuse one request and let the next through. A refused key is worded otherwise.
_TURNED_AWAY = re.compile(r"403 Forbidden|<html|firewall|\bWAF\b|moderation|guardrail|flagged", re.IGNORECASE)
_LASTING_CAUSES = {
    "usage_limit_reached": "the account's usage limit is reached",
    "enforced_spend_limit_reached": "the account's spend limit is reached",
    "org_disabled_credential": "the organization is disabled",
}
_REJECTED_REQUEST = (400, 404, 413, 422)
MALFORMED_CALLS = "malformed_tool_use_exhausted"  # Claude Code's code for an error that is the model's


class Ending(StrEnum):
    """How a run ended. Only a measured ending has a score."""

    # Measured.
    FINISHED = "finished"
    TURN_LIMIT = "turn_limit"
    TIME_LIMIT = "time_limit"
    OUTPUT_LIMIT = "output_limit"
    CONTEXT_LIMIT = "context_limit"
    MALFORMED_CALL = "malformed_call"
    REFUSED = "refused"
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
        """The reason that a result gives for being partial, when a run ends in this way."""
        return _PARTIAL_REASONS.get(self)

    @property
    def measured(self) -> bool:
        """Whether a run that ends in this way gets a score."""
        return self not in _PARTIAL_REASONS and self not in (Ending.BROKEN, Ending.SKIPPED)


_PARTIAL_REASONS: dict[Ending, PartialReason] = {
    Ending.API_ERROR: "api_error",
    Ending.JUDGE_ERROR: "api_error",
    Ending.AUTH_FAILED: "auth_failed",
    Ending.COST_CEILING: "cost_ceiling",
    Ending.INTERRUPTED: "interrupted",
}


class NotMeasuredError(Exception):
    """Ends a run, or a call made for it, without a measurement.

    `stops_suite`: every later run would meet it too.
    `of_this_case`: the API works, but rejects something in this case. It is no sign of an outage.
    `transient`: another attempt might get through.
    """

    def __init__(
        self,
        ending: Ending,
        message: str,
        stops_suite: bool = False,
        of_this_case: bool = False,
        transient: bool = False,
    ) -> None:
        super().__init__(ending, message, stops_suite, of_this_case, transient)  # so that it can be pickled
        self.ending = ending
        self.message = message
        self.stops_suite = stops_suite
        self.of_this_case = of_this_case
        self.transient = transient

    def __str__(self) -> str:
        return self.message

    def with_message(self, message: str) -> NotMeasuredError:
        return NotMeasuredError(self.ending, message, self.stops_suite, self.of_this_case, self.transient)


def api_failure(
    status: int | None,
    message: str,
    *,
    outage: Ending = Ending.API_ERROR,
    code: str | None = None,
    model_is_shared: bool = True,
) -> NotMeasuredError:
    """An API error. One that every later call would meet too stops the suite.

    `code` is Claude Code's or the API's name for the error. The wording counts only where they have none.
    `model_is_shared` is False for a model that only this case, or a part of it, asks for.
    """
    if code in _LASTING_CAUSES:
        return NotMeasuredError(outage, f"{_LASTING_CAUSES[code]}: {message}", stops_suite=True)
    if status == 403 and (not model_is_shared or _TURNED_AWAY.search(message)):
        return NotMeasuredError(outage, message, of_this_case=not model_is_shared)
    if status in (401, 403) or (status is None and _LOGGED_OUT.search(message)):
        advice = "check ANTHROPIC_API_KEY or your login with `plugin-eval doctor`"
        return NotMeasuredError(Ending.AUTH_FAILED, f"{message}; {advice}", stops_suite=True)
    if status == 402 or (status == 404 and model_is_shared) or _SPENT.search(message):
        return NotMeasuredError(outage, message, stops_suite=True)
    if status in _REJECTED_REQUEST:
        return NotMeasuredError(outage, message, of_this_case=True)
    return NotMeasuredError(outage, message, transient=not status or status in (408, 429) or status >= 500)


def is_lasting(code: str | None) -> bool:
    """Whether no retry can mend the error of this name."""
    return code in _LASTING_CAUSES


def is_too_long(api_error: str) -> bool:
    """Whether the API rejected a request for its length. It has no code for that, only this wording."""
    return api_error.startswith("400") and bool(re.search("(prompt|input) is too long", api_error.lower()))


def is_same_model(one: str, other: str) -> bool:
    """Providers add to a model's name, as in `us.anthropic.claude-haiku-4-5-20251001-v1:0`.

    A further digit makes another version, though: `claude-opus-5-6` is not `claude-opus-5`.
    """
    shorter, longer = sorted(map(_plain_name, (one, other)), key=len)
    return bool(re.search(rf"{re.escape(shorter)}(?!(?<=\d)-\d\d?\b)", longer))


def _plain_name(model: str) -> str:
    name = re.sub("[@.]", "-", model.partition("[")[0].lower())
    return re.sub(r"^.*(?=claude-)|-(latest|0|v\d(:\d)?)$", "", name)


def machine_took_the_time(timed_out: str) -> NotMeasuredError:
    message = f"{timed_out} while this machine was overloaded; use fewer workers with -n"
    return NotMeasuredError(Ending.INTERRUPTED, message)


def another_model_answered(what_happened: str) -> NotMeasuredError:
    """The failure for a run in which Claude Code switched models. Its Δ would compare two models."""
    advice = "another model answered; to measure that one, name it with --eval-model"
    return NotMeasuredError(Ending.API_ERROR, f"{what_happened}: {advice}", transient=True)
