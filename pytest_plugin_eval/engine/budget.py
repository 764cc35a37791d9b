"""What has been spent, and whether more may be. Judge calls go through here, so that all are counted."""

from __future__ import annotations

import functools
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from typing import Any

from pytest_plugin_eval.grading.judge.transport import Answer, JudgeModel
from pytest_plugin_eval.host.binary import Claude
from pytest_plugin_eval.host.credentials import NO_CREDENTIALS, Credentials
from pytest_plugin_eval.host.prices import cautious_usd
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.model.trace import Tokens
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.threads import in_background


@dataclass(kw_only=True)
class Spending:
    usd: float = 0
    judge_usd: float = 0  # part of `usd`
    tokens: Tokens = field(default_factory=Tokens)
    unknown: bool = False


class Budget:
    """Thread-safe."""

    def __init__(self, settings: Settings, access: Callable[[], tuple[Claude, Credentials | None]]) -> None:
        self._settings = settings
        self._access = functools.cache(access)
        self._lock = threading.RLock()
        self._counted_usd = 0.0
        self._judge: JudgeModel | None = None
        self._cancelled: Future[None] = Future()
        self.by_slot: dict[Slot, Spending] = defaultdict(Spending)
        self.stopped_by: NotMeasuredError | None = None

    @property
    def judge(self) -> JudgeModel:
        with self._lock:
            if self._judge is None and self._cancelled.done():
                raise NotMeasuredError(Ending.INTERRUPTED, "interrupted")
            self._judge = self._judge or JudgeModel(*self._access(), self._settings.judge_model)
            return self._judge

    @property
    def resolved_judge_model(self) -> str | None:
        return self._judge.model if self._judge and not self._cancelled.done() else None

    def stop(self, cause: NotMeasuredError) -> None:
        """No further run starts. The first cause stands."""
        with self._lock:
            self.stopped_by = self.stopped_by or cause

    def cancel(self) -> None:
        """Stop waiting for the judge."""
        with self._lock:
            if not self._cancelled.done():
                self._cancelled.set_result(None)
            if self._judge:
                self._judge.close()

    def grant_run(self, needs_judge: bool) -> None:
        """Raises `NotMeasuredError` unless an agent may start."""
        if not self._settings.scripted and self._access()[1] is None:
            self.stop(NotMeasuredError(Ending.AUTH_FAILED, NO_CREDENTIALS))
        if self.stopped_by:
            raise not_started(self.stopped_by)
        self.check_ceiling("not started")
        if needs_judge and not self._settings.scripted:
            self.judge.warm_up()

    def check_ceiling(self, consequence: str) -> None:
        ceiling = self._settings.max_cost_usd
        if ceiling is not None and self._counted_usd >= ceiling:
            raise NotMeasuredError(
                Ending.COST_CEILING, f"{consequence}: the cost ceiling of ${ceiling:g} was reached"
            )

    def charge(self, slot: Slot, usd: float | None, tokens: Tokens, to_judge: bool = False) -> None:
        with self._lock:
            spending = self.by_slot[slot]
            spending.usd += usd or 0
            spending.judge_usd += (usd or 0) * to_judge
            spending.tokens += tokens
            spending.unknown |= usd is None
            self._counted_usd += cautious_usd(tokens) if usd is None else usd

    def judge_model(self) -> str:
        return self.judge.model

    def ask(
        self, slot: Slot, system: str, content: list[dict[str, Any]], seconds: float, to_judge: bool
    ) -> Answer:
        def ask_and_charge() -> Answer:
            answer = self.judge.ask(system, content, seconds)
            self.charge(slot, answer.cost_usd, answer.tokens, to_judge)
            if answer.failure:
                raise answer.failure
            return answer

        if not self._cancelled.done():
            answer = in_background(ask_and_charge)
            either: list[Future[Any]] = [answer, self._cancelled]
            wait(either, return_when=FIRST_COMPLETED)
            if not self._cancelled.done():
                return answer.result()
        raise NotMeasuredError(Ending.INTERRUPTED, "interrupted")


def not_started(cause: NotMeasuredError) -> NotMeasuredError:
    return NotMeasuredError(cause.ending, f"not started: {cause}")
