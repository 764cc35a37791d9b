"""`--eval-fail-on-regression`."""

from xml.etree import ElementTree

import pytest
from harness import SKILL_DESCRIPTION
from recipe_simulation import share_that_fails

from pytest_plugin_eval import call
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.results.document import CaseResult, RunResult
from pytest_plugin_eval.results.regression import judge_regression
from pytest_plugin_eval.scripted.api import Failure

GATE = ("--eval-against=HEAD", "--eval-fail-on-regression", "--eval-threshold=0")
SONNET, HAIKU = "claude-sonnet-4-6", "claude-haiku-4-5"


@pytest.mark.parametrize(
    ("cases", "chance", "graders", "models"),
    [(3, 0.5, 1, 1), (12, 0.9, 1, 1), (5, 0.9, 3, 1), (5, 0.9, 1, 2)],
)
def test_the_recipe_raises_few_false_alarms(cases, chance, graders, models):
    assert share_that_fails(cases, chance, chance, graders=graders, models=models, trials=200) <= 0.05


def test_the_recipe_catches_a_fall_and_a_threshold_would_be_noise():
    assert share_that_fails(12, 0.9, 0.65, trials=60) > 0.6
    assert share_that_fails(12, 0.9, 0.9, trials=60, threshold=0.8) > 0.9


def case(earlier, current, status="passed"):
    arms = {Arm.AGAINST: earlier, Arm.WITH: current}
    runs = {arm: [RunResult(score=score) for score in scores] for arm, scores in arms.items()}
    return CaseResult(name="a", dir="a", source="prose", arms=runs, status=status)


FALL = case([1] * 4, [0] * 4)  # p = 1/70


@pytest.mark.parametrize(
    ("cases", "gates", "status", "words"),
    [
        ([FALL], 1, "failed", "mean change -1.00 over 1 case, one-sided p = 0.014"),
        ([FALL], 4, "passed", "so few runs could not show any"),
        ([case([0] * 4, [1] * 4)], 1, "passed", "no regression detected: mean change +1.00"),
        ([FALL, case([1], [None], "error")], 1, "error", "1 of 2 cases were not measured"),
        ([FALL, case([None], [None], "skipped")], 1, "failed", "over 1 case"),
        ([case([], [1])], 1, "skipped", "no case was run on both"),
    ],
)
def test_verdicts(cases, gates, status, words):
    verdict = judge_regression(cases, gates)
    assert verdict.status == status
    assert words in verdict.reason


def commit(project):
    project.write(".gitignore", "results/\n")
    project.git("init", "-q")
    project.git("add", ".")
    project.git("commit", "-qm", "first")


def edit_the_skill(project):
    project.write("skills/greet/SKILL.md", "---\nname: greet\ndescription: Is curt\n---\nSay no.\n")


def gates(outcome):
    return {gate["name"]: gate["status"] for gate in outcome.json["gates"]}


def test_a_fall_on_one_model_fails_every_output_and_stays_failed(project, model, tmp_path):
    model.agent = lambda request: (
        "hello" if (SKILL_DESCRIPTION in request.text) == (request.body["model"] == HAIKU) else "no"
    )
    project.case("a", runs=4)
    commit(project)
    edit_the_skill(project)
    options = *GATE, f"--eval-model={SONNET}", f"--eval-model={HAIKU}"
    summary, junit = tmp_path / "summary.md", tmp_path / "junit.xml"
    outcome = project.evals(*options, "-n2", f"--eval-summary={summary}", f"--junitxml={junit}")
    outcome.expect(1, "FAILED · 2 of 2 cases passed", "1 failed, 3 passed")
    assert outcome.json["status"] == "failed"
    assert gates(outcome) == {f"no_regression[{SONNET}]": "passed", f"no_regression[{HAIKU}]": "failed"}
    for file in (summary, junit, outcome.folder / "report.html"):
        assert "regression: mean change -1.00 over 1 case" in file.read_text()
    assert "Plugin evals failed" in summary.read_text()
    assert ElementTree.parse(junit).find("testsuite").get("failures") == "1"

    model.forget()
    again = project.evals(*options, "--lf", "--eval-reuse=all").expect(1)
    assert gates(again) == {f"no_regression[{HAIKU}]": "failed"}
    assert not model.runs


def test_identical_versions_run_once_and_an_outage_is_no_verdict(project, model):
    project.case("a")
    commit(project)
    project.case("added-since")
    outcome = project.evals(*GATE).expect(
        0, "no_regression passed: both versions of the plugin are identical"
    )
    assert len(model.runs) == 2
    assert [list(each["arms"]) for each in outcome.json["cases"]] == [["with"], ["with"]]

    edit_the_skill(project)
    project.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    model.agent = lambda request: "hello" if SKILL_DESCRIPTION in request.text else Failure(status=529)
    outage = project.evals(*GATE, "-k", "added").expect(2)
    assert (outage.json["status"], gates(outage)) == ("partial", {"no_regression": "error"})


def test_routing_prompts_are_compared_and_have_no_threshold_of_their_own(project, model):
    chosen = [call("Skill", skill="demo:greet"), "hello"]
    model.agent = lambda request: chosen if SKILL_DESCRIPTION in request.text else "no"
    project.write("evals/routing.yaml", "greet:\n  - Greet me.\n")
    commit(project)
    edit_the_skill(project)
    outcome = project.evals(*GATE, "--eval-runs=4").expect(1, "1 failed, 1 passed")
    assert gates(outcome) == {"no_regression": "failed"}
