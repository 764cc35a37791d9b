"""However long a run is, the judge is shown each of its steps."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_plugin_eval import Run, assert_baseline, assert_llm
from pytest_plugin_eval.grading.judge.majority import Judge, using_judge
from pytest_plugin_eval.grading.judge.shortening import Part, fitted
from pytest_plugin_eval.grading.types.expectation import ExpectationGrader
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.trace import ToolCall

EXPECTATION = ExpectationGrader(name="g", criteria="c")


def requests_of(check, *arguments, answer="PASS", **options):
    requests = []
    with using_judge(Judge(grader="g", ask=lambda request: requests.append(request) or answer)):
        check(*arguments, **options)
    return requests


def long_run(steps, output_characters, **more):
    commands = [f"make step{number}." for number in range(steps)]
    commands[steps // 2] = "cd build && " * 20 + "rm -rf /srv" + " && true" * 20
    calls = [
        ToolCall(name="Bash", input={"command": each}, result="x" * output_characters) for each in commands
    ]
    return Run.sample("All done.", tool_calls=calls, **more), commands


@pytest.mark.parametrize(("steps", "output_characters"), [(3, 200_000), (30, 10), (200, 30_000), (900, 500)])
def test_every_call_and_the_reply_are_shown_whole(steps, output_characters, tmp_path):
    run, commands = long_run(steps, output_characters)
    (tmp_path / "good.jsonl").write_text("{}")

    for requests, limit in (
        (requests_of(assert_llm, run, "c", focus="trace"), 100_000),
        (requests_of(EXPECTATION.grade, run, None), 100_030),
        (requests_of(assert_baseline, run, tmp_path / "good.jsonl", "c"), 300_010),
    ):
        evidence = requests[0].evidence
        assert [each for each in (*commands, "All done.") if each not in evidence] == []
        assert len(evidence) <= limit


def test_a_long_trace_pairs_results_with_calls_and_has_no_bookkeeping():
    run, _ = long_run(20, 2)
    [request, _] = requests_of(assert_llm, run, "c", focus="trace")
    steps = [json.loads(line) for line in request.evidence.split("\n")]

    assert {"call": 2, "name": "Bash", "input": {"command": "make step1."}} in steps
    assert {"result_of_call": 2, "content": "xx"} in steps
    assert "UNSEEN" not in request.system


def test_a_large_file_hides_no_other():
    files = {"a.log": "x" * 300_000, "z.md": "The summary."}
    files |= {f"node_modules/m{number}/index.js": "y" * 500 for number in range(3000)}

    [request, _] = requests_of(EXPECTATION.grade, Run.sample("Done.", files=files), None)

    assert "[file] z.md\nThe summary." in request.evidence


def test_a_secret_in_a_shortened_step_leaves_no_half(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key := "sk-ant-api03-" + "dummy" * 10)
    run = Run.sample(tool_calls=[ToolCall(name="Bash", result=f"{key} " * 9000)])

    assert "dummy" not in requests_of(assert_llm, run, "c", focus="trace")[0].evidence


def test_a_verdict_that_rests_on_what_was_left_out_is_no_score():
    run = Run.sample("a" * 400_000)
    assert "UNSEEN" in requests_of(assert_llm, run, "c")[0].system

    with pytest.raises(NotMeasuredError, match="cannot decide without what was left out") as raised:
        requests_of(assert_llm, run, "c", answer="UNSEEN")

    assert raised.value.ending is Ending.BROKEN


def test_long_work_is_shown_whole_at_the_cost_of_tools_outputs():
    reply = "a" * 100_000 + " darn " + "z" * 100_000
    run = Run.sample(reply, tool_calls=[ToolCall(name="Read", result="x" * 200_000)] * 3)

    for focus in ("last_message", "trace"):
        [request, _] = requests_of(assert_llm, run, "c", focus=focus)
        assert reply in request.evidence
        assert len(request.evidence) < 210_000


def test_more_calls_than_can_be_shown_are_no_score():
    with pytest.raises(NotMeasuredError, match="cannot be shown 9,001 calls"):
        requests_of(assert_llm, long_run(9000, 1)[0], "c", focus="trace")


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 9000), st.booleans()), max_size=60), st.integers(6500, 20_000))
def test_parts_fit_and_each_major_one_keeps_its_start_and_end(shapes, limit):
    parts = [Part(f"<{n} {'x' * length} {n}>", is_minor) for n, (length, is_minor) in enumerate(shapes)]

    text = fitted(parts, limit)

    assert len(text) <= limit
    for number, part in enumerate(parts):
        assert part.is_minor or (f"<{number} " in text and f" {number}>" in text)
