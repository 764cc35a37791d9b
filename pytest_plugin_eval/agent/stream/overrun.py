"""Tells a subagent that is writing at the time limit from one on which the API has stalled.

Claude Code shows a subagent's answer only in whole blocks, and logs a silence later than we count one.
So the run is watched until that line would have come.
"""

from __future__ import annotations

from pytest_plugin_eval.agent.stream.subagents import Subagents
from pytest_plugin_eval.host.debug_log import DebugLog
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.pauses import LONGEST_PAUSE_SECONDS, SECONDS_UNTIL_A_STALL_IS_LOGGED, is_stall

_WATCHED_SECONDS = SECONDS_UNTIL_A_STALL_IS_LOGGED - LONGEST_PAUSE_SECONDS + 1


class Overrun:
    """The wait past one run's time limit."""

    def __init__(self, subagents: Subagents, log: DebugLog) -> None:
        self._subagents = subagents
        self._log = log
        self._until: float | None = None  # None unless the run is being watched
        self.failure: NotMeasuredError | None = None

    def must_wait(self, now: float) -> bool:
        """Ask at the time limit, and again until it says no."""
        if self._log.ever_stalled:
            return False
        if not self._one_is_unheard(now):
            self.see_answer()
            return False
        self._until = self._until or now + _WATCHED_SECONDS
        return now < self._until

    def see_answer(self) -> None:
        """One that comes past the limit hides how long the silence was, and gives the run extra work."""
        if self._until:
            message = "timed out while the API may have been stalling in the middle of a subagent's answer"
            self.failure = NotMeasuredError(Ending.API_ERROR, message)

    def _one_is_unheard(self, now: float) -> bool:
        for asked_at, heard_at in self._subagents.open_answers():
            began_at = next((at for at in self._log.first_bytes_to_subagents if at >= asked_at), now)
            if is_stall(now - max(began_at, heard_at)):
                return True
        return False
