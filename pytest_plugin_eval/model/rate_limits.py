"""The time that a run or a call spends waiting on the API's rate limit, which is not the plugin's time."""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import NamedTuple

from pytest_plugin_eval.model.event_fields import field_of, figure_of
from pytest_plugin_eval.model.trace import Event

TOO_MANY_REQUESTS = 429
LONGEST_WAIT_OF_A_RUN_SECONDS = 600  # in all; in a conversation, for each exchange
LONGEST_WAIT_OF_A_CALL_SECONDS = 180  # to the judge's model


class Wait(NamedTuple):
    """From a 429 to the next attempt, in seconds since the epoch, as Claude Code's log has them."""

    start: float
    end: float


def announced_wait(retry: Event) -> Wait | None:
    """The wait that starts now, if this retry of Claude Code's is for a rate limit."""
    if field_of(retry, "error_status", int) != TOO_MANY_REQUESTS:
        return None
    now = time.time()
    return Wait(now, now + figure_of(retry, "retry_delay_ms") / 1000)


def seconds_waited(waits: Iterable[Wait], *, since: float, until: float) -> float:
    """How much of this period the waits cover. Where several overlap, that time counts once."""
    seconds = 0.0
    counted_until = since
    for wait in sorted(waits):
        start = max(wait.start, counted_until)
        end = min(wait.end, until)
        if end > start:
            seconds += end - start
            counted_until = end
    return seconds
