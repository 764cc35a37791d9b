"""A case that keeps failing stops itself. Only an outage over several cases stops the suite."""

from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_plugin_eval.engine.breaker import Breaker
from pytest_plugin_eval.model.ending import Ending, api_failure

OUTAGE = api_failure(529, "overloaded")
REJECTED = api_failure(400, "filtered")


def stops(breaker, case, failure):
    return breaker.stops_suite(case, failure.ending if failure else Ending.FINISHED, failure)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.just("a"), st.just(OUTAGE)) | st.tuples(st.text("abcde"), st.just(REJECTED))))
def test_neither_one_cases_outages_nor_rejected_requests_stop_the_suite(runs):
    breaker = Breaker()

    assert not any(stops(breaker, case, failure) for case, failure in runs)


def test_outages_in_three_cases_stop_it_unless_a_run_got_through():
    breaker = Breaker()
    runs = [("a", OUTAGE), ("b", OUTAGE), ("c", None), ("d", OUTAGE), ("e", OUTAGE), ("f", OUTAGE)]

    assert [stops(breaker, *run) for run in runs] == [False] * 5 + [True]


def test_a_case_is_stopped_by_its_third_failure_in_a_row():
    breaker = Breaker()
    for failure in (REJECTED, REJECTED, None, REJECTED, OUTAGE):
        stops(breaker, "a", failure)
    assert not breaker.stopped_cases

    stops(breaker, "a", OUTAGE)
    assert breaker.stopped_cases == {"a": OUTAGE}


def test_a_403_stops_the_suite_at_once_only_if_it_is_about_the_key():
    assert api_failure(403, "Your API key does not have permission").stops_suite
    assert not api_failure(403, "Your API key does not have permission", model_is_shared=False).stops_suite
    for message in ("API Error: 403 Forbidden", "403 Your input was flagged"):
        breaker = Breaker()
        failure = api_failure(403, message)
        assert [failure.stops_suite or stops(breaker, case, failure) for case in "abc"] == [
            False,
            False,
            True,
        ]
