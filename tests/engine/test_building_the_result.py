"""The result is a function of the records and of what pytest reported."""

import copy

from engine_parts import BOTH_ARMS, NOW, case, ended, slot

from pytest_plugin_eval.engine.build_result import Reported, build_result, with_other_failures
from pytest_plugin_eval.engine.records import SessionPlan, SessionRecord, Spending
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.results.document import SuiteInfo
from pytest_plugin_eval.settings import Settings


def result_of(cases, runs, **reported):
    session = SessionRecord(plan=SessionPlan(cases=cases), runs={run.slot: run for run in runs})
    suite = SuiteInfo(root=".", ablation="none")
    return build_result(
        session, Reported(**reported), Settings(), suite, started_at=NOW, seconds=1, signalled=False
    )


def test_runs_get_their_score_and_cost_and_cases_their_delta():
    runs = [ended(slot("a"), spending=Spending(usd=0.5)), ended(slot("a", arm=Arm.WITHOUT), passed=False)]
    result = result_of([case("a", arms=BOTH_ARMS)], runs)
    [run] = result.cases[0].arms["with"]
    assert (run.number, run.score, run.passed, run.cost_usd) == (1, 1, True, 0.5)
    assert (result.status, result.suite.ablation, result.aggregates.mean_delta) == (
        "passed",
        "with-without",
        1,
    )


def test_building_changes_no_record():
    cases, runs = [case("a", runs=2)], [ended(slot("a")), ended(slot("a", 2))]
    before = copy.deepcopy((cases, runs))
    result = result_of(cases, runs, failed_teardowns={"a": "boom"}, xfailed_cases={"a"})
    assert [run.error for run in result.cases[0].arms["with"]] == [None, "teardown failed: boom"]
    assert (cases, runs) == before


def test_a_failure_is_no_score_even_if_the_graders_passed_and_the_gravest_is_named():
    runs = [
        ended(slot("a"), failure=NotMeasuredError(Ending.COST_CEILING, "too dear")),
        ended(slot("a", 2), failure=NotMeasuredError(Ending.API_ERROR, "outage")),
    ]
    result = result_of([case("a", runs=3)], runs)
    assert [(run.score, run.error) for run in result.cases[0].arms["with"]] == [
        (None, "too dear"),
        (None, "outage"),
        (None, "not started"),
    ]
    assert (result.status, result.partial_reason, result.partial_detail) == ("partial", "api_error", "outage")
    assert with_other_failures(result, ["no room"]).status == "partial"


def test_runs_that_were_not_selected_skip_the_case():
    result = result_of([case("a", runs=2, selected=(slot("a"),))], [ended(slot("a"))])
    assert (result.status, result.partial) == ("skipped", False)


def test_the_status_follows_pytests_marks_and_other_tests():
    cases, missed = [case("a")], [ended(slot("a"), passed=False)]
    assert result_of(cases, missed).status == "failed"
    assert result_of(cases, missed, xfailed_cases={"a"}).status == "passed"
    assert result_of(cases, [ended(slot("a"))], failed_cases={"a": "XPASS"}).cases[0].reasons == ["XPASS"]
    result = result_of(cases, [ended(slot("a"))], failed_tests=list("ttuvwx"))
    assert (result.status, result.other_failures) == ("failed", ["t, u, v, and 2 more"])
