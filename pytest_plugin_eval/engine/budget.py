"""What has been spent, and whether more may be. Judge calls go through here, so that all are counted."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from pytest_plugin_eval.engine.records import Spending
from pytest_plugin_eval.engine.throttle import Throttle
from pytest_plugin_eval.grading.judge.transport import Answer, JudgeModel
from pytest_plugin_eval.host.binary import Claude
from pytest_plugin_eval.host.credentials import NO_CREDENTIALS, Credentials
from pytest_plugin_eval.host.prices import cautious_usd
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError, is_same_model
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.model.trace import Tokens
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.threads import in_background


class Expense(Enum):
    """What a worker wants to spend money on."""

    RUN = auto()
    RUN_WITH_JUDGE = auto()  # a run whose graders or mocks will need the judge's model
    VOTES = auto()  # on a run that is already paid for


@dataclass(frozen=True, kw_only=True)
class ModelCall:
    """One request to the judge's model."""

    slot: Slot  # the run that pays for it
    system: str
    content: list[dict[str, Any]]
    deadline_seconds: float
    is_vote: bool  # False when the model plays an agent mock, which is not part of the judge's cost


class Budget:
    """The session's money. It is thread-safe.

    Workers ask `allow` before they spend, and `charge` afterwards, so runs in flight may pass the ceiling.
    After `stop` no run starts, but runs that were paid for are still judged. After `cancel` none is.
    The connection to the judge is made when it is first needed.
    """

    def __init__(
        self,
        settings: Settings,
        access: Callable[[], tuple[Claude, Credentials | None]],
        announce: Callable[[str], None] = lambda line: None,
    ) -> None:
        """`access` finds Claude Code and the credentials, at most once. `announce` tells the user a line."""
        self._settings = settings
        self._access = functools.cache(access)
        self._lock = threading.RLock()
        self._by_slot: dict[Slot, Spending] = {}
        self._counted_usd = 0.0  # toward the ceiling, with an estimate for calls that have no price
        self._judge: JudgeModel | None = None
        self._needed_judge = False
        self._models_that_judged: set[str] = set()
        self._cancelled: Future[None] = Future()
        self.throttle = Throttle(announce)
        self.stopped_by: NotMeasuredError | None = None

    @property
    def judge(self) -> JudgeModel:
        self._needed_judge = True
        return self.start_judge()

    def start_judge(self) -> JudgeModel:
        """Begin to find out which model judges. That takes a call to Claude Code, which costs nothing."""
        with self._lock:
            if self._judge is None:
                if self._cancelled.done():
                    raise _interrupted()
                claude, credentials = self._access()
                self._judge = JudgeModel(
                    claude, credentials, self._settings.judge_model, self.throttle.see_refusal
                )
            return self._judge

    @property
    def resolved_judge_model(self) -> str | None:
        """The full name of the judge's model, if the session needed it and was not cancelled.

        If the API said that others voted, as a gateway's fallback does, it is their names.
        """
        if self._judge is None or not self._needed_judge or self._cancelled.done():
            return None
        chosen = self._judge.model
        with self._lock:
            names = {chosen if is_same_model(name, chosen) else name for name in self._models_that_judged}
        return ", ".join(sorted(names)) or chosen

    def note_voters(self, models: Iterable[str]) -> None:
        with self._lock:
            self._models_that_judged.update(models)

    def stop(self, cause: NotMeasuredError) -> None:
        """Start no further run. The first cause stands."""
        with self._lock:
            if self.stopped_by is None:
                self.stopped_by = cause

    def cancel(self) -> None:
        """Stop waiting for the judge."""
        with self._lock:
            if not self._cancelled.done():
                self._cancelled.set_result(None)
            if self._judge:
                self._judge.close()

    def allow(self, expense: Expense) -> None:
        """Raise `NotMeasuredError` unless the money may be spent."""
        if expense is Expense.VOTES:
            self._check_ceiling("not judged")
            return
        is_live = not self._settings.scripted
        if is_live:
            _, credentials = self._access()
            if credentials is None:
                self.stop(NotMeasuredError(Ending.AUTH_FAILED, NO_CREDENTIALS))
        if self.stopped_by:
            raise not_started(self.stopped_by)
        self._check_ceiling("not started")
        if is_live and expense is Expense.RUN_WITH_JUDGE:
            self.judge.warm_up()

    def wait_for_turn(self, worker: str, expense: Expense) -> None:
        """Like `allow`, for a run, but it also waits while the rate limit holds new runs back."""
        self.throttle.wait_for_turn(worker, functools.partial(self.allow, expense))

    def charge(self, slot: Slot, usd: float | None, tokens: Tokens, *, is_vote: bool = False) -> None:
        """Add a cost to a run. `usd` is None when the model has no known price."""
        if usd is None:
            spending = Spending(tokens=tokens, unknown=True)
            usd = cautious_usd(tokens)
        elif is_vote:
            spending = Spending(usd=usd, judge_usd=usd, tokens=tokens)
        else:
            spending = Spending(usd=usd, tokens=tokens)
        with self._lock:
            self._by_slot[slot] = self._by_slot.get(slot, Spending()) + spending
            self._counted_usd += usd

    def spent_on(self, slot: Slot) -> Spending | None:
        """None if nothing was ever charged to the run."""
        return self._by_slot.get(slot)

    def total(self) -> Spending:
        with self._lock:
            return sum(self._by_slot.values(), Spending())

    def ask(self, call: ModelCall) -> Answer:
        """Ask the judge's model and charge for it. `cancel` ends the wait."""
        if self._cancelled.done():
            raise _interrupted()
        answer = in_background(functools.partial(self._ask_and_charge, call))
        either: list[Future[Any]] = [answer, self._cancelled]
        wait(either, return_when=FIRST_COMPLETED)
        if self._cancelled.done():
            raise _interrupted()
        return answer.result()

    def _ask_and_charge(self, call: ModelCall) -> Answer:
        answer = self.judge.ask(call.system, call.content, call.deadline_seconds)
        self.charge(call.slot, answer.cost_usd, answer.tokens, is_vote=call.is_vote)
        if answer.failure:
            raise answer.failure
        self.note_voters([answer.model])
        return answer

    def _check_ceiling(self, consequence: str) -> None:
        ceiling = self._settings.max_cost_usd
        if ceiling is not None and self._counted_usd >= ceiling:
            message = f"{consequence}: the cost ceiling of ${ceiling:g} was reached"
            raise NotMeasuredError(Ending.COST_CEILING, message)


def not_started(cause: NotMeasuredError) -> NotMeasuredError:
    """The failure of a run that never began because of `cause`."""
    return NotMeasuredError(cause.ending, f"not started: {cause}")


def _interrupted() -> NotMeasuredError:
    return NotMeasuredError(Ending.INTERRUPTED, "interrupted")
