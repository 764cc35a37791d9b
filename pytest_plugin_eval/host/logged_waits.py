"""Waits on a rate limit as the debug log shows them. Claude Code announces only some of them as events."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from pytest_plugin_eval.model.rate_limits import Wait

# Claude Code's delay doubles from the first to the last. `retry-after` and jitter can only lengthen it.
_FIRST_BACKOFF_SECONDS = 0.5
_LAST_BACKOFF_SECONDS = 32
_LONGEST_DELAY_SECONDS = 75


@dataclass(frozen=True)
class _Refusal:
    at: float
    attempt: int
    sources: set[str]  # of the requests that were under way

    def wait_until(self, end: float) -> Wait:
        backoff = min(_FIRST_BACKOFF_SECONDS * 2 ** (self.attempt - 1), _LAST_BACKOFF_SECONDS)
        seconds = min(max(end - self.at, backoff), _LONGEST_DELAY_SECONDS)
        return Wait(self.at, self.at + seconds)


class LoggedWaits:
    """Pairs each 429 with the request that follows it.

    The log does not say which request was refused, so a wait ends with the next request from any source
    that had one under way. That may be another subagent's, and too early. So no wait is taken for shorter
    than Claude Code's backoff, and the refusal of a later attempt shows that the wait lasted until then.
    """

    def __init__(self) -> None:
        self._ended: list[Wait] = []
        self._open: list[_Refusal] = []
        self._latest: dict[int, _Refusal] = {}  # by attempt
        self.refusals = 0

    @property
    def waits(self) -> list[Wait]:
        """Those that are still open reach into the future."""
        return self._ended + [each.wait_until(float("inf")) for each in self._open]

    def see_refusal(self, at: float, attempt: int, sources: Iterable[str]) -> None:
        self.refusals += 1
        earlier = self._latest.pop(attempt - 1, None)
        if earlier and at - earlier.at < _LONGEST_DELAY_SECONDS:
            self._ended.append(Wait(earlier.at, at))
        refusal = _Refusal(at, attempt, set(sources))
        self._latest[attempt] = refusal
        self._open.append(refusal)

    def see_request(self, at: float, source: str) -> None:
        for refusal in self._open:
            if source in refusal.sources or not refusal.sources:
                self._open.remove(refusal)
                self._ended.append(refusal.wait_until(at))
                return

    def see_given_up(self, at: float) -> None:
        if self._open:
            self._ended.append(Wait(self._open.pop().at, at))
