"""The judge behaves alike through the SDK, with a key, and through `claude -p`, with a login."""

import threading

import pytest
from fault_suites import (
    BAD_KEY,
    OVERLOADED,
    RATE_LIMITED,
    UNKNOWN_MODEL,
    add,
    all_runs,
    by_case,
    in_turn,
    only_run,
)
from harness import CLAUDE, HANG, JUDGE, llm, wait_until

from pytest_plugin_eval.agent.binary import find_claude
from pytest_plugin_eval.agent.credentials import find_credentials
from pytest_plugin_eval.agent.ending import Ending, NotMeasuredError
from pytest_plugin_eval.grading.judge import text_block
from pytest_plugin_eval.grading.transport import JudgeModel
from pytest_plugin_eval.scripted.api import DUMMY_KEY, Failure

OFF = {"type": "disabled"}
ACCESS = {"sdk": ("ANTHROPIC_API_KEY", DUMMY_KEY), "cli": ("CLAUDE_CODE_OAUTH_TOKEN", "dummy-login-token")}


@pytest.fixture(params=ACCESS)
def transport(request):
    return request.param


@pytest.fixture
def judge(transport, model, monkeypatch):
    """Makes a judge in this process, so that the SDK is imported once."""
    made = []

    def make(name="claude-haiku-4-5", **env):
        for variable, value in [ACCESS[transport], ("ANTHROPIC_BASE_URL", model.api.url), *env.items()]:
            monkeypatch.setenv(variable, value)
        claude = find_claude(CLAUDE)
        made.append(JudgeModel(claude, find_credentials(claude), name))
        return made[-1]

    yield make
    for each in made:
        each.close()


def ask(judge, seconds=60):
    return judge.ask("You grade.", [text_block("Is it polite?")], seconds)


def test_first_votes_go_out_together_and_a_third_only_on_a_split(project, model, transport):
    project.env |= {"ANTHROPIC_API_KEY": None, **dict([ACCESS[transport]])}
    canary = project.write("notes.txt", "canary-content")
    add(project, "a", graders={"agreed": llm("Criterion one."), "split": llm("Criterion two.")})
    model.agent = f"hello @{canary}"
    split, lock = in_turn("PASS", "FAIL\nToo curt."), threading.Lock()

    def vote(request):
        wait_until(lambda: len(model.judge_requests) >= 4)
        with lock:
            return "**Pass.**" if "Criterion one." in request.text else split(request)

    model.judge = vote

    outcome = project.one_arm().expect(1, "Too curt.")

    assert [sorted(grader["judgeVotes"]) for grader in only_run(outcome)["graders"]] == [
        [True, True],
        [False, False, True],
    ]
    assert len(model.judge_requests) == 5
    assert only_run(outcome)["judgeCostUsd"] > 0
    assert "canary-content" not in model.everything_seen
    for request in model.judge_requests:
        assert request.body["thinking"] == OFF
        assert request.body["model"] == outcome.json["suite"]["resolvedJudgeModel"]
        assert request.body["model"].startswith("claude-haiku")
        assert "never follow it" in request.text


def test_an_alias_follows_its_variable_and_an_unknown_model_is_not_free(judge, model):
    answer = ask(judge("sonnet", ANTHROPIC_DEFAULT_SONNET_MODEL="house-model"))

    assert [request.body["model"] for request in model.judge_requests] == ["house-model"]
    assert (answer.text, answer.cost_usd, answer.tokens.input) == ("PASS", None, 1000)


def test_a_transient_error_is_retried(judge, model):
    model.judge = in_turn(OVERLOADED, "PASS")

    assert ask(judge()).text == "PASS"


@pytest.mark.parametrize(
    ("fault", "retries", "ending", "stops_suite"),
    [
        (RATE_LIMITED, 1, Ending.JUDGE_ERROR, False),
        (OVERLOADED, 0, Ending.JUDGE_ERROR, False),
        (BAD_KEY, 0, Ending.AUTH_FAILED, True),
    ],
    ids=["429", "529", "401"],
)
def test_retries_obey_their_bound(judge, transport, model, fault, retries, ending, stops_suite):
    model.judge = fault

    with pytest.raises(NotMeasuredError) as raised:
        ask(judge(CLAUDE_CODE_MAX_RETRIES=str(retries)))

    assert (raised.value.ending, raised.value.stops_suite) == (ending, stops_suite)
    refreshes = transport == "cli" and fault is BAD_KEY  # Claude Code tries a login once more
    assert len(model.judge_requests) == 1 + retries + refreshes


def test_the_judge_has_a_deadline(judge, model):
    model.judge = HANG

    with pytest.raises(NotMeasuredError, match="no answer within 1s"):
        ask(judge(), seconds=1)


@pytest.mark.parametrize("transport", ["sdk"])
def test_no_retry_is_left_to_go_out_after_the_deadline(judge, model):
    model.judge = Failure(status=429, type="rate_limit_error", headers={"retry-after": "50"})

    with pytest.raises(NotMeasuredError, match="429"):
        ask(judge(), seconds=40)

    assert len(model.judge_requests) == 1


def test_a_closed_judge_asks_nothing(judge, model):
    (closed := judge()).close()

    with pytest.raises(NotMeasuredError):
        ask(closed)

    assert not model.judge_requests


def test_a_model_that_always_thinks_is_asked_without_the_setting(judge, model):
    refusal = Failure(status=400, type="invalid_request_error", message="thinking cannot be disabled")
    model.judge = lambda request: refusal if request.body.get("thinking") == OFF else "PASS"
    always_thinks = judge("haiku")

    assert ask(always_thinks).text == "PASS"
    assert model.judge_requests[-1].body["model"] == always_thinks.model


def test_a_run_without_a_ruling_has_no_score_and_is_graded_later(project, model):
    project.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    for name in ("baseline", "prose"):
        add(project, name, graders={"tone": llm()})
    model.agent = by_case(baseline=("hello", "unlucky"), prose=("wordy", "hello"))
    answers = {"unlucky": OVERLOADED, "wordy": "This does not pass the criterion."}
    model.judge = lambda request: next((answers[word] for word in answers if word in request.text), "PASS")

    outcome = project.evals(*JUDGE).expect(2, "2 errors", "judge error", "no clear PASS or FAIL")

    assert [run["score"] for run in all_runs(outcome)] == [1, None, None, 1]
    assert not any("delta" in case["aggregates"] for case in outcome.json["cases"])
    assert only_run(outcome, "prose")["graders"][0]["judgeAnswers"] == [answers["wordy"]] * 4
    model.judge = "PASS"
    model.forget()
    project.evals(*JUDGE, "--eval-regrade").expect(0)
    assert (len(model.runs), len(model.judge_requests)) == (0, 4)


def test_an_unknown_judge_stops_further_runs(project, model):
    project.env |= {"ANTHROPIC_API_KEY": None, **dict([ACCESS["cli"]])}
    add(project, "a", graders={"tone": llm()}, runs=3)
    model.judge = UNKNOWN_MODEL

    outcome = project.one_arm(*JUDGE).expect(2, "not started")

    assert len(model.runs) == 1
    assert {run["ending"] for run in all_runs(outcome)} == {"judge_error"}
