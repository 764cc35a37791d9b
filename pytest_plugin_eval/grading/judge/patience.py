"""How long one call to the judge's model waits on the rate limit. That time is outside its deadline."""

from __future__ import annotations

import time
from collections.abc import Callable

from pytest_plugin_eval.model import rate_limits
from pytest_plugin_eval.model.rate_limits import Wait, seconds_waited


class Patience:
    """Keeps the waits of one call, and tells `on_refusal` of each.

    With `retries_are_set`, the user's own number of retries holds for a 429 too.
    """

    def __init__(self, on_refusal: Callable[[], object], *, retries_are_set: bool) -> None:
        self._on_refusal = on_refusal
        self.retries_are_set = retries_are_set
        self.waits: list[Wait] = []

    def seconds(self) -> float:
        """The time waited so far."""
        return seconds_waited(self.waits, since=0, until=time.time())

    def accepts(self, wait: Wait) -> bool:
        """Count a wait that starts now. False if it would pass the bound."""
        self._on_refusal()
        seconds = seconds_waited([*self.waits, wait], since=0, until=wait.end)
        if seconds > rate_limits.LONGEST_WAIT_OF_A_CALL_SECONDS:
            return False
        self.waits.append(wait)
        return True
