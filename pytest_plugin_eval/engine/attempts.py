"""Starts the agent for a new run: in its turn, within the budget, and again if that is worth it."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace

from pytest_plugin_eval.agent.conversation.played_user import UserRequest
from pytest_plugin_eval.agent.inputs.frame import command_may_choose_model
from pytest_plugin_eval.agent.replay.taping import TapedModel
from pytest_plugin_eval.agent.runner import Attempt, Prepared, Runner
from pytest_plugin_eval.agent.stream.rate_limit_waits import Pacing
from pytest_plugin_eval.engine.budget import Expense, ModelCall
from pytest_plugin_eval.engine.controller import Controller
from pytest_plugin_eval.engine.messages import AgentIsUp, Charge, FirstAnswer
from pytest_plugin_eval.engine.plan import Plan
from pytest_plugin_eval.engine.votes import deadline_for
from pytest_plugin_eval.grading.judge.calls import call_failure
from pytest_plugin_eval.grading.judge.transport import Answer
from pytest_plugin_eval.grading.judge.voting import text_block
from pytest_plugin_eval.host.redaction import redact
from pytest_plugin_eval.model.ending import NotMeasuredError
from pytest_plugin_eval.model.frame import Frame
from pytest_plugin_eval.model.rate_limits import Wait
from pytest_plugin_eval.model.slot import Slot

_WITHDRAWALS = 2  # how often a run that the rate limit has kept from starting goes back into the queue

_TOKENS_OF_A_SILENCE = 10  # a model that means to say nothing uses two or three


class Attempts:
    """Makes a worker's new runs, one at a time.

    `holds_unstored_run` becomes true when an agent starts. The caller resets it once the run is stored.
    """

    def __init__(self, runner: Runner, controller: Controller) -> None:
        self._runner = runner
        self._controller = controller
        self.holds_unstored_run = False

    def make(
        self, plan: Plan, slot: Slot, prepared: Prepared, prepare: Callable[[], Prepared], *, is_taped: bool
    ) -> tuple[Attempt, TapedModel | None]:
        """Returns the last attempt and, with `is_taped`, its tape. `prepare` fills the folder anew."""
        withdrawals_left = _WITHDRAWALS
        is_repeat = False
        while True:
            may_withdraw = withdrawals_left > 0 and not is_repeat
            pacing = self._pacing(slot, prepared, may_withdraw=may_withdraw)
            self._controller.wait_for_turn(_expense_of(plan))
            taped = None
            if is_taped:
                taped = TapedModel(prepared.job, self._runner.folder)
                prepared = replace(prepared, job=replace(prepared.job, source=taped))
            attempt = self._start(plan, slot, prepared, pacing)
            if may_withdraw and pacing.was_withdrawn:
                withdrawals_left -= 1
            elif attempt.worth_repeating and not is_repeat:
                is_repeat = True
            else:
                return attempt, taped
            self.holds_unstored_run = False
            prepared = prepare()

    def _pacing(self, slot: Slot, prepared: Prepared, *, may_withdraw: bool) -> Pacing:
        def report_refusal(is_unanswered: bool) -> bool:
            return self._controller.report_refusal(may_withdraw=may_withdraw and is_unanswered)

        def report_start() -> None:
            with contextlib.suppress(NotMeasuredError):  # the controller has gone, which cancels the run
                self._controller.send(AgentIsUp())

        def report_answer(model: str, frame: Frame) -> None:
            case = prepared.job.case
            if command_may_choose_model(case.prompt, slot.arm, case):
                model = ""
            with contextlib.suppress(NotMeasuredError):
                self._controller.send(FirstAnswer(slot, prepared.fingerprint, model, frame))

        return Pacing(report_refusal=report_refusal, report_start=report_start, report_answer=report_answer)

    def _start(self, plan: Plan, slot: Slot, prepared: Prepared, pacing: Pacing) -> Attempt:
        """Start the agent once, and charge for it."""
        users_costs: list[float] = []

        def ask_mock(system: str, user: str, tool: str) -> tuple[str, float]:
            answer = self._ask_model(plan, slot, system, user)
            now = time.time()
            pacing.waits.append(Wait(now - answer.waited_seconds, now))
            return answer.text, answer.cost_usd or 0.0

        def ask_user(request: UserRequest) -> str:
            answer = self._ask_model(plan, slot, request.system, request.text)
            users_costs.append(answer.cost_usd or 0.0)
            return answer.text

        self.holds_unstored_run = True
        attempt = self._runner.start(prepared, ask_mock, ask_user, pacing)
        self._controller.send(Charge(slot, attempt.run.cost_usd, attempt.run.tokens))
        if users_costs and attempt.run.cost_usd is not None:  # each of those calls is charged already
            run = replace(attempt.run, cost_usd=attempt.run.cost_usd + sum(users_costs))
            return replace(attempt, run=run)
        return attempt

    def _ask_model(self, plan: Plan, slot: Slot, system: str, user: str) -> Answer:
        call = ModelCall(
            slot=slot,
            system=redact(system),
            content=[text_block(redact(user))],
            deadline_seconds=deadline_for(plan.case),
            is_vote=False,
        )
        answer = self._controller.ask(call)
        if answer.is_cut:
            raise call_failure(None, "its answer was cut short")
        if not (answer.text.strip() or 0 < answer.tokens.output <= _TOKENS_OF_A_SILENCE):
            raise call_failure(None, "its answer was empty")
        return answer


def _expense_of(plan: Plan) -> Expense:
    if plan.mocks.has_agent or plan.case.user or any(grader.judge_questions for grader in plan.graders):
        return Expense.RUN_WITH_JUDGE
    return Expense.RUN
