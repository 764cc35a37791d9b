"""Δ counts a Python grader's checks on the work, and none of its checks for the plugin."""

import json
import re
from dataclasses import replace
from unittest import mock

import pytest
from harness import has_plugin
from scoring_bench import BAD, GOOD, Bench, figures

from pytest_plugin_eval import MockCall, Run, assert_llm, assert_regex, assert_tool_used, call, say
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.trace_without import trace_without

CALLS = [call("Skill", skill="demo:greet")]
USED_WELL, USED_BADLY = Run.sample("hello", tool_calls=CALLS), Run.sample("go away", tool_calls=CALLS)


@pytest.fixture
def bench(project):
    return Bench(project)


def plugin_first(run):
    assert "demo:greet" in run.skills
    assert run.last_message == "hello"


def plugin_last(run):
    assert run.last_message == "hello"
    assert run.skills[0] == "demo:greet"


def fired(run):
    assert_tool_used(run, "Skill")


def between_checks(run):
    words = run.last_message.split()
    assert words
    fired(run)
    assert any(each.name == "Skill" for each in run.tool_calls)
    if not run.invoked:
        raise AssertionError("no part was used")
    assert {"hello": 1}[words[0]]


def only_in_its_arm(run):
    if run.arm == "with":
        assert run.skills
    assert run.last_message == "hello"


def then_the_judge(run):
    assert run.skills
    assert_llm(run, "It is polite.")


def then_a_score(run):
    assert run.skills
    return float(run.last_message == "hello")


@pytest.mark.parametrize(
    "body", [plugin_first, plugin_last, between_checks, only_in_its_arm, then_the_judge, then_a_score]
)
def test_both_arms_get_the_same_chance_at_the_checks_on_the_work(bench, body):
    bench.case(body)

    assert figures(bench.score(USED_WELL, BAD)) == ("passed", 1, 0.5)
    assert figures(bench.score(USED_WELL, GOOD)) == ("passed", 1, 0)
    assert figures(bench.score(USED_BADLY, GOOD)) == ("failed", 0.5, -0.5)
    assert figures(bench.score(GOOD, GOOD)) == ("failed", 0.5, 0)


def test_no_statement_runs_twice_and_the_verdict_is_the_first_failure(bench):
    reached = []

    def body(run):
        reached.append("before")
        assert run.skills, "no skill"
        reached.append("after")
        run.record(late=True)
        assert run.last_message == "hello", "rude"

    bench.case(body)
    baseline = Run.sample("go away")

    case = bench.score(USED_WELL, baseline)

    assert reached == ["before", "after"] * 2
    assert case.arms["without"][0].graders[1].explanation.startswith("no skill")
    assert (case.partly_in_delta, baseline.values) == (["g"], {})


def test_an_outage_in_the_later_checks_is_no_score(bench):
    def judge(request):
        if "go away" in request.evidence:
            raise NotMeasuredError(Ending.JUDGE_ERROR, "overloaded")
        return "PASS"

    bench.case(then_the_judge)
    bench.judge = judge

    assert figures(bench.score(USED_WELL, BAD)) == ("error", 1, None)


def through_a_variable(run):
    skills = run.skills
    assert skills
    assert run.last_message


def note_skills(run, found):
    found.extend(run.skills)


def through_a_list(run):
    found = []
    note_skills(run, found)
    assert found


def behind_a_guard(run):
    assert run.tool_calls
    assert run.skills
    assert run.last_message


def with_a_loose_pattern(run):
    assert_regex(run, "gre+t", target="trace")
    assert run.skills
    assert run.last_message


@mock.patch.dict("os.environ", GREETING="hello")
def under_a_decorator(run):
    assert run.skills
    assert run.last_message


def by_any_call(run):
    assert run.tool_calls


def both_in_one_statement(run):
    assert run.skills and run.last_message == "hello"  # noqa: PT018
    assert run.prompt is not None


def both_by_a_variable(run):
    reply = run.last_message
    words = reply.split()
    assert run.skills and "hello" in words  # noqa: PT018
    assert words


def fired_and_greeted(run):
    fired(run)
    assert_regex(run, "hello")


def both_in_a_helper(run):
    fired_and_greeted(run)
    assert run.last_message


