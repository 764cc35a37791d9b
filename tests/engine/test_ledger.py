"""Each run is handed out once, and ends with a record whatever happens to its worker."""

import pytest
from engine_parts import case, ended, slot

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.trace import Tokens
from pytest_plugin_eval.threads import in_background

A1, A2, B1 = slot("a"), slot("a", 2), slot("b")
PATIENCE = 60  # only so that a deadlock fails the test


def play(ledger, slot, **fields):
    assert ledger.claim(slot, "w")
    ledger.finish(ended(slot, **fields))


def failures(ledger):
    return {slot: run.failure and run.failure.message for slot, run in ledger.close(0).runs.items()}


def test_one_of_many_workers_gets_a_run_and_none_gets_it_again(new_session):
    ledger = new_session().open(case("a"))
    claims = [in_background(lambda name=name: ledger.claim(A1, name)) for name in "uvwxyz"]
    assert [claim.result(PATIENCE) for claim in claims].count(True) == 1
    ledger.finish(ended(A1))
    assert not ledger.claim(A1, "late")


def test_a_run_that_was_not_selected_is_not_handed_out(new_session):
    ledger = new_session().open(case("a", runs=2, selected=(A2,)))
    assert (ledger.claim(A1, "w"), ledger.claim(A2, "w")) == (False, True)


def test_only_the_first_finish_counts(new_session):
    session = new_session()
    ledger = session.open(case("a"))
    play(ledger, A1)
    ledger.finish(ended(A1, failure=NotMeasuredError(Ending.BROKEN, "late")))
    assert failures(ledger) == {A1: None}
    assert session.progress == [(A1, "w")]


def test_another_worker_opens_the_session_if_the_first_one_dies(new_session):
    session = new_session()
    assert session.ledger.should_open("first")
    second = in_background(lambda: session.ledger.should_open("second"))
    session.ledger.worker_gone("first")
    assert second.result(PATIENCE)
    third = in_background(lambda: session.ledger.should_open("third"))
    session.open(case("a"))
    assert not third.result(PATIENCE)


def test_every_worker_hears_that_the_folder_cannot_be_written(new_session, tmp_path):
    (tmp_path / "file").write_text("")
    session = new_session(output_dir=tmp_path / "file")
    assert session.ledger.should_open("first")
    second = in_background(lambda: session.ledger.should_open("second"))
    with pytest.raises(UserError, match="cannot write to"):
        session.open(case("a"))
    assert isinstance(second.exception(PATIENCE), UserError)


def test_a_dead_workers_run_is_missing_at_an_unknown_cost_and_is_not_made_again(new_session):
    ledger = new_session().open(case("a", runs=2))
    assert ledger.claim(A1, "gw0")
    waiting = in_background(lambda: ledger.wait_for_runs("a"))
    ledger.worker_gone("gw0")
    lost = waiting.result(PATIENCE)[A1]
    assert (lost.failure.message, lost.spending.unknown) == ("worker gw0 ended during this run", True)
    assert (ledger.claim(A1, "gw1"), ledger.claim(A2, "gw0"), ledger.claim(A2, "gw1")) == (False, False, True)


def test_a_worker_takes_another_cases_run_only_if_it_would_otherwise_wait_or_leave(new_session):
    ledger = new_session().open(case("b"), case("a"))
    assert ledger.spare_slot("a", of_any_case=True) == A1
    assert ledger.claim(A1, "other")
    assert ledger.spare_slot("a", of_any_case=True) == B1
    assert ledger.spare_slot("a", of_any_case=False) is None
    ledger.finish(ended(A1))
    assert ledger.spare_slot("a", of_any_case=True) is None
    assert ledger.spare_slot(None, of_any_case=True) == B1


def test_a_lasting_error_cancels_runs_in_flight_and_starts_no_more(new_session):
    session = new_session()
    ledger = session.open(case("a", runs=2), case("b"))
    assert ledger.claim(A2, "other")
    play(ledger, A1, failure=NotMeasuredError(Ending.AUTH_FAILED, "bad key", stops_suite=True))
    assert session.cancels
    ledger.finish(ended(A2, failure=NotMeasuredError(Ending.INTERRUPTED, "interrupted")))
    assert not ledger.claim(B1, "w")
    assert failures(ledger) == {A1: "bad key", A2: "cancelled: bad key", B1: "not started: bad key"}


def test_a_lost_judge_lets_runs_in_flight_end(new_session):
    session = new_session()
    ledger = session.open(case("a"), case("b"))
    play(ledger, A1, failure=NotMeasuredError(Ending.JUDGE_ERROR, "no judge", stops_suite=True))
    assert not session.cancels
    assert not ledger.claim(B1, "w")


def test_a_case_that_keeps_failing_stops_only_itself(new_session):
    ledger = new_session().open(case("a", runs=4), case("b"))
    for number in (1, 2, 3):
        play(ledger, slot("a", number), failure=NotMeasuredError(Ending.API_ERROR, "overloaded"))
    assert (ledger.claim(slot("a", 4), "w"), ledger.claim(B1, "w")) == (False, True)


def test_closing_ends_what_still_runs_and_keeps_a_tests_own_runs_apart(new_session):
    session = new_session()
    ledger = session.open(case("a"))
    own = slot("test_own")
    session.budget.charge(own, 0.25, Tokens())
    play(ledger, own)
    assert ledger.claim(A1, "w")
    ledger.halt("stopping")
    record = ledger.close(0)
    assert record.runs[A1].failure.message == "interrupted"
    assert [(run.slot, run.spending.usd) for run in record.fixture_runs] == [(own, 0.25)]
