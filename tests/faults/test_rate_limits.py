"""Waiting on a 429 is not the plugin's time."""

import sys
import threading

import pytest
from fault_suites import RATE_LIMITED, in_turn
from harness import JUDGE, llm, regex

from pytest_plugin_eval import call
from pytest_plugin_eval.adapter import auto_width, entry
from pytest_plugin_eval.host.logged_waits import LoggedWaits
from pytest_plugin_eval.model.rate_limits import Wait, seconds_waited
from pytest_plugin_eval.scripted.api import Failure

LIMIT_SECONDS = 20


def retry_after(seconds):
    return Failure(status=429, type="rate_limit_error", headers={"retry-after": str(seconds)})


def test_runs_outlast_their_time_limit_while_they_wait(project, model):
    longer = retry_after(LIMIT_SECONDS + 1)
    graders = {"greets": regex("hello"), "polite": llm()}
    project.case("agent", "Alone.", timeout_seconds=LIMIT_SECONDS, graders=graders)
    project.case("subagent", "Delegate.", timeout_seconds=LIMIT_SECONDS, allowed_tools=["Agent"])
    project.case("talk", "Talk.", timeout_seconds=LIMIT_SECONDS, yaml={"pytest": {"replies": ["Go on."]}})
    project.case("unstarted", "Late.", timeout_seconds=LIMIT_SECONDS)
    delegate = call("Agent", description="help", prompt="Subtask.", subagent_type="general-purpose")
    plays = {
        "Alone.": in_turn(call("Glob", pattern="*"), longer, "hello"),
        "Subtask.": in_turn(longer, "done"),
        "Delegate.": in_turn(delegate, "hello"),
        "Talk.": in_turn("hi", longer, "hello"),
        "Late.": in_turn(retry_after(59), "hello"),
    }
    all_have_started = threading.Barrier(4)
    seen = set()

    def agent(request):
        [prompt] = [prompt for prompt in plays if prompt in request.opening]
        if prompt != "Subtask." and prompt not in seen:
            seen.add(prompt)
            all_have_started.wait(60)
        return plays[prompt](request)

    model.agent = agent
    model.judge = in_turn(RATE_LIMITED, "PASS")

    outcome = project.one_arm("-n", "auto", *JUDGE).expect(0, "4 passed", "4 workers")

    assert outcome.output.count("held back") == 1
    assert not outcome.json.get("costUnknown")
    for case in outcome.json["cases"]:
        [run] = case["arms"]["with"]
        assert run["ending"] == "finished"
        assert run["durationSeconds"] < LIMIT_SECONDS
    late = [request for request in model.runs if "Late." in request.opening]
    assert len({request.headers["x-claude-code-session-id"] for request in late}) == 2  # it started afresh


def test_waits_that_overlap_count_once_and_only_within_the_period():
    waits = [Wait(8, 30), Wait(0, 3), Wait(2, 5), Wait(9, 10)]

    assert seconds_waited(waits, since=1, until=12) == 8


def waited(logged):
    return seconds_waited(logged.waits, since=0, until=1000)


def test_a_logged_wait_ends_with_its_own_sources_request_or_when_it_is_given_up():
    logged = LoggedWaits()
    logged.see_refusal(10, 1, ["agent:a"])
    logged.see_request(11, "sdk")
    logged.see_request(15, "agent:a")
    logged.see_refusal(100, 11, ["agent:a"])
    logged.see_given_up(100)

    assert waited(logged) == 5


def test_another_subagents_request_does_not_hide_a_wait():
    logged = LoggedWaits()
    logged.see_refusal(10, 1, ["agent:a"])
    logged.see_request(11, "agent:a")
    logged.see_request(30, "agent:a")
    logged.see_refusal(30, 2, ["agent:a"])
    logged.see_request(30.1, "agent:a")

    assert waited(logged) == 21


@pytest.mark.parametrize(
    ("arguments", "env", "workers"),
    [
        (["evals"], None, 10),
        (["evals/b"], None, 4),
        (["evals", "--eval-runs", "10"], None, 40 if sys.platform == "linux" else 32),
        (["evals/a", "--eval-runs", "20", "-k", "a"], None, 32),
        (["--eval-all", "--eval-runs", "1", "--eval-ablation", "none"], None, 2),
        (["evals/test_more.py"], None, 32),
        (["evals", "--eval-scripted"], None, None),
        (["evals"], "3", None),
        (["tests"], None, None),
        (["."], None, None),
    ],
)
def test_auto_follows_the_work_in_a_session_of_cases_only(project, monkeypatch, arguments, env, workers):
    project.case("a", runs=3)
    project.case("b", runs=2)
    project.write("tests/test_plain.py", "def test_it(): pass")
    if workers == 32:
        project.write("evals/test_more.py", "from pytest_plugin_eval import eval_case")
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(auto_width, "_free_bytes", lambda: 1 << 40)
    monkeypatch.setattr(auto_width, "usable_cores", lambda: 2)
    monkeypatch.delenv("PYTEST_XDIST_AUTO_NUM_WORKERS", raising=False)
    if env:
        monkeypatch.setenv("PYTEST_XDIST_AUTO_NUM_WORKERS", env)
    answers = []

    class Asker:
        @pytest.hookimpl(wrapper=True)
        def pytest_cmdline_main(self, config):
            answers.append(entry.pytest_xdist_auto_num_workers(config))
            raise pytest.UsageError("asked")
            yield

    pytest.main([*arguments, "-n", "auto", "-p", "no:cacheprovider"], plugins=[Asker()])

    assert answers == [workers]
