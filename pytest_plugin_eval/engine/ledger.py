"""The one account of a session: which runs are taken, which have ended, and when to stop."""

from __future__ import annotations

import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import replace

from pytest_plugin_eval.engine.archive import Archive
from pytest_plugin_eval.engine.breaker import Breaker
from pytest_plugin_eval.engine.budget import Budget, not_started
from pytest_plugin_eval.engine.pace import Pace
from pytest_plugin_eval.engine.records import CaseRecord, RunRecord, SessionPlan, SessionRecord
from pytest_plugin_eval.engine.replay_trials import Trials
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.model.trace import Tokens
from pytest_plugin_eval.results.document import GateResult
from pytest_plugin_eval.results.gaps import WORKER_LOST

_STORING_SECONDS = 60  # how long `close` waits for a run that is paid for and not yet stored


class Ledger:
    """Hands out a session's runs and keeps a record of each. It lives in the controller, and is thread-safe.

    Life cycle:

    1. Each worker calls `should_open` after collecting, and one of them then calls `open`.
    2. Each slot goes from unclaimed, through `claim`, to ended. It ends with `finish`, or when its worker
       is gone, and is never handed out again. A test's own runs are claimed too, without being planned.
    3. `halt`, an outage or a lasting error stops the budget. From then on a claim ends its slot at once.
    4. `close` ends what is still running, and returns the records.
    """

    def __init__(
        self,
        archive: Archive,
        budget: Budget,
        *,
        on_run_end: Callable[[RunRecord, str], None],
        on_cancel: Callable[[], None],
    ) -> None:
        """`on_run_end` gets each run worth a line of progress, and its worker. `on_cancel` stops agents."""
        self.archive = archive
        self.budget = budget
        self.trials = Trials(archive)
        self.pace = Pace(budget)
        self.plan = SessionPlan()
        self.cases: dict[str, CaseRecord] = {}  # the plan's, by node id
        self.gates: dict[str, GateResult] = {}  # likewise
        self.names: Counter[str] = Counter()  # how many of the cases have each name
        self.kept_folders: dict[Slot, str] = {}  # with --eval-keep-temp
        self.halted = False  # by a signal or by pytest, as with -x
        self._on_run_end = on_run_end
        self._on_cancel = on_cancel
        self._changed = threading.Condition()
        self._opener: str | None = None
        self._is_open = False
        self._open_error: UserError | None = None
        self._unclaimed: OrderedDict[Slot, None] = OrderedDict()  # a queue that can lose any member
        self._running: dict[Slot, str] = {}  # each with its worker
        self._ended: dict[Slot, RunRecord] = {}
        self._settled: set[Slot] = set()
        self._gone_workers: set[str] = set()  # a worker's last messages may be handled after its end
        self._breaker = Breaker()

    def should_open(self, worker: str) -> bool:
        """True for one worker, which then calls `open`. The others wait here until it has."""
        with self._changed:
            while self._opener and not (self._is_open or self._open_error):
                self._changed.wait()
            if self._open_error:
                raise self._open_error
            if self._opener is None and worker not in self._gone_workers:
                self._opener = worker
            return not self._is_open

    def open(self, plan: SessionPlan) -> None:
        """Take the session's cases. If the result's folder cannot be used, every worker gets the error."""
        slots: list[Slot] = []
        for case in plan.cases:
            slots += case.selected_slots
        with self._changed:
            try:
                self.archive.open(slots, {case.id: case.name for case in plan.cases})
            except UserError as error:
                self._open_error = error
                raise
            finally:
                self._changed.notify_all()
            self.plan = plan
            self.cases = {case.id: case for case in plan.cases}
            self.gates = {gate.id: gate for gate in plan.gates}
            self.names = Counter(case.name for case in plan.cases)
            self._unclaimed = OrderedDict.fromkeys(slots)
            self.pace.open({slot: self.name_of(slot) for slot in slots})
            self._is_open = True

    def claim(self, slot: Slot, worker: str) -> bool:
        """Whether this worker is to make the run. Each run is given out once."""
        with self._changed:
            if slot in self._running or slot in self._ended or worker in self._gone_workers:
                return False
            self._unclaimed.pop(slot, None)
            if slot.case in self.cases:
                if slot not in self.cases[slot.case].selected_slots:
                    return False  # its plugin turned out not to load
                stopped_by = self.budget.stopped_by or self._breaker.stopped_cases.get(slot.case)
                if stopped_by:
                    self._end(RunRecord(slot=slot, failure=not_started(stopped_by)))
                    return False
            self._running[slot] = worker
            self.pace.start(slot, worker)
            return True

    def spare_slot(self, case: str | None, *, of_any_case: bool) -> Slot | None:
        """An unclaimed run for a worker that would otherwise wait for `case` or, with None, leave."""
        with self._changed:
            if case:
                for slot in self.cases[case].selected_slots:
                    if slot in self._unclaimed:
                        return slot
                if not self._is_running(case):
                    return None  # the worker has nothing to wait for
            if of_any_case:
                return next(iter(self._unclaimed), None)
            return None

    def finish(self, run: RunRecord, *, unreachable: bool = False) -> None:
        """End a claimed run, and stop the suite if its failure calls for that. A second call is ignored."""
        failure = run.failure
        with self._changed:
            worker = self._running.pop(run.slot, None)
            if worker is None:
                return
            run = self._end(self._with_cause_of_cancel(run))
            has_started = bool(run.description.started_at)
            if has_started or run.ending is Ending.BROKEN:
                self._on_run_end(run, worker)
            if has_started and (failure or not run.description.reused_from):
                is_outage = self._breaker.stops_suite(
                    run.slot.case, run.ending, failure, unreachable=unreachable
                )
                if failure and is_outage:
                    self.budget.stop(failure)
        if failure and failure.stops_suite:
            self.budget.stop(failure)
            if failure.ending is not Ending.JUDGE_ERROR:  # without a judge, runs can still be graded later
                self.cancel()

    def wait_for_runs(self, case: str) -> dict[Slot, RunRecord]:
        """Wait until none of the case's runs is being made, and return those that have ended."""
        with self._changed:
            while self._is_running(case):
                self._changed.wait()
            return {slot: self._ended[slot] for slot in self.cases[case].slots if slot in self._ended}

    def wait_for_arm(self, case: str, arm: Arm) -> None:
        """Wait until none of the case's runs of this arm is being made."""
        with self._changed:
            while any(slot.case == case and slot.arm is arm for slot in self._running):
                self._changed.wait()

    def settle(self, slot: Slot) -> None:
        """Note that the run has shown its model and frame, or is a stored baseline and will show none."""
        with self._changed:
            self._settled.add(slot)
            self._changed.notify_all()

    def wait_for_first_answers(self, baseline: Slot) -> None:
        """Wait until the runs that can bear out a stored baseline for this slot have settled or ended."""
        slots = self.cases[baseline.case].selected_slots
        with_plugin = {slot for slot in slots if slot.arm is Arm.WITH}
        earlier = {slot for slot in slots if slot.arm is baseline.arm and slot.number < baseline.number}

        def is_known() -> bool:
            awaited = earlier - self._settled
            if self._settled.isdisjoint(with_plugin):
                awaited |= with_plugin
            return self._running.keys().isdisjoint(awaited)

        with self._changed:
            self._changed.wait_for(is_known)

    def name_of(self, slot: Slot) -> str:
        """The name of the slot's case, or the node id of the test that made the run."""
        if slot.case in self.cases:
            return self.cases[slot.case].name
        return slot.case

    def halt(self, reason: str) -> None:
        """Start no more runs, since pytest is stopping. Runs in flight go on unless `cancel` follows."""
        self.halted = True
        self.budget.stop(NotMeasuredError(Ending.INTERRUPTED, reason))

    def cancel(self) -> None:
        """Stop the agents and judge calls that are in flight."""
        self.budget.cancel()
        self._on_cancel()

    def worker_gone(self, worker: str) -> None:
        """Mark the worker's run as missing. It is not restarted, since it may already have been paid for."""
        with self._changed:
            self._gone_workers.add(worker)
            if self._opener == worker and not self._is_open:
                self._opener = None
            cause = f"worker {worker} {WORKER_LOST}"
            if self.halted:
                cause = "interrupted"
            for slot, owner in list(self._running.items()):
                if owner != worker:
                    continue
                del self._running[slot]
                if self.budget.spent_on(slot) is None:
                    self.budget.charge(slot, None, Tokens())  # what it had spent is unknown, not zero
                self._end(RunRecord(slot=slot, failure=NotMeasuredError(Ending.INTERRUPTED, cause)))
            self._changed.notify_all()

    def close(self, grace_seconds: float) -> SessionRecord:
        """Give cancelled runs time to be stored, mark the rest as missing, and return all records."""
        with self._changed:
            self._changed.wait_for(self._is_idle, grace_seconds)
            deadline = time.monotonic() + _STORING_SECONDS
            while any(map(self._is_being_stored, self._running)) and time.monotonic() < deadline:
                self._changed.wait_for(self._is_idle, grace_seconds)
            for worker in set(self._running.values()):
                self.worker_gone(worker)
            return self.record()

    def record(self) -> SessionRecord:
        """The records so far."""
        with self._changed:
            runs = dict(self._ended)
        return SessionRecord(
            plan=self.plan,
            runs=runs,
            spending=self.budget.total(),
            stopped_by=self.budget.stopped_by,
            judge_model=self.budget.resolved_judge_model,
        )

    def _is_idle(self) -> bool:
        return not self._running

    def _is_running(self, case: str) -> bool:
        return not self._running.keys().isdisjoint(self.cases[case].selected_slots)

    def _is_being_stored(self, slot: Slot) -> bool:
        return self.budget.spent_on(slot) is not None and self.archive.locate(slot) is None

    def _with_cause_of_cancel(self, run: RunRecord) -> RunRecord:
        """A run that we cancelled because of another run's failure gets that failure as its cause."""
        cause = self.budget.stopped_by
        if run.ending is Ending.INTERRUPTED and cause and not self.halted:
            return replace(run, failure=NotMeasuredError(cause.ending, f"cancelled: {cause}"))
        return run

    def _end(self, run: RunRecord) -> RunRecord:
        run = replace(run, spending=self.budget.spent_on(run.slot), location=self.archive.locate(run.slot))
        self._ended[run.slot] = run
        self.pace.end(run)
        self._changed.notify_all()
        return run
