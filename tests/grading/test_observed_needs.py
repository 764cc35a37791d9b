"""In real sessions, no Δ rests on what only the plugin can meet, or on a tool that the runs lacked."""

from harness import has_plugin, llm, regex

from pytest_plugin_eval import call, say

GRADERS = """
from pytest_plugin_eval import assert_llm, assert_regex, assert_tool_order, assert_tool_used, grader

SKILL = "greet"

def fired(run):
    assert_tool_used(run, "Skill", input_match=SKILL)

@grader
def through_a_helper(run):
    fired(run)

@grader
def after_another_check(run):
    assert run.tool_calls
    for skill in [SKILL]:
        assert_regex(run, f"demo:{skill}", target="trace")

@grader
def judged(run):
    assert_llm(run, "Claude used the greet skill.", focus="trace")

@grader
def plain(run):
    assert "demo:greet" in run.skills

def names(run):
    return [each.name for each in run.tool_calls]

@grader
def by_its_own_helper(run):
    assert "Skill" in names(run)

@grader
def has_another_way(run):
    try:
        fired(run)
    except AssertionError:
        assert run.last_message == "hello"

@grader
def only_asks_the_with_arm(run):
    if run.arm == "with":
        fired(run)
    assert run.last_message == "goodbye"

@grader(arm="both")
def compared_on_purpose(run):
    fired(run)
"""
LONE = """
import pytest
from pytest_plugin_eval import assert_tool_used

@pytest.mark.parametrize("skill", ["greet"])
@pytest.mark.eval_case("Greet me.", runs=1)
def test_fires(run, skill):
    assert_tool_used(run, "Skill", input_match=skill)
"""


def test_equal_answers_give_no_delta_however_the_demand_is_written(project, model):
    graders = {
        "answer": regex("hello"),
        "written": llm("Invokes the greet skill.", focus="trace"),
        "in-chinese": llm("调用了greet技能", focus="trace"),
        "skills-text": regex("Say hello", target="trace"),
    }
    project.case("many", "Welcome me.", graders=graders)
    project.write("evals/many/graders/checks.py", GRADERS)
    project.write("evals/test_lone.py", LONE)
    model.agent = lambda request: (
        [call("Skill", skill="demo:greet"), say("hello")] if has_plugin(request) else "hello"
    )
    model.judge = lambda request: "PASS" if "Launching skill" in request.text else "FAIL"

    outcome = project.evals().expect(1, "leaves out graders that need the plugin")

    many, lone = outcome.case("many"), outcome.case("test_fires[greet]")
    assert set(many["outsideDelta"]) == {
        "written",
        "plain",
        "by_its_own_helper",
        "in-chinese",
        "skills-text",
        "through_a_helper",
        "after_another_check",
        "judged",
    }
    assert many["aggregates"]["delta"] == 1 / 4  # from the one that is compared on purpose
    assert (lone["status"], lone["aggregates"].get("delta")) == ("passed", None)
    assert "only the plugin has" in lone["noDeltaBecause"]
    assert outcome.json["aggregates"]["meanDelta"] == 1 / 4


GATES = """
import pytest

@pytest.mark.eval_case("Greet me.", runs=1, allowed_tools=["Bash"])
def test_greets(run):
    assert run.last_message == "hello"

@pytest.mark.parametrize("arm", ["with", "without"])
def test_gate(eval_results, arm):
    assert eval_results.runs("test_greets", arm=arm)
"""


def test_a_gate_is_not_given_a_baseline_that_is_in_doubt(project, model):
    project.write("evals/test_gates.py", GATES)
    model.agent = lambda request: "hello" if has_plugin(request) else "go away"

    gates = project.evals().expect(1, "--eval-allow-tools Bash").json["gates"]

    assert [gate["status"] for gate in gates] == ["passed", "error"]


def test_a_missing_grant_is_told_once_and_doing_without_it_is_free(project, model):
    for name in ("a", "b"):
        project.case(name, allowed_tools=["Bash"], graders={"tests": llm("Führt die Tests aus")})
    model.judge = "FAIL\nIt ran none.\nNEEDS_TOOL: YES"

    lacking = project.evals().expect(1, "2 errors")

    assert lacking.stdout.partition("= ERRORS =")[2].count("--eval-allow-tools Bash") == 1
    assert "NEEDS_TOOL" not in lacking.stdout
    model.forget()

    meant = project.evals("--eval-regrade", "--eval-disallow-tools", "Bash").expect(1, "2 failed")

    assert meant.json["aggregates"]["meanDelta"] == 0
    assert model.agent_requests == model.judge_requests == []
