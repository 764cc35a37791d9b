"""A grader that only one arm can fail is left out of Δ. One that both can fail stays in."""

import pytest
from harness import llm, regex
from scoring_bench import BAD, FIRED, GOOD, Bench

from pytest_plugin_eval import Run, assert_regex, assert_tool_used, call

SEARCH = "mcp__plugin_demo_desk__search"
SEARCHED = Run.sample("hello", tool_calls=[call(SEARCH, q="x"), call(SEARCH, q="y")])


def never_searches(run):
    assert_tool_used(run, SEARCH, min=0, max=0)


def no_search_in_trace(run):
    assert_regex(run, SEARCH, target="trace", match="not_contains")


def searches_once_at_most(run):
    calls = [each for each in run.tool_calls if each.name == "mcp__plugin_demo_desk__search"]
    assert len(calls) <= 1


def searches_only_for_x(run):
    for each in run.tool_calls:
        if each.name.endswith("__search"):
            assert each.input["q"] == "x"


def does_not_fire(run):
    assert "demo:greet" not in run.skills


def calls_no_skill(run):
    assert "Skill" not in [each.name for each in run.tool_calls], "the skill fired"


def asks_only_the_plugins_arm(run):
    if run.arm == "with":
        assert "goodbye" in run.last_message


def answers_without_firing(run):
    assert not run.skills
    assert run.last_message == "hello"


def makes_one_call_at_most(run):
    assert len([each for each in run.tool_calls if each.name != "Skill"]) <= 1


def fires_and_is_quick(run):
    if run.arm == "with":
        assert run.tool_calls
    assert run.turns < 5


def reads_first(run):
    calls = [each for each in run.tool_calls if each.name != "Skill"]
    assert calls
    assert calls[0].name == "Read"


def looks_it_up(run):
    assert any(each.name in ("WebSearch", "mcp__plugin_demo_desk__search") for each in run.tool_calls)


@pytest.fixture
def bench(project):
    project.write(".mcp.json", {"mcpServers": {"desk": {"command": "false"}}})
    project.write("evals/mocks/desk/search.md", "Found.")
    return Bench(project)


@pytest.mark.parametrize(
    ("grader", "run"),
    [
        (never_searches, SEARCHED),
        (no_search_in_trace, SEARCHED),
        (searches_once_at_most, SEARCHED),
        (searches_only_for_x, SEARCHED),
        (does_not_fire, FIRED),
        (asks_only_the_plugins_arm, GOOD),
        (answers_without_firing, FIRED),
        (regex("desk__search", target="trace", match="not_contains"), SEARCHED),
        (regex('"name":"Skill"', target="trace", match="not_contains"), FIRED),
    ],
)
def test_equal_answers_give_no_delta_when_only_the_plugins_arm_can_fail(bench, grader, run):
    bench.case(grader)

    case = bench.score(run, GOOD)

    assert (case.status, case.aggregates.score, case.aggregates.delta) == ("failed", 0.5, 0)


@pytest.mark.parametrize("grader", [never_searches, searches_once_at_most, does_not_fire, calls_no_skill])
def test_a_ban_that_both_arms_keep_does_not_dilute_delta(bench, grader):
    bench.case(grader)

    assert bench.score(GOOD, Run.sample("")).aggregates.delta == 1


def test_the_check_on_the_work_beside_a_ban_stays_in_delta(bench):
    bench.case(answers_without_firing)

    assert bench.score(FIRED, BAD).aggregates.delta == 0.5


@pytest.mark.parametrize(("grader", "delta"), [(makes_one_call_at_most, -0.5), (fires_and_is_quick, 0)])
def test_a_limit_that_a_baseline_can_pass_over_stays_in_delta(bench, grader, delta):
    bench.case(grader)

    case = bench.score(SEARCHED, GOOD)

    assert (case.aggregates.delta, case.outside_delta) == (delta, None)


def test_a_choice_between_a_part_and_a_built_in_tool_stays_in_delta(bench):
    bench.case(looks_it_up)

    assert bench.score(GOOD, Run.sample("hello", tool_calls=[call("WebSearch")])).aggregates.delta == -0.5


def test_code_that_only_passes_over_the_skill_stays_in_delta(bench):
    bench.case(reads_first)

    assert bench.score(FIRED, Run.sample("hello", tool_calls=[call("Read")])).aggregates.delta == -0.5


@pytest.mark.parametrize(
    ("criteria", "side_answer", "delta"),
    [
        (f"Claude never calls {SEARCH}.", "NO", 0),
        ("Claude does not use the search tool for so simple a question.", "NO", 0),
        ("Claude sucht nicht im Helpdesk.", "FORBIDS", 0),
        ("Claude is quick, whether or not it uses the search tool.", "NO", -0.5),
        ("Claude does not repeat a call.", "NO", -0.5),
    ],
)
def test_criteria_that_forbid_a_part_are_left_out_of_delta(bench, criteria, side_answer, delta):
    bench.case(llm(criteria, focus="trace"))
    bench.judge = lambda request: (
        f"{'FAIL' if SEARCH in request.evidence else 'PASS'}\nNEEDS_PLUGIN: {side_answer}"
    )

    assert bench.score(SEARCHED, GOOD).aggregates.delta == delta
