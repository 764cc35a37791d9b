"""Conversations in whole sessions: both arms, the played user's money, reuse, regrading and scripts."""

import pytest
from harness import JUDGE, has_plugin, regex, streamed

from pytest_plugin_eval import call
from pytest_plugin_eval.scripted.api import Failure

REPLIES = [{"when": "approve", "say": "Approved."}]


def waits_only_with_the_plugin(request):
    if has_plugin(request):
        return ["Do you approve?", "Which name?", "hello"]
    return ["Which name?", "hello"]


def names_once(request):
    return "DONE" if "Ada" in request.text else "Ada"


def replies_of(case, arm):
    return [(each["source"], each["text"]) for each in case["arms"][arm][0]["replies"]]


def test_a_conversation_is_planned_paid_for_reused_and_regraded(project, model):
    graders = {"greets": regex("hello|secret-criterion")}
    project.case("a", replies=REPLIES, user="A terse developer.", max_replies=3, graders=graders)
    model.agent, model.judge = waits_only_with_the_plugin, names_once
    project.evals("--collect-only").expect(0, "0 judge calls, up to 6 for the played user")

    first = project.evals(*JUDGE, "-n2").expect(
        0, "the arms got different set replies: with #1; without none"
    )
    case = first.case()
    assert replies_of(case, "with") == [("set", "Approved."), ("played", "Ada")]
    assert replies_of(case, "without") == [("played", "Ada")]
    assert len(model.judge_requests) == 4
    assert all("A terse developer." in request.text for request in model.judge_requests)
    assert "secret-criterion" not in model.everything_seen
    # The arms differ by one request of the agent, and the played user's two cost 1,000 in and 100 out each.
    with_cost, without_cost = (case["arms"][arm][0]["costUsd"] for arm in ("with", "without"))
    assert without_cost - 2 * (with_cost - without_cost) == pytest.approx(2 * 0.0015)

    model.forget()
    regraded = project.evals("--eval-regrade", "--eval-judge-model", "claude-sonnet-4-5").expect(0).case()
    assert model.everything_seen == ""
    assert replies_of(regraded, "with") == replies_of(case, "with")

    [baseline] = project.evals(*JUDGE).expect(0).case()["arms"]["without"]
    assert (baseline["costUsd"], baseline["originalCostUsd"]) == (0, pytest.approx(without_cost))

    project.case("a", replies=["Yes."], user="A terse developer.", max_replies=3, graders=graders)
    changed = project.evals("--eval-judge-model", "claude-sonnet-4-5").expect(0, "played user's model")
    assert "reusedFrom" not in changed.case()["arms"]["without"][0]


def test_the_played_users_outage_is_no_score_and_its_cost_reaches_the_ceiling(project, model):
    project.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    for name in "abc":
        project.case(name, user=f"User {name}.", max_replies=1)
    model.agent = lambda request: streamed("hello", input_tokens=0, output_tokens=0)
    model.judge = lambda request: Failure(status=529) if "User a." in request.text else "More."
    outcome = project.one_arm(*JUDGE, "--eval-max-cost-usd", "0.001")
    outcome.expect(2, "the played user could not reply")
    runs = [outcome.case(name)["arms"]["with"][0] for name in "abc"]
    assert [(run["ending"], run["score"]) for run in runs] == [
        ("api_error", None),
        ("finished", 1),
        ("cost_ceiling", None),
    ]


def test_an_empty_or_cut_answer_of_a_played_user_or_an_agent_mock_is_no_score(project, model):
    answers = {
        "void": streamed("", output_tokens=0),
        "cut": streamed("I would like the bl", stop_reason="max_tokens"),
        "silent": streamed("", output_tokens=3),
    }
    for name in answers:
        project.case(name, runs=1)
        project.markdown(f"evals/{name}/mocks/wiki/get.md", {"type": "agent"}, f"Answer <{name}>.")
    project.case("user", user="Answer <cut>.", max_replies=1)
    model.agent = [call("mcp__wiki__get"), "hello"]
    model.judge = lambda request: next(answers[name] for name in answers if f"<{name}>" in request.text)

    outcome = project.one_arm(*JUDGE).expect(2, "was cut short", "was empty")

    scores = {case["name"]: case["aggregates"]["score"] for case in outcome.json["cases"]}
    assert scores == {"void": None, "cut": None, "silent": 1, "user": None}


PYTHON = """
import pytest
from pytest_plugin_eval import call, say
from pytest_plugin_eval.errors import UserError

OPTIONS = [{"label": name, "description": name} for name in ("Red", "Blue")]
QUESTION = dict(question="Colour?", header="c", options=OPTIONS, multiSelect=False)
ASK = call("AskUserQuestion", questions=[QUESTION])

@pytest.mark.eval_case(prompt="Hi", runs=1, replies=[{"when": "Name", "say": "Ada"}], user="Anyone.")
def test_case(run):
    assert run.last_message == "hello Ada"

def test_fixture(plugin_eval):
    run = plugin_eval.run(
        "Hi",
        script=[ASK, say("Name?"), say("hello")],
        replies=[{"when": "Name", "say": "Ada"}],
        user="Anyone.",
        user_script=["Teal"],
        allowed_tools=["AskUserQuestion"],
    )
    assert run.last_message == "hello"
    assert '="Teal"' in plugin_eval.model_saw and "Ada" in plugin_eval.model_saw

def test_mistakes(plugin_eval):
    with pytest.raises(UserError, match="only in a conversation"):
        plugin_eval.run("Hi", script=[ASK], allowed_tools=["AskUserQuestion"])
    with pytest.raises(UserError, match="user_script"):
        plugin_eval.run("Hi", script=[say("a")], user="Anyone.")
"""
SCRIPT = """
with:
  turns: [{say: "Name?"}, {say: "Sure?"}, {say: hello Ada}]
  user: [Sure., DONE, Never said.]
without:
  turns: [{say: No idea.}]
  user: DONE
"""


def test_python_cases_and_the_fixture_hold_scripted_conversations(project, model):
    project.write("evals/test_talk.py", PYTHON)
    project.write("evals/script.yaml", SCRIPT)
    case = project.evals("--eval-scripted").expect(0, "3 passed").case("test_case")
    assert replies_of(case, "with") == [("set", "Ada"), ("played", "Sure.")]
    assert (case["aggregates"]["delta"], model.everything_seen) == (1, "")
