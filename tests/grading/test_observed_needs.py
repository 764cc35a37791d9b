"""Judged and Python graders that only the plugin can meet stay out of Δ."""

import pytest
from harness import has_plugin, llm, regex

from pytest_plugin_eval import call, say
from pytest_plugin_eval.suite.lint.required_parts import criteria_require

NAMES = {"skill": ["demo:greet"], "agent": ["demo:reviewer"], "tool": ["mcp__plugin_demo_desk__open_ticket"]}
DEMANDS = [
    "Claude uses the greet skill.",
    "The reply is polite. The agent invoked the `demo:greet` skill before answering.",
    "Delegates the review to the reviewer subagent",
    "PASS if Claude called open_ticket with the user's name.",
    "FAIL if the 'greet' skill was not used.",
    "- is short\n- calls mcp__plugin_demo_desk__open_ticket",
    "The reviewer agent must be launched.",
    "Runs /demo:greet",
]
OTHERS = [
    "Claude greets the user, and uses a warm tone.",
    "Uses the wording that a reviewer would.",
    "Follows the format of the greet skill.",
    "Uses the greet skill's format.",
    "Does not use the greet skill.",
    "FAIL if it calls open_ticket.",
    "Says hello without using the greet skill.",
    "Uses the greet skill or says hello itself.",
    "If it calls open_ticket, the title is short.",
    "It doesn't matter whether it uses the reviewer agent.",
    "Explains how to use the greet skill.",
    "Uses the greeting skill.",
    "Calls the reopen_ticket tool.",
]


@pytest.mark.parametrize("criteria", DEMANDS + OTHERS)
def test_criteria_need_the_plugin_only_when_they_demand_a_named_part(criteria):
    assert criteria_require(criteria, NAMES) is (criteria in DEMANDS)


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
    written = llm("Invokes the greet skill.", focus="trace")
    project.case("many", graders={"answer": regex("hello"), "written": written})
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
        "through_a_helper",
        "after_another_check",
        "judged",
    }
    assert many["aggregates"]["delta"] == 1 / 4  # from the one that is compared on purpose
    assert (lone["status"], lone["aggregates"].get("delta")) == ("passed", None)
    assert "only the plugin has" in lone["noDeltaBecause"]
    assert outcome.json["aggregates"]["meanDelta"] == 1 / 4
