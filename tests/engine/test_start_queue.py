"""Only a few Claude Codes start up at once, and nothing can hold the others back for long."""

import pytest

from pytest_plugin_eval.engine.budget import Expense
from pytest_plugin_eval.engine.messages import AgentIsUp, FinishReplay
from pytest_plugin_eval.engine.start_queue import StartQueue
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import NotMeasuredError
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.threads import in_background


def held_back(controller):
    waiting = in_background(lambda: controller.wait_for_turn(Expense.RUN))
    with pytest.raises(TimeoutError):
        waiting.result(0.1)
    return waiting


@pytest.fixture
def session(new_session):
    session = new_session()
    session.ledger.budget.throttle.starts = StartQueue(
        places=2, patience_seconds=3600, replay_patience_seconds=3600
    )
    return session


def test_a_place_is_freed_when_claude_code_is_up_or_its_worker_dies(session):
    first, second, third, fourth = map(session.controller, "abcd")
    first.wait_for_turn(Expense.RUN)
    second.wait_for_turn(Expense.RUN)

    waiting = held_back(third)
    first.send(AgentIsUp())
    waiting.result(30)

    waiting = held_back(fourth)
    second.disconnect()
    waiting.result(30)


def test_a_run_in_the_queue_does_not_start_once_the_session_stops(session):
    first, second, third = map(session.controller, "abc")
    first.wait_for_turn(Expense.RUN)
    second.wait_for_turn(Expense.RUN)
    waiting = held_back(third)
    session.ledger.halt("enough")
    first.send(AgentIsUp())
    with pytest.raises(NotMeasuredError, match="not started: enough"):
        waiting.result(30)


def test_replays_wait_for_paid_runs_and_each_other_but_hold_no_paid_run_back(session):
    first, second, replaying = map(session.controller, "abc")
    starts = session.ledger.budget.throttle.starts
    starts.enter_second_line("c")
    first.wait_for_turn(Expense.RUN)
    second.wait_for_turn(Expense.RUN)
    replay = in_background(lambda: starts.enter_second_line("d"))

    finished = FinishReplay(Slot("case", Arm.WITH, 1), "it differed")
    for controller, message in [(first, AgentIsUp()), (second, AgentIsUp()), (replaying, finished)]:
        with pytest.raises(TimeoutError):
            replay.result(0.1)
        controller.send(message)
    replay.result(30)


def test_a_slow_replay_gives_up_its_place_before_an_older_start_does():
    queue = StartQueue(places=4, patience_seconds=3600, replay_patience_seconds=0.05)
    queue.enter("a")
    queue.enter_second_line("b")
    in_background(lambda: queue.enter_second_line("c")).result(30)


def test_a_start_that_hangs_gives_up_its_place():
    queue = StartQueue(places=1, patience_seconds=0.05)
    queue.enter("a")
    in_background(lambda: queue.enter("b")).result(30)


def test_a_worker_that_tries_again_does_not_wait_for_itself():
    queue = StartQueue(places=1, patience_seconds=3600)
    queue.enter("a")
    in_background(lambda: queue.enter("a")).result(30)
