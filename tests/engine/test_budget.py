"""Money is counted for each run, and nothing starts past the ceiling."""

import threading

import pytest
from engine_parts import slot

from pytest_plugin_eval.engine import budget as budget_module
from pytest_plugin_eval.engine.budget import Budget, Expense, ModelCall
from pytest_plugin_eval.engine.records import Spending
from pytest_plugin_eval.grading.judge.transport import Answer
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.trace import Tokens
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.threads import in_background

A, B = slot("a"), slot("b")
VOTE = ModelCall(slot=A, system="", content=[], deadline_seconds=1, is_vote=True)


def budget_of(credentials="a key", **settings):
    return Budget(Settings(**settings), lambda: (None, credentials))


def refusal(budget, expense):
    try:
        budget.allow(expense)
    except NotMeasuredError as error:
        return error.ending, error.message
    return None


@pytest.fixture
def judge(monkeypatch):
    """Stands in for the connection to the judge. A test sets `ask`."""

    class Judge:
        def close(self):
            pass

    instance = Judge()
    monkeypatch.setattr(budget_module, "JudgeModel", lambda *arguments: instance)
    return instance


def test_costs_add_up_by_run_and_only_votes_are_the_judges():
    budget = budget_of()
    budget.charge(A, 0.5, Tokens(input=10))
    budget.charge(A, 0.25, Tokens(input=1), is_vote=True)
    budget.charge(B, None, Tokens(output=3))
    assert budget.spent_on(A) == Spending(usd=0.75, judge_usd=0.25, tokens=Tokens(input=11))
    assert budget.spent_on(slot("c")) is None
    assert budget.total() == Spending(
        usd=0.75, judge_usd=0.25, tokens=Tokens(input=11, output=3), unknown=True
    )


def test_reaching_the_ceiling_refuses_runs_and_votes():
    budget = budget_of(max_cost_usd=1)
    budget.charge(A, 0.75, Tokens())
    assert refusal(budget, Expense.RUN) is refusal(budget, Expense.VOTES) is None
    budget.charge(B, 0.25, Tokens())
    reached = "the cost ceiling of $1 was reached"
    assert refusal(budget, Expense.RUN) == (Ending.COST_CEILING, f"not started: {reached}")
    assert refusal(budget, Expense.VOTES) == (Ending.COST_CEILING, f"not judged: {reached}")


def test_an_unknown_price_counts_toward_the_ceiling_but_is_not_reported():
    budget = budget_of(max_cost_usd=1)
    budget.charge(A, None, Tokens(output=1_000_000))
    assert refusal(budget, Expense.RUN)[0] is Ending.COST_CEILING
    assert budget.total().usd == 0


def test_after_a_stop_paid_runs_are_still_judged_and_the_first_cause_stands():
    budget = budget_of()
    budget.stop(NotMeasuredError(Ending.API_ERROR, "outage"))
    budget.stop(NotMeasuredError(Ending.INTERRUPTED, "later"))
    assert refusal(budget, Expense.RUN) == (Ending.API_ERROR, "not started: outage")
    assert refusal(budget, Expense.VOTES) is None


def test_only_a_scripted_session_runs_without_credentials():
    assert refusal(budget_of(None), Expense.RUN)[0] is Ending.AUTH_FAILED
    assert refusal(budget_of(None, scripted=True), Expense.RUN_WITH_JUDGE) is None


def test_an_answer_that_cannot_be_used_is_still_charged(judge):
    failure = NotMeasuredError(Ending.JUDGE_ERROR, "another model answered")
    judge.ask = lambda *arguments: Answer(text="PASS", cost_usd=0.5, tokens=Tokens(), failure=failure)
    budget = budget_of()
    with pytest.raises(NotMeasuredError, match="another model"):
        budget.ask(VOTE)
    assert budget.spent_on(A).judge_usd == 0.5


def test_cancelling_ends_the_wait_for_the_judge(judge):
    asked, released = threading.Event(), threading.Event()

    def hang(*arguments):
        asked.set()
        released.wait()

    judge.ask = hang
    budget = budget_of()
    waiting = in_background(lambda: budget.ask(VOTE))
    assert asked.wait(60)
    budget.cancel()
    assert waiting.exception(60).ending is Ending.INTERRUPTED
    released.set()
