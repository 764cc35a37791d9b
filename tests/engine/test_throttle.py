"""How many runs may be under way while the API pushes back, and how many workers `-n auto` starts."""

import pytest

from pytest_plugin_eval.adapter.auto_width import width_for
from pytest_plugin_eval.engine.budget import Expense
from pytest_plugin_eval.engine.throttle import EASED_SECONDS, QUIET_SECONDS, Width
from pytest_plugin_eval.model.ending import NotMeasuredError
from pytest_plugin_eval.threads import in_background

WORKERS = "abcdefgh"
GIB = 1 << 30


class Clock:
    now = 0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def said():
    return []


@pytest.fixture
def width(clock, said):
    """With every worker's run under way."""
    width = Width(clock, said.append)
    assert starters(width) == WORKERS
    return width


def starters(width, workers=WORKERS):
    return "".join(worker for worker in workers if width.try_to_start(worker))


def refuse(width, workers):
    withdrawn = ""
    for worker in workers:
        width.see_refusal()
        if width.withdraw(worker):
            withdrawn += worker
    return withdrawn


def test_without_a_refusal_nothing_is_held_back_or_said(width, said):
    assert (width.withdraw("a"), width.limit, said) == (False, None, [])


def test_refusals_of_the_same_runs_narrow_only_once(width):
    for _ in range(20):
        width.see_refusal()
    width.leave("a")
    width.leave("b")

    assert starters(width, "ab") == "a"


def test_the_last_run_is_never_withdrawn(width):
    assert refuse(width, WORKERS) == "abcdefg"
    assert starters(width) == "h"


def test_turns_are_given_in_the_order_of_asking(width):
    refuse(width, WORKERS)
    assert starters(width, "cab") == ""
    width.leave("h")

    assert starters(width, "abc") == "c"


def test_quiet_widens_step_by_step_and_a_refusal_starts_the_wait_again(width, clock):
    refuse(width, WORKERS)
    clock.now += QUIET_SECONDS - 1
    width.see_refusal()
    clock.now += QUIET_SECONDS - 1
    widths = []
    for _ in range(6):
        widths.append(len(starters(width)))
        clock.now += QUIET_SECONDS

    assert widths == [1, 2, 3, 4, 6, 8]
    assert width.limit is None


def test_it_speaks_twice_however_often_the_limit_returns(width, clock, said):
    for _ in range(3):
        refuse(width, WORKERS)
        clock.now += EASED_SECONDS
        assert starters(width) == WORKERS

    assert len(said) == 2
    assert "held back" in said[0]
    assert "eased" in said[1]


def test_a_pause_between_retries_is_not_announced_as_the_end(width, clock, said):
    for _ in range(5):
        refuse(width, WORKERS)
        clock.now += 40
        assert starters(width) == WORKERS

    assert len(said) == 1


def test_a_worker_that_dies_frees_its_turn_and_a_stop_ends_the_wait(new_session, monkeypatch):
    monkeypatch.setattr("pytest_plugin_eval.engine.throttle.QUIET_SECONDS", 3600)
    session = new_session()
    first, second, third = map(session.controller, "abc")
    first.wait_for_turn(Expense.RUN)
    assert not first.report_refusal(may_withdraw=True)
    waiting = in_background(lambda: second.wait_for_turn(Expense.RUN))
    first.disconnect()
    waiting.result(30)

    waiting = in_background(lambda: third.wait_for_turn(Expense.RUN))
    with pytest.raises(TimeoutError):
        waiting.result(0.3)
    session.ledger.halt("enough")
    with pytest.raises(NotMeasuredError, match="not started: enough"):
        waiting.result(30)


@pytest.mark.parametrize(
    ("runs", "free", "has_ceiling", "workers"),
    [
        (500, 64 * GIB, False, 64),
        (6, 64 * GIB, False, 6),
        (500, 2 * GIB, False, 4),
        (500, 0, False, 1),
        (500, 64 * GIB, True, 8),
    ],
)
def test_auto_width_is_bounded(runs, free, has_ceiling, workers):
    assert width_for(runs, 8, free, has_ceiling=has_ceiling) == workers


@pytest.mark.parametrize(
    ("runs", "cores", "workers"),
    [(64, 2, 64), (72, 2, 36), (101, 2, 51), (500, 2, 64), (72, 4, 64), (36, 1, 18), (500, 1, 32)],
)
def test_auto_width_is_narrower_on_few_cores_where_that_adds_no_round_of_runs(runs, cores, workers):
    assert width_for(runs, cores, 64 * GIB, has_ceiling=False) == workers
