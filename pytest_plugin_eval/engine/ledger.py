"""The one record of a session: which runs are taken, which have ended, and when to stop."""

from __future__ import annotations

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

from pytest_plugin_eval.engine.archive import Archive
from pytest_plugin_eval.engine.breaker import Breaker
from pytest_plugin_eval.engine.budget import Budget, not_started
from pytest_plugin_eval.engine.case_record import Outline
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.model.trace import Tokens, chosen_skill
from pytest_plugin_eval.report.terminal import failure_text, scores_line
from pytest_plugin_eval.results.document import CaseResult, PluginInfo, RunResult, TokenCounts
from pytest_plugin_eval.results.scoring import conclude

_STORING_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class Verdict:
    case: CaseResult
    scores: str
    explanation: str
    cut_off: bool  # pytest was stopping before the case was complete, so it is not reported


class Ledger:
    """Thread-safe. It lives in the controller; workers call it as if it were theirs."""

    def __init__(
        self,
        archive: Archive,
        budget: Budget,
        *,
        on_run_end: Callable[[str, Slot, RunResult, str], None],
        on_cancel: Callable[[], None],
    ) -> None:
        self.archive = archive
        self.budget = budget
        self.outlines: dict[str, Outline] = {}
        self.plugins: list[PluginInfo] = []
        self.claude_version = ""
        self.run_items = 0
        self.extra_runs: dict[Slot, RunResult] = {}  # made by tests through the fixture
        self.kept: dict[Slot, str] = {}  # run folders, with --eval-keep-temp
        self.halted = False  # by a signal or by pytest, as with -x
        self._on_run_end = on_run_end
        self._on_cancel = on_cancel
        self._changed = threading.Condition()
        self._opener: str | None = None
        self._opened: bool | UserError = False
        self._running: dict[Slot, str] = {}
        self._ended: set[Slot] = set()
        self._unclaimed: OrderedDict[Slot, None] = OrderedDict()
        self._gone: set[str] = set()  # a worker's last messages may be handled after its end
        self._breaker = Breaker()

    def should_open(self, worker: str) -> bool:
        """True for one worker, which then calls `open`. The others wait here until it has."""
        with self._changed:
            self._changed.wait_for(lambda: self._opened or self._opener is None)
            if isinstance(self._opened, UserError):
                raise self._opened
            if worker not in self._gone:
                self._opener = self._opener or worker
            return not self._opened

    def open(
        self, outlines: Sequence[Outline], plugins: list[PluginInfo], claude_version: str, run_items: int
    ) -> None:
        with self._changed:
            try:
                slots = [slot for outline in outlines for slot in outline.slots]
                self.archive.open(slots, {outline.result.id: outline.result.name for outline in outlines})
            except UserError as error:
                self._opened = error
                raise
            finally:
                self._changed.notify_all()
            self.outlines = {outline.result.id: outline for outline in outlines}
            self.plugins, self.claude_version, self.run_items = plugins, claude_version, run_items
            self._unclaimed = OrderedDict.fromkeys(slots)
            self._opened = True

    def claim(self, slot: Slot, worker: str) -> bool:
        """Whether this worker is to make the run. Each is given out once."""
        with self._changed:
            if slot in self._running or slot in self._ended or worker in self._gone:
                return False
            self._unclaimed.pop(slot, None)
            if slot.case in self.outlines and slot not in self.outlines[slot.case].slots:
                return False  # its plugin turned out not to load
            stopped_by = self.budget.stopped_by or self._breaker.stopped_cases.get(slot.case)
            if stopped_by and slot.case in self.outlines:
                self._end(slot, unmeasured(slot, not_started(stopped_by)))
                return False
            self._running[slot] = worker
            return True

    def unclaimed(self, case: str | None, of_any_case: bool) -> Slot | None:
        """A run for a worker that would otherwise wait for this case's verdict or, with no case, leave."""
        with self._changed:
            own = self.outlines[case].slots if case else ()
            if slot := next((slot for slot in own if slot in self._unclaimed), None):
                return slot
            would_idle = case is None or not self._running.keys().isdisjoint(own)
            return next(iter(self._unclaimed), None) if of_any_case and would_idle else None

    def finish(
        self, slot: Slot, result: RunResult, failure: NotMeasuredError | None, unreachable: bool = False
    ) -> None:
        with self._changed:
            if (worker := self._running.pop(slot, None)) is None:
                return
            if result.ending is Ending.INTERRUPTED and (cause := self.budget.stopped_by) and not self.halted:
                result.ending, result.error = cause.ending, f"cancelled: {cause}"
            self._end(slot, result)
            if result.started_at or result.ending is Ending.BROKEN:
                self._on_run_end(self.name_of(slot), slot, result, worker)
            if result.started_at and (failure or not result.reused_from):
                is_outage = self._breaker.stops_suite(
                    slot.case, result.ending, failure, unreachable=unreachable
                )
                if failure and is_outage:
                    self.budget.stop(failure)
        if failure and failure.stops_suite:
            self.budget.stop(failure)
            if failure.ending is not Ending.JUDGE_ERROR:  # without a judge, runs can still be graded later
                self.cancel()

    def name_of(self, slot: Slot) -> str:
        return self.outlines[slot.case].result.name if slot.case in self.outlines else slot.case

    def note_kept(self, slot: Slot, folder: str) -> None:
        self.kept[slot] = folder

    def verdict(self, case: str) -> Verdict:
        """Waits for the runs of the case that others are making."""
        outline = self.outlines[case]
        with self._changed:
            self._changed.wait_for(lambda: self._running.keys().isdisjoint(outline.slots))
            result = self._concluded(outline)
        interrupted = any(run.ending is Ending.INTERRUPTED for runs in result.arms.values() for run in runs)
        return Verdict(
            case=result,
            scores=scores_line(result),
            explanation="" if result.status == "passed" else failure_text(result, self.archive.open_run),
            cut_off=self.halted and interrupted,
        )

    def halt(self, reason: str) -> None:
        """pytest is stopping. Runs in flight go on unless `cancel` follows."""
        self.halted = True
        self.budget.stop(NotMeasuredError(Ending.INTERRUPTED, reason))

    def cancel(self) -> None:
        self.budget.cancel()
        self._on_cancel()

    def worker_gone(self, worker: str) -> None:
        """Its run is lost, and is not paid for again."""
        with self._changed:
            self._gone.add(worker)
            if self._opener == worker and not self._opened:
                self._opener = None
            cause = "interrupted" if self.halted else f"worker {worker} ended during this run"
            lost = NotMeasuredError(Ending.INTERRUPTED, cause)
            for slot in [slot for slot, owner in self._running.items() if owner == worker]:
                del self._running[slot]
                if slot not in self.budget.by_slot:
                    self.budget.charge(slot, None, Tokens())  # what it had spent is unknown, not zero
                self._end(slot, unmeasured(slot, lost))
            self._changed.notify_all()

    def close(self, grace_seconds: float) -> list[CaseResult]:
        """Every case, as far as it got."""
        with self._changed:
            self._changed.wait_for(lambda: not self._running, grace_seconds)
            deadline = time.monotonic() + _STORING_SECONDS
            while any(map(self._is_being_stored, self._running)) and time.monotonic() < deadline:
                self._changed.wait_for(lambda: not self._running, grace_seconds)
            for worker in set(self._running.values()):
                self.worker_gone(worker)
            return [self._concluded(outline) for outline in self.outlines.values()]

    def _is_being_stored(self, slot: Slot) -> bool:
        return slot in self.budget.by_slot and not self.archive.locate(slot)

    def _end(self, slot: Slot, result: RunResult) -> None:
        for name, value in self.archive.locate(slot).items():
            setattr(result, name, value)
        if spending := self.budget.by_slot.get(slot):
            result.cost_usd, result.judge_cost_usd = spending.usd, spending.judge_usd
            result.tokens, result.cost_unknown = (
                TokenCounts(**asdict(spending.tokens)),
                spending.unknown or None,
            )
        if slot.case in self.outlines:
            self.outlines[slot.case].result.arms[slot.arm][slot.number - 1] = result
        else:
            self.extra_runs[slot] = result
        self._ended.add(slot)
        self._changed.notify_all()

    def _concluded(self, outline: Outline) -> CaseResult:
        case = outline.result
        if not outline.errors:
            measured = [run for run in case.arms[Arm.WITH] if run.score is not None]
            if case.route:
                awaited = case.route.skill if case.source == "trigger_eval" else None
                case.route.chosen = [
                    chosen_skill(run.skills, outline.own_skills, awaited) for run in measured
                ]
            if measured and outline.own_skills:
                fired = sum(bool(chosen_skill(run.skills, outline.own_skills)) for run in measured)
                case.aggregates.fired_rate = fired / len(measured)
            conclude(case, outline.bar)
        return case


def unmeasured(slot: Slot, cause: NotMeasuredError) -> RunResult:
    return RunResult(number=slot.number, ending=cause.ending, error=cause.message)
