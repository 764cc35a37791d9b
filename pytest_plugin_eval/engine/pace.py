"""Follows a session's runs as they start and end, to say how far it has come and how long it will take."""

from __future__ import annotations

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from pytest_plugin_eval.engine.budget import Budget
from pytest_plugin_eval.engine.records import RunRecord, Spending
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.report.status import Activity, Status, Underway

_HELD_BACK_SECONDS = 0.5  # a turn that takes longer to come is being held back
_REFUSED_SECONDS = 60  # how long a run is taken to wait after a 429, since nothing tells us when it goes on
_LIMITED_SECONDS = 10  # the same for the session, after anyone's 429
_OVERDUE_SHARE = 0.2  # a run that has outlasted the usual is given this share of its age again


@dataclass(kw_only=True)
class _Claim:
    """A run that is under way."""

    worker: str
    since: float
    activity: Activity = Activity.RUNNING
    shown_from: float = 0
    shown_until: float = float("inf")

    def activity_at(self, now: float) -> Activity:
        if self.shown_from <= now < self.shown_until:
            return self.activity
        return Activity.RUNNING


class Pace:
    """The ledger tells it of each run, and `status` sums up. It is thread-safe, and decides nothing.

    No call takes longer in a larger suite, since there is one after every run.
    """

    def __init__(self, budget: Budget, clock: Callable[[], float] = time.monotonic) -> None:
        self._budget = budget
        self._clock = clock
        self._lock = threading.Lock()
        self._opened_at = clock()
        self._planned: Mapping[Slot, str] = {}
        self._to_start: Counter[Arm] = Counter()
        self._claims: dict[Slot, _Claim] = {}
        self._most_at_once = 1
        self._done: Counter[Arm] = Counter()
        self._seconds: defaultdict[Arm, float] = defaultdict(float)  # that those took
        self._not_run = 0
        self._spent = Spending()  # by the runs that have ended

    def open(self, planned: Mapping[Slot, str]) -> None:
        """Take the runs of the session's cases, each with its case's name."""
        with self._lock:
            self._opened_at = self._clock()
            self._planned = planned
            self._to_start = Counter(slot.arm for slot in planned)

    def start(self, slot: Slot, worker: str) -> None:
        with self._lock:
            self._claims[slot] = _Claim(worker=worker, since=self._clock())
            if slot in self._planned:
                self._to_start[slot.arm] -= 1
            self._most_at_once = max(self._most_at_once, len(self._claims))

    def end(self, run: RunRecord) -> None:
        """A run has ended, whether or not it had started."""
        slot = run.slot
        with self._lock:
            claim = self._claims.pop(slot, None)
            if run.spending:
                self._spent += run.spending
            if slot not in self._planned:
                return
            if claim is None:
                self._to_start[slot.arm] -= 1
            if claim and (run.description.started_at or run.spending):
                self._done[slot.arm] += 1
                self._seconds[slot.arm] += self._clock() - claim.since
            else:
                self._not_run += 1

    def note(self, worker: str, activity: Activity) -> None:
        """Say what the worker's run is doing from now on."""
        self._note(worker, activity, after=0, lasts=float("inf"))

    def note_queued(self, worker: str) -> None:
        """The worker asks for its turn, which comes at once unless the rate limit holds runs back."""
        self._note(worker, Activity.WAITING, after=_HELD_BACK_SECONDS, lasts=float("inf"))

    def note_refused(self, worker: str) -> None:
        """The worker's agent got a 429."""
        self._note(worker, Activity.WAITING, after=0, lasts=_REFUSED_SECONDS)

    def status(self) -> Status:
        with self._lock:
            now = self._clock()
            spent = self._spent
            underway = []
            for slot, claim in self._claims.items():
                spent += self._budget.spent_on(slot) or Spending()
                name = self._planned.get(slot, slot.case.rpartition("::")[2])
                seconds, activity = now - claim.since, claim.activity_at(now)
                underway.append(Underway(case=name, label=slot.label, seconds=seconds, activity=activity))
            waiting = sum(run.activity is Activity.WAITING for run in underway)
            return Status(
                planned=len(self._planned),
                done=self._done.total(),
                not_run=self._not_run,
                usd=spent.usd,
                cost_unknown=spent.unknown,
                seconds=now - self._opened_at,
                seconds_left=self._seconds_left(now),
                underway=tuple(underway),
                is_rate_limited=waiting > 0 or self._budget.throttle.refused_within(_LIMITED_SECONDS),
                is_stopping=self._budget.stopped_by is not None,
            )

    def _note(self, worker: str, activity: Activity, *, after: float, lasts: float) -> None:
        with self._lock:
            now = self._clock()
            for claim in self._claims.values():
                if claim.worker == worker:
                    claim.activity = activity
                    claim.shown_from, claim.shown_until = now + after, now + after + lasts

    def _seconds_left(self, now: float) -> float | None:
        """The work that is left, shared among the workers, and no less than its longest run."""
        work = longest = 0.0
        for arm, count in self._to_start.items():
            if count:
                usual = self._usual_seconds(arm)
                if usual is None:
                    return None
                work += count * usual
                longest = max(longest, usual)
        for slot, claim in self._claims.items():
            if slot in self._planned:
                usual = self._usual_seconds(slot.arm)
                if usual is None:
                    return None
                age = now - claim.since
                rest = max(usual - age, age * _OVERDUE_SHARE)
                work += rest
                longest = max(longest, rest)
        return max(work / self._most_at_once, longest)

    def _usual_seconds(self, arm: Arm) -> float | None:
        """A baseline is often reused and then takes no time, so it says nothing about the other arm."""
        for like in (arm, Arm.WITH):
            if self._done[like]:
                return self._seconds[like] / self._done[like]
        return None
