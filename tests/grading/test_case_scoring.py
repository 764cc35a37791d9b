from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.results.document import CaseResult, GraderResult, RunResult
from pytest_plugin_eval.results.scoring import (
    IDENTICAL,
    NO_FAIR_GRADER,
    Bar,
    conclude,
    run_score,
    suite_aggregates,
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
tenths = st.lists(st.integers(0, 10), min_size=1, max_size=6)


def verdict(passed, weight=1, name="g", scored=True):
    return GraderResult(name=name, passed=passed, weight=weight, explanation="", scored=scored)


def measured(*verdicts):
    return RunResult(score=float(run_score(verdicts)), graders=list(verdicts), started_at="then")


def scoring(tenth):
    return measured(*(verdict(number < tenth, 0.1) for number in range(10)))


def concluded(runs, bar=None, **other_arms):
    arms = {
        arm: [scoring(run) if isinstance(run, int) else run for run in each]
        for arm, each in {"with": runs, **other_arms}.items()
    }
    case = CaseResult(name="c", dir=".", source="prose", arms=arms)
    return conclude(case, bar or Bar())


def test_a_runs_score_is_its_share_of_the_scored_weight():
    assert run_score([verdict(True, 0.7), verdict(True, 0.1), verdict(False, 0.2)]) == Fraction(4, 5)
    assert run_score([verdict(True, 1e308), verdict(False, 1e308), verdict(False, scored=False)]) == 0.5
    assert run_score([]) == 0


@seeded
@given(tenths, st.integers(0, 10))
def test_the_threshold_is_compared_exactly(runs, bar):
    case = concluded(runs, Bar(threshold=bar / 10))
    assert (case.status == "passed") == (sum(runs) >= bar * len(runs))
    assert case.aggregates.score == sum(runs) / (10 * len(runs))
    assert case.aggregates.pass_rate == runs.count(10) / len(runs)
    strictly = concluded(runs, Bar(threshold=bar / 10, strictly=True))
    assert (strictly.status == "passed") == (sum(runs) > bar * len(runs))


@seeded
@given(tenths, tenths)
def test_delta_is_the_difference_of_means_and_lies_in_its_interval(first, second):
    total = concluded(first, without=second).aggregates
    assert total.delta == pytest.approx(total.score - total.score_without)
    assert -1 <= total.delta_interval[0] <= total.delta <= total.delta_interval[1] <= 1
    assert concluded(second, without=first).aggregates.delta == -total.delta
    against = concluded(first, against=second).aggregates
    assert (against.delta_against, against.delta) == (total.delta, None)


@seeded
@given(tenths, tenths, st.booleans(), st.sampled_from([Ending.API_ERROR, Ending.BROKEN, Ending.COST_CEILING]))
def test_a_lost_run_is_no_score_no_delta_and_no_pass(first, second, in_baseline, ending):
    lost = [RunResult(ending=ending, error="lost", number=9)]
    case = concluded(first + lost * (not in_baseline), Bar(threshold=0), without=second + lost * in_baseline)
    assert (case.status, case.reasons) == ("error", [f"lost ({'without' if in_baseline else 'with'}-9)"])
    assert case.aggregates.score == (None if ending is Ending.BROKEN else concluded(first).aggregates.score)
    assert case.aggregates.delta is case.aggregates.score_without is None


@pytest.mark.parametrize(
    ("runs", "status"),
    [
        ([RunResult(ending=Ending.INTERRUPTED)], "not_run"),
        ([10, RunResult(ending=Ending.INTERRUPTED)], "error"),
        ([10, RunResult(ending=Ending.SKIPPED)], "skipped"),
        ([RunResult(score=0, ending=Ending.ABORTED)], "failed"),
    ],
)
def test_status(runs, status):
    assert concluded(runs).status == status


def test_a_case_that_turns_out_to_have_no_delta_misses_min_delta():
    run = measured(verdict(True).model_copy(update={"needs_plugin": True}))
    assert concluded([run], Bar(min_delta=0.2), without=[measured(verdict(False))]).reasons == [
        f"Δ cannot be held to min_delta +0.2, since {NO_FAIR_GRADER}"
    ]


@pytest.mark.parametrize(("min_delta", "status"), [(0.1, "failed"), (0, "passed"), (-0.2, "passed")])
def test_identical_versions_have_a_delta_of_zero(min_delta, status):
    case = concluded([10], Bar(min_delta=min_delta, no_delta_because=IDENTICAL))
    assert (case.status, case.aggregates.delta_against) == (status, 0)


def test_each_missed_gate_gives_a_reason():
    runs = [
        measured(verdict(True, 2), verdict(False, name="key"), verdict(False, name="fired", scored=False))
    ]
    bar = Bar(threshold=0.6667, min_delta=0.2, required=("g", "key"), must_fire=("fired",))
    assert concluded(runs, bar, without=[5]).reasons == [
        "score 0.66667 is below the threshold 0.6667",
        "Δ +0.17 is below min_delta +0.2",
        "required: grader key failed in 1 of 1 runs with the plugin",
        "require-fired: grader fired failed in 1 of 1 runs with the plugin",
    ]
    assert concluded([3], Bar(threshold=0, min_delta=0.2), without=[1]).status == "passed"


def test_a_reason_shows_the_threshold_in_full():
    assert concluded([10, 10, 0], Bar(threshold=0.66666667)).reasons == [
        "score 0.666666667 is below the threshold 0.66666667"
    ]


def test_the_suite_weighs_cases_equally_and_leaves_out_what_was_not_measured():
    lost = RunResult(ending=Ending.API_ERROR)
    cases = [
        concluded([10] * 3, without=[0] * 3),
        concluded([2], without=[4]),
        concluded([6]),
        concluded([lost]),
    ]
    total = suite_aggregates(cases)
    assert (total.cases_total, total.cases_passed, total.overall_score, total.mean_delta) == (4, 1, 0.6, 0.4)
    assert total.overall_pass_rate == 1 / 3
    assert suite_aggregates(cases[3:]).overall_score is None
