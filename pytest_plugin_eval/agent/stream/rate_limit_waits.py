"""One run's waits on the rate limit: how long they were, and whom to tell of them."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from pytest_plugin_eval.host.logged_waits import LoggedWaits
from pytest_plugin_eval.model import rate_limits
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.frame import Frame
from pytest_plugin_eval.model.rate_limits import Wait, seconds_waited


def _keep_going(is_unanswered: bool) -> bool:
    return False


@dataclass(kw_only=True)
class Pacing:
    """What a run and its maker tell each other, mostly of the rate limit.

    `report_refusal` hears of each 429, and whether the run has had no answer yet and so has cost nothing.
    If it returns True, the run is stopped in order to be started again later.
    """

    report_refusal: Callable[[bool], bool] = _keep_going
    report_start: Callable[[], None] | None = None  # called at Claude Code's first output
    report_answer: Callable[[str, Frame], None] | None = None  # called with the model, once both are known
    waits: list[Wait] = field(default_factory=list)  # the maker adds those of calls that it makes for the run
    was_withdrawn: bool = False


class RateLimitWaits:
    """Adds up the time in which any request of a run was waiting for another attempt after a 429."""

    def __init__(self, pacing: Pacing, logged: LoggedWaits) -> None:
        self._pacing = pacing
        self._logged = logged
        self._reported = 0
        self._announced = 0
        self._run_began = time.time()
        self._exchange_began = self._run_began

    def begin_exchange(self) -> None:
        self._exchange_began = time.time()

    def seconds_of_run(self) -> float:
        return self._seconds_since(self._run_began)

    def seconds_of_exchange(self) -> float:
        return self._seconds_since(self._exchange_began)

    def idle_seconds(self, work: list[Wait]) -> float:
        """The part of this exchange's waits in which nothing else went on."""
        now = time.time()
        busy_or_waiting = seconds_waited([*self._all(), *work], since=self._exchange_began, until=now)
        return busy_or_waiting - seconds_waited(work, since=self._exchange_began, until=now)

    @property
    def are_estimated(self) -> bool:
        """Whether the run met a 429 of which only the log tells, and so not how long the wait was."""
        return self._logged.refusals > self._announced

    def see_announced(self, wait: Wait, *, is_unanswered: bool) -> NotMeasuredError | None:
        """Take in a wait that has just begun. Returns a reason to stop the run, if there is one."""
        self._pacing.waits.append(wait)
        self._reported += 1
        self._announced += 1
        return self._report(is_unanswered) or self._past_the_bound(wait.end)

    def check(self) -> NotMeasuredError | None:
        """Report what only the log shows. Returns a reason to stop the run, if there is one."""
        if self._logged.refusals > self._reported:
            self._reported = self._logged.refusals
            failure = self._report(is_unanswered=False)
            if failure:
                return failure
        return self._past_the_bound(time.time())

    def _report(self, is_unanswered: bool) -> NotMeasuredError | None:
        try:
            must_withdraw = self._pacing.report_refusal(is_unanswered)
        except NotMeasuredError as failure:  # the controller has gone
            return failure
        if not must_withdraw:
            return None
        self._pacing.was_withdrawn = True
        return NotMeasuredError(
            Ending.API_ERROR, "the API's rate limit (status 429) kept the run from starting"
        )

    def _past_the_bound(self, until: float) -> NotMeasuredError | None:
        bound = rate_limits.LONGEST_WAIT_OF_A_RUN_SECONDS
        if seconds_waited(self._all(), since=self._exchange_began, until=until) <= bound:
            return None
        message = f"waiting on the API's rate limit (status 429) would take over {bound}s"
        return NotMeasuredError(Ending.API_ERROR, message)

    def _seconds_since(self, since: float) -> float:
        return seconds_waited(self._all(), since=since, until=time.time())

    def _all(self) -> list[Wait]:
        return self._pacing.waits + self._logged.waits
