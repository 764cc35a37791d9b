"""A model that cannot be reached gives no score, no Δ and no pass."""

import socket

import pytest
from fault_suites import (
    BAD_KEY,
    HAIKU,
    NEGATIVE,
    NO_CREDIT,
    OVERLOADED,
    RATE_LIMITED,
    RESET,
    UNKNOWN_MODEL,
    USAGE_LIMIT,
    add,
    all_runs,
    by_case,
    case_of,
    in_turn,
    only_run,
)
from harness import HANG, JUDGE, llm, streamed, wait_until

from pytest_plugin_eval import call
from pytest_plugin_eval.model.ending import is_same_model
from pytest_plugin_eval.scripted.api import Failure, Reply

LOOK = call("Glob", pattern="*")


def test_an_outage_in_either_arm_leaves_no_score_and_no_delta(project, model):
    project.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    faults = {"reset": RESET, "overloaded": OVERLOADED}
    for name in faults:
        add(project, name, graders=NEGATIVE)
    add(project, "with_arm", graders=NEGATIVE)
    add(project, "a_500", graders=NEGATIVE)
    model.agent = by_case(
        **{name: ("hello", fault) for name, fault in faults.items()},
        with_arm=(RATE_LIMITED, "hello"),
        a_500=(Failure(status=500), "hello"),
    )

    outcome = project.evals().expect(2, "4 errors", "without-1 not measured, API error", "529", "429")

    assert len(model.runs) == 8
    assert (outcome.json["partial"], outcome.json["partialReason"]) == (True, "api_error")
    assert "meanDelta" not in outcome.json["aggregates"]
    for name in faults:
        assert outcome.case(name)["aggregates"] == {"score": 1, "passRate": 1, "firedRate": 0}
        assert only_run(outcome, name, "without")["score"] is None
    for name in ("with_arm", "a_500"):
        assert outcome.case(name)["aggregates"]["score"] is None
        assert "delta" not in outcome.case(name)["aggregates"]


def test_a_closed_port_stops_the_suite_at_its_first_run(project):
    for name in "ab":
        add(project, name, graders=NEGATIVE)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        project.env |= {
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "CLAUDE_CODE_MAX_RETRIES": "0",
        }
        outcome = project.evals().expect(2, "2 errors")

    assert [bool(run["startedAt"]) for run in all_runs(outcome)] == [True, False, False, False]
    assert outcome.json["aggregates"]["overallScore"] is None


def test_a_failing_case_stops_only_itself_and_an_outage_over_three_stops_the_suite(project, model):
    project.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    add(project, "a", runs=5)
    for name in "bcdef":
        add(project, name)
    model.agent = by_case(**dict.fromkeys("acde", RATE_LIMITED))

    project.one_arm().expect(2, "1 passed, 5 errors", "not started")

    assert "".join(map(case_of, model.runs)) == "aaabcde"


def test_a_lost_run_is_left_out_of_the_mean_and_alone_made_again(project, model):
    project.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    add(project, "a", runs=3)
    model.agent = in_turn("hello", RATE_LIMITED, "hello")

    outcome = project.one_arm().expect(2, "--eval-reuse all")

    assert [run["score"] for run in all_runs(outcome)] == [1, None, 1]
    assert outcome.case()["aggregates"]["score"] == 1
    model.forget()
    project.one_arm("--eval-reuse", "all").expect(0)
    assert len(model.runs) == 1


def test_what_is_transient_is_retried_and_a_low_score_is_not(project, model):
    for name in ("limited", "overloaded", "low"):
        add(project, name)
    # Claude Code gives up on the third 529, well short of its bound.
    model.agent = by_case(
        limited=in_turn(RATE_LIMITED, "hello"), overloaded=in_turn(*[OVERLOADED] * 3, "hello"), low="bye"
    )

    project.one_arm().expect(1, "1 failed, 2 passed")

    assert sorted(map(case_of, model.runs)) == ["limited"] * 2 + ["low"] + ["overloaded"] * 4


def test_a_run_on_a_fallback_model_is_no_measurement(project, model):
    add(project, "a")
    refusal = Failure(status=400, type="invalid_request_error")

    def refuse_the_first_choice(request):
        return refusal if request.body["model"] == model.runs[0].body["model"] else "bye"

    model.agent = by_case(a=("hello", refuse_the_first_choice))

    outcome = project.evals().expect(2, "another model answered")

    assert "delta" not in outcome.case()["aggregates"]


