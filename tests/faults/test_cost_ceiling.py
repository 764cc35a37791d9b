"""What the ceiling keeps from running is missing, never failed."""

from fault_suites import HAIKU, add, all_runs, only_run
from harness import JUDGE, has_plugin, llm, regex


def test_arms_take_turns_until_the_ceiling(project, model):
    add(project, "a", runs=3)

    outcome = project.evals(*HAIKU, "--eval-max-cost-usd", "0.002").expect(2, "over the ceiling", "1 error")

    assert list(map(has_plugin, model.runs)) == [True, False]
    assert outcome.json["partialReason"] == "cost_ceiling"
    assert "delta" not in outcome.case()["aggregates"]


def test_workers_share_the_ceiling_and_a_skipped_judge_is_no_failure(project, model):
    add(project, "a", runs=8, graders={"greets": regex("hello"), "tone": llm()})

    outcome = project.one_arm(*HAIKU, *JUDGE, "--eval-max-cost-usd", "0.001", "-n2").expect(2, "1 error")

    assert 1 <= len(model.runs) <= 2
    assert not model.judge_requests
    assert {(run["ending"], run["score"]) for run in all_runs(outcome)} == {("cost_ceiling", None)}
    assert sum(run["skippedPaidGraders"] for run in all_runs(outcome)) == len(model.runs)


def test_the_last_run_finishes_and_the_overrun_is_stated(project):
    add(project, "a")

    outcome = project.one_arm(*HAIKU, "--eval-max-cost-usd", "0.001").expect(0, "over the ceiling")

    assert not outcome.json["partial"]


def test_a_judge_skipped_in_the_last_run_makes_the_result_partial(project):
    add(project, "a", graders={"tone": llm()})

    outcome = project.one_arm(*HAIKU, *JUDGE, "--eval-max-cost-usd", "0.001").expect(2, "not judged")

    assert (outcome.json["partialReason"], only_run(outcome)["score"]) == ("cost_ceiling", None)


def test_a_judge_of_unknown_price_still_counts(project, model):
    add(project, "a", runs=3, graders={"tone": llm()})

    outcome = project.one_arm(*HAIKU, "--eval-judge-model", "house-model", "--eval-max-cost-usd", "0.05")

    outcome.expect(2, "no known price")
    assert [run["score"] for run in all_runs(outcome)] == [1, None, None]
    assert (len(model.runs), outcome.json["costUnknown"]) == (1, True)
