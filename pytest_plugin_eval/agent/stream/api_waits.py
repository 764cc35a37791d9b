"""The time that a run spent waiting for the API: silences and retries."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from pytest_plugin_eval.model.ending import Ending, NotMeasuredError, api_failure
from pytest_plugin_eval.model.event_fields import field_of, figure_of
from pytest_plugin_eval.model.pauses import is_stall
from pytest_plugin_eval.model.rate_limits import TOO_MANY_REQUESTS
from pytest_plugin_eval.model.trace import Event

_CONNECTION_RETRIES = 4  # about eight seconds; Claude Code's own ten take three minutes
_AUTH_RETRIES = 1  # a login may only need refreshing


class ApiWaits:
    """Times the main agent's requests, and counts the retries of every agent.

    A silence starts with a request, and again with each part of its answer. It ends with the next part,
    the end of the answer, or a retry. Long silences, failed requests and waits between retries add up to
    `lost_seconds`. Waits on the rate limit do not, since they are outside the time limit.
    """

    def __init__(self, limit_seconds: float, *, retries_are_set: bool) -> None:
        self._limit_seconds = limit_seconds
        self._retries_are_set = retries_are_set
        self._silent_since: float | None = None  # None while no answer is awaited
        self._asked_at: float | None = None  # moved on by the long silences since; None once answered
        self._retry_seconds = 0.0
        self._wasted_seconds = 0.0
        self.paused_seconds = 0.0
        self.pending_retry: Event | None = None  # of the main agent, until it is answered
        self.retries = 0
        self.unreachable = False

    @property
    def lost_seconds(self) -> float:
        """Spent on failed requests, between retries, and in silences that were too long but have ended."""
        return self._retry_seconds + self._wasted_seconds

    def silence_seconds(self) -> float:
        if self._silent_since is None:
            return 0
        return time.monotonic() - self._silent_since

    def begin_exchange(self) -> None:
        """Each exchange has its own time limit, so time that an earlier one lost no longer counts."""
        self._silent_since = self._asked_at = None
        self.paused_seconds = 0.0
        self._retry_seconds = 0.0
        self._wasted_seconds = 0.0
        self.pending_retry = None
        self.retries = 0

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """While we do not read Claude Code's output, its silence is not the API's."""
        started = time.monotonic()
        yield
        seconds = time.monotonic() - started
        self.paused_seconds += seconds
        if self._silent_since is not None:
            self._silent_since += seconds

    def see_request(self) -> None:
        self._end_silence()
        self._silent_since = self._asked_at = time.monotonic()

    def see_stream(self, part: dict[str, Any]) -> None:
        if part.get("type") == "message_stop":  # also sent for a stream that broke
            self._write_off_request()
            return
        self.see_answer()
        if field_of(part, "delta", dict).get("stop_reason"):
            self._asked_at = None
        else:
            self._silent_since = time.monotonic()

    def see_answer(self) -> None:
        self._end_silence()
        self.pending_retry = None

    def see_retry(self, retry: Event, *, of_main_agent: bool) -> NotMeasuredError | None:
        """Count a retry. Returns a reason to give up now, if waiting for more is pointless."""
        status = field_of(retry, "error_status", int)
        if of_main_agent:
            self._end_silence()
            self._write_off_request()
            self._asked_at = time.monotonic() + figure_of(retry, "retry_delay_ms") / 1000
            self.pending_retry = retry
        self.retries += 1
        if status == TOO_MANY_REQUESTS:
            return None
        self._retry_seconds += figure_of(retry, "retry_delay_ms") / 1000
        attempt = figure_of(retry, "attempt")
        if status in (401, 403) and attempt > _AUTH_RETRIES:
            return api_failure(status, f"the API refused the credentials ({status})")
        if not status and attempt > _CONNECTION_RETRIES and not self._retries_are_set:
            self.unreachable = of_main_agent and retry.get("error") != "overloaded"
            return NotMeasuredError(Ending.API_ERROR, f"the API could not be reached in {attempt} attempts")
        if status and self._retry_seconds >= self._limit_seconds:
            message = f"retrying the API (status {status}) would take over {self._limit_seconds}s"
            return NotMeasuredError(Ending.API_ERROR, message)
        return None

    def _end_silence(self) -> None:
        seconds = self.silence_seconds()
        if is_stall(seconds):
            self._wasted_seconds += seconds
            if self._asked_at is not None:
                self._asked_at += seconds
        self._silent_since = None

    def _write_off_request(self) -> None:
        """Count the time of a request that has failed, if there is one."""
        if self._asked_at is not None:
            self._wasted_seconds += max(0, time.monotonic() - self._asked_at)
        self._asked_at = None