def test_a_limit_is_a_measurement_only_after_real_work(project, model):
    add(project, "a_silent", graders=NEGATIVE, timeout_seconds=4)
    add(project, "b_looping", graders=NEGATIVE, max_turns=2)
    add(project, "c_retrying", graders=NEGATIVE, timeout_seconds=25)
    add(project, "d_slow", graders=NEGATIVE, timeout_seconds=8)
    patient = Failure(status=503, headers={"retry-after": "30"})
    costly = Reply(blocks=list(LOOK.blocks), input_tokens=10_000, output_tokens=100)
    model.agent = by_case(a_silent=HANG, b_looping=LOOK, c_retrying=patient, d_slow=[costly, HANG])

    outcome = project.one_arm(*HAIKU).expect(
        2, "2 passed, 2 errors", "hit the turn limit", "hit the time limit", "no answer from the model"
    )

    assert [(run["ending"], run["score"]) for run in all_runs(outcome)] == [
        ("api_error", None),
        ("turn_limit", 1),
        ("api_error", None),
        ("time_limit", 1),
    ]
    assert "503" in only_run(outcome, "c_retrying")["error"]
    assert only_run(outcome, "d_slow")["costUsd"] == pytest.approx(0.0105)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (BAD_KEY, "auth_failed"),
        (NO_CREDIT, "api_error"),
        (USAGE_LIMIT, "api_error"),
        (UNKNOWN_MODEL, "api_error"),
    ],
    ids=["bad key", "no credit", "usage limit", "unknown model"],
)
def test_what_every_run_would_meet_stops_the_suite(project, model, fault, reason):
    for name in "abc":
        add(project, name)
    model.agent = by_case(b=fault, c=fault)

    outcome = project.one_arm(*HAIKU).expect(2, "1 passed, 2 errors", "--eval-reuse all")

    assert outcome.json["partialReason"] == reason
    assert outcome.json["aggregates"]["overallScore"] == 1
    assert "c" not in map(case_of, model.runs)
    assert len(model.runs) <= 5


def test_a_bad_key_stops_every_worker(project, model):
    add(project, "a", runs=8)

    def refuse_once_both_work(request):
        if request is model.agent_requests[0]:
            return HANG
        wait_until(lambda: len(model.runs) > 1)
        return BAD_KEY

    model.agent = refuse_once_both_work

    outcome = project.one_arm("-n2").expect(2, "1 error")

    assert {run["ending"] for run in all_runs(outcome)} == {"auth_failed"}
    assert sum(bool(run["startedAt"]) for run in all_runs(outcome)) == 2


def test_an_outage_in_a_subagent_or_a_prompt_hook_is_no_score(project, model):
    project.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    project.case("delegates", "Delegate.")
    project.case("hooked")
    project.write(
        "hooks/hooks.json", {"hooks": {"Stop": [{"hooks": [{"type": "prompt", "prompt": "Done?"}]}]}}
    )
    outage = Failure(status=529, type="overloaded_error")

    def agent(request):
        if "Delegate." in request.opening:
            return [call("Agent", description="Help", prompt="Helping.", run_in_background=False), "hello"]
        return outage if "Helping." in request.opening else "hello"

    model.agent, model.judge = agent, outage
    outcome = project.one_arm().expect(2, "a subagent failed", "a hook that asks a model")
    assert [case["aggregates"]["score"] for case in outcome.json["cases"]] == [None, None]

    answers = iter(['{"ok": false, "reason": "Not yet."}'])
    model.judge = lambda request: next(answers, '{"ok": true}')
    project.one_arm("-k", "hooked").expect(0)


def test_a_model_that_falls_silent_after_its_first_turn_is_an_outage(project, model):
    project.write(
        "evals/conftest.py",
        "from pytest_plugin_eval.model import pauses\npauses.LONGEST_PAUSE_SECONDS = 1\n",
    )
    project.case("hangs", timeout_seconds=10)
    model.agent = [call("Glob", pattern="*"), HANG]
    outcome = project.one_arm().expect(2, "with no answer from the model for")
    assert outcome.case()["aggregates"]["score"] is None


def test_the_result_names_the_models_that_answered(project, model):
    project.case("a", graders={"tone": llm()})
    model.agent = streamed("hello", model="claude-sonnet-5")
    model.judge = streamed("PASS", model="fallback-1")

    for regrade in ([], ["--eval-regrade"]):
        suite = project.one_arm(*JUDGE, "--eval-model=claude-opus-5-6", *regrade).expect(0).json["suite"]
        assert (suite["resolvedModels"], suite["resolvedJudgeModel"]) == (["claude-sonnet-5"], "fallback-1")


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("claude-haiku-4-5", "us.anthropic.claude-haiku-4-5-20251001-v1:0", True),
        ("claude-haiku-4-5@20251001", "claude-haiku-4-5-20251001", True),
        ("claude-opus-5-6[1m]", "anthropic/claude-opus-5.6", True),
        ("claude-opus-4-0", "claude-opus-4-20250514", True),
        ("claude-3-7-sonnet-latest", "claude-3-7-sonnet-20250219", True),
        ("anthropic/claude-sonnet-5", "us.anthropic.claude-sonnet-5-v1:0", True),
        ("anthropic/claude-sonnet-5", "claude-sonnet-5-20261001", True),
        ("opus", "claude-opus-5-6", True),
        ("claude-opus-5", "claude-opus-5-6", False),
        ("claude-opus-4-0", "claude-opus-4-1-20250805", False),
        ("claude-opus-5", "claude-sonnet-5", False),
    ],
)
def test_a_providers_spelling_is_the_same_model_and_another_version_is_not(one, other, is_same):
    assert is_same_model(one, other) is is_same_model(other, one) is is_same


def test_a_time_limit_that_an_agent_mocks_model_used_up_is_no_score(project, model):
    project.write(".mcp.json", {"mcpServers": {"tracker": {"command": "true"}}})
    project.markdown("evals/mocks/tracker/find.md", {"type": "agent"}, "Answer as a tracker.")
    project.case("a", timeout_seconds=10)
    model.agent = [call("mcp__plugin_demo_tracker__find"), streamed("so", pause_seconds=600)]
    model.judge = streamed("none found", delay_seconds=3)

    outcome = project.one_arm().expect(2, "went on an agent mock's model")

    assert outcome.case()["aggregates"]["score"] is None