@pytest.mark.parametrize(
    "body",
    [
        both_in_one_statement,
        both_by_a_variable,
        both_in_a_helper,
        through_a_variable,
        through_a_list,
        behind_a_guard,
        with_a_loose_pattern,
        under_a_decorator,
        by_any_call,
    ],
)
def test_a_grader_that_cannot_be_parted_is_left_out_whole(bench, body):
    bench.case(body)

    case = bench.score(USED_WELL, GOOD)

    assert (case.outside_delta, case.partly_in_delta, case.aggregates.delta) == (["g"], None, 0)


def wants_the_words(run):
    assert "Find *.rst" in run.trace


def forbids_the_words(run):
    assert "Find *.rst" not in run.trace


def by_a_regex(run):
    assert re.search(r"find\s+\S+rst", run.trace, re.IGNORECASE)


WORDS = re.compile(r"Find .\.rst")


def by_a_constant(run):
    assert not WORDS.search(run.trace)


@pytest.mark.parametrize("body", [wants_the_words, forbids_the_words, by_a_regex, by_a_constant])
def test_a_skills_words_in_the_trace_do_not_move_delta(bench, body):
    text = {"type": "text", "text": "Base directory for this skill: /demo\n\nFind *.rst"}
    told = json.dumps({"type": "user", "message": {"content": [text]}})
    bench.case(body)

    assert bench.score(replace(GOOD, trace=f"{told}\n{GOOD.trace}"), BAD).aggregates.delta == 0
    assert bench.score(Run.sample("Find *.rst"), BAD).aggregates.delta != 0


def explains_with_the_skills(run):
    assert run.last_message == GOOD.last_message
    return f"right; skills used: {run.skills}"


def explains_with_a_skill(run):
    assert run.last_message
    return f"used {run.skills[0]}"


def skills_as_text(run):
    return f"used: {run.skills}"


def checks_that_text(run):
    assert "[]" not in skills_as_text(run)


@pytest.mark.parametrize(
    ("body", "is_left_out"),
    [(explains_with_the_skills, False), (explains_with_a_skill, True), (checks_that_text, True)],
)
def test_what_is_read_only_for_an_explanation_leaves_a_grader_in_delta(bench, body, is_left_out):
    bench.case(body)

    assert bool(bench.score(GOOD, BAD).outside_delta) is is_left_out


def test_an_agents_name_goes_with_its_call_and_its_work_stays():
    events = [
        {"type": "assistant", "message": {"content": [{"type": "tool_use", "id": "1", "name": "Agent"}]}},
        {"type": "assistant", "subagent_type": "demo:reviewer", "message": {"content": "It looks fine."}},
        {"type": "result", "subagent_stats": {"by_type": {"demo:reviewer": 1}}},
    ]

    rest = trace_without(Run(trace="\n".join(map(json.dumps, events))), lambda call: call.name == "Agent")

    assert ("demo:reviewer" in rest, "It looks fine." in rest) == (False, True)


def reads_the_mocks(run):
    assert_regex(run, "urgent", target="mock_calls")


def test_calls_to_mocks_that_the_baseline_lacks_are_no_gain(bench):
    bench.case(reads_the_mocks)
    opened = MockCall(tool="mcp__plugin_demo_desk__open", input={"priority": "urgent"})

    assert figures(bench.score(Run.sample("hello", mock_calls=[opened]), BAD)) == ("passed", 1, 0)


UNDER_PYTEST = """
import pytest

@pytest.mark.parametrize("wanted", ["hello", "go away"], ids=["helps", "hurts"])
@pytest.mark.eval_case("Welcome me.", runs=1, threshold=0)
def test_greets(run, wanted, tmp_path):
    (tmp_path / "once").mkdir()
    assert "demo:greet" in run.skills
    if run.last_message != wanted:
        pytest.fail("another greeting")
"""


def test_a_test_with_both_kinds_of_check_has_a_baseline_and_a_delta(project, model):
    project.write("evals/test_mixed.py", UNDER_PYTEST)
    model.agent = lambda request: [*CALLS, say("hello")] if has_plugin(request) else "go away"

    outcome = project.evals().expect(0, "leaves out the checks for the plugin's parts")

    assert [outcome.case(f"test_greets[{row}]")["aggregates"]["delta"] for row in ("helps", "hurts")] == [
        1,
        -1,
    ]
