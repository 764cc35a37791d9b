"""Δ is taken only where the baseline had a chance."""

import re
from dataclasses import replace

import pytest
from harness import has_plugin, llm, regex, tool_used
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_plugin_eval import assert_tool_order, assert_tool_used, call, say
from pytest_plugin_eval.engine.plan import Planner
from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.grading.python.functions import PythonGrader
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.plugin.finding import read_plugin
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.lint.plugin_only import needs_one_of
from pytest_plugin_eval.suite.loading import entries_in

OWN_TOOL = "mcp__plugin_demo_desk__open_ticket"
BOTH, ONE = ("with", "without"), ("with",)


@pytest.fixture
def plan(project):
    project.markdown("agents/review.md", {"name": "reviewer", "description": "Reviews"}, "Review.")
    project.write("skills/greet/scripts/wave.py", "")
    project.write("skills/greet/references/tone.md", "")
    project.write(".mcp.json", {"mcpServers": {"desk": {"command": "false"}}})
    project.write("evals/mocks/desk/open_ticket.md", "Opened.")
    project.write("evals/mocks/wiki/search.md", "Found.")

    def make(graders, prompt="Greet me.", body=None, options=None, **fields):
        project.case("a", prompt, graders=graders, allowed_tools=["Agent", "Read", "Skill"], **fields)
        suite = Suite(root=project.root, eval_dir=project.root / "evals", plugin=read_plugin(project.root))
        [entry] = entries_in(suite.eval_dir / "a/prompt.md", suite)
        planner = Planner(replace(Settings(allow_tools=("Bash",)), **(options or {})))
        return planner.plan("a", entry.load(), body and PythonGrader(name="g", function=body))

    return make


def order(before, after):
    return {"type": "tool_order", "before": before, "after": after}


NEED_THE_PLUGIN = [
    tool_used(OWN_TOOL),
    tool_used(OWN_TOOL, min=0, max=0),
    tool_used("Agent", input_match="demo:reviewer"),
    tool_used("Agent", input_match=r'"subagent_type"\s*:\s*"(?:[\w-]+:)?reviewer"'),
    tool_used("Agent", input_match="demo:(reviewer|other).*src"),
    tool_used("Bash", input_match=r"python .*wave\.py"),
    tool_used("Read", input_match=r"references/tone\.md"),
    order("Skill", "Read"),
    order("Read", {"tool": "Skill", "input_match": "greet"}),
    order("Read", OWN_TOOL),
    regex("demo:greet", target="trace"),
    regex("open_ticket.*urgent", target="mock_calls", match="not_contains"),
]
FAIR = [
    tool_used("Agent"),
    tool_used("Agent", input_match="subagent_type"),
    tool_used("Agent", input_match="demo:reviewer|general-purpose"),
    tool_used("mcp__wiki__search"),
    tool_used("Bash", input_match="microwave.py"),
    tool_used("Skill", min=0, max=0, arm="both"),
    order("Read", "Agent"),
    order("Read", {"tool": "Skill", "input_match": "simplify"}),
    regex("demo:greet"),
    regex("(demo:)?greet", target="trace"),
    regex("search|open_ticket", target="mock_calls"),
]


@pytest.mark.parametrize("grader", NEED_THE_PLUGIN + FAIR, ids=str)
def test_a_grader_that_needs_the_plugin_is_scored_but_left_out_of_delta(plan, grader):
    made = plan({"answer": regex("hello"), "g": grader})

    assert made.arms == BOTH
    assert not any(each.with_only for each in made.graders)
    assert made.bar.outside_delta == (("g",) if grader in NEED_THE_PLUGIN else ())


def test_a_file_that_the_prompt_names_may_be_the_workspaces(plan):
    graders = {"g": tool_used("Bash", input_match="wave.py")}

    assert plan(graders, "Write wave.py and run it.").bar.outside_delta == ()


def delegates(run):
    assert_tool_used(run, "Agent", input_match="demo:reviewer")


def reads_first(run):
    assert_tool_order(run, "Read", after={"tool": "Skill"})


def delegates_or_answers(run):
    if "hello" in run.last_message:
        return
    assert_tool_used(run, "Agent", input_match="demo:reviewer")


def answers_without_the_skill(run):
    assert_tool_used(run, "Skill", min=0, max=0)
    assert "hello" in run.last_message


@pytest.mark.parametrize(
    ("body", "left_out"),
    [
        (delegates, True),
        (reads_first, True),
        (delegates_or_answers, False),
        (answers_without_the_skill, False),
    ],
)
def test_a_python_grader_is_left_out_when_it_always_demands_the_plugin(plan, body, left_out):
    assert bool(plan({"answer": regex("hello")}, body=body).bar.outside_delta) is left_out


@pytest.mark.parametrize("grader", [tool_used("Skill"), tool_used(OWN_TOOL)])
def test_no_baseline_is_paid_for_when_no_grader_is_left(plan, grader):
    by_default = plan({"g": grader})
    asked_for = plan({"g": grader}, options={"ablation": "with-without"})

    assert (by_default.arms, asked_for.arms) == (ONE, BOTH)
    assert by_default.bar.no_delta_because
    assert asked_for.bar.no_delta_because


@pytest.mark.parametrize(
    ("grader", "prompt"), [(tool_used("Skill"), "Greet me."), (regex("hello"), "/demo:greet")]
)
def test_a_cases_own_min_delta_must_be_one_that_can_be_checked(plan, grader, prompt):
    assert plan({"g": grader}, prompt, options={"min_delta": 0.2}).bar.min_delta is None
    own = {"pytest": {"min_delta": 0.2}}
    assert plan({"g": grader}, prompt, options={"ablation": "none"}, yaml=own).bar.min_delta is None
    with pytest.raises(LoadError, match="min_delta cannot be checked"):
        plan({"g": grader}, prompt, yaml=own)


def test_a_min_delta_of_zero_exempts_a_case_that_only_checks_firing(plan):
    assert plan({"g": tool_used("Skill", min=0, max=0)}, yaml={"pytest": {"min_delta": 0}}).arms == ONE


@pytest.mark.parametrize(
    ("prompt", "fields", "arms"),
    [
        ("/demo:greet Ann", {}, ONE),
        ("/greet", {}, ONE),
        ("/demo:greet", {"baseline_prompt": "Greet me."}, BOTH),
        ("/demo:greet", {"yaml": {"pytest": {"baseline_prompt": "Greet me."}}}, BOTH),
        ("/demo:greet", {"baseline_prompt": "/greet"}, ONE),
        ("/demo:greet", {"options": {"ablation": "with-without"}}, BOTH),
        ("/greet/notes.txt is missing", {}, BOTH),
        ("/simplify", {}, BOTH),
    ],
)
def test_a_command_of_the_plugin_has_no_baseline_but_the_same_scored_graders(plan, prompt, fields, arms):
    made = plan({"answer": regex("hello"), "fired": tool_used("Skill")}, prompt, **fields)

    assert made.arms == arms
    assert [each.name for each in made.graders if not each.with_only] == ["answer"]


@pytest.mark.parametrize(
    ("prompt", "part"),
    [
        ("Run /demo:greet on src/", "demo:greet"),
        ("Please run `/greet`.", "demo:greet"),
        ("\ufeff/greet Ann", "demo:greet"),
        ("@agent-demo:reviewer check this", "demo:reviewer"),
        ("Ask @agent-reviewer.", "demo:reviewer"),
        ('Ask @"demo:reviewer (agent)"', "demo:reviewer"),
        ("Use the demo:reviewer agent.", "demo:reviewer"),
        ("请运行 /demo:greet", "demo:greet"),
        ("What is new? Run /demo:greet on it.", "demo:greet"),
        ("When you are ready, run /demo:greet.", "demo:greet"),
        ("Use /demo:greet on Ann. Keep it short.", "demo:greet"),
        ("Run /demo:greet and show me the output.", "demo:greet"),
        ("Run /demo:greet to see what happens.", "demo:greet"),
        ("I want you to run /demo:greet.", "demo:greet"),
        ("Please kick off /demo:greet on src/.", "demo:greet"),
        ("Bitte starte /demo:greet", "demo:greet"),
        ("Start with /demo:greet.", "demo:greet"),
        ("Do this with the /demo:greet command", "demo:greet"),
        ("Can you fire the slash command `/greet`?", "demo:greet"),
        ("I need /demo:greet run on this.", "demo:greet"),
        ("Step 1: /demo:greet", "demo:greet"),
        ("Have the demo:reviewer agent take a look.", "demo:reviewer"),
        ("Run this:\n```\n/demo:greet Ann\n```", "demo:greet"),
        ("Don't forget to run /demo:greet.", "demo:greet"),
        ("Why not try /demo:greet on Ann?", "demo:greet"),
        ("Show me the output of /demo:greet.", "demo:greet"),
        ("What does /demo:greet find in src/?", "demo:greet"),
        ("Ask @agent-demo:reviewer to have a look at src/.", "demo:reviewer"),
        ("Use /demo:greet to help me.", "demo:greet"),
        ("What does /demo:greet say about Ann?", "demo:greet"),
        ("Ask /greet about Ann.", "demo:greet"),
        ("Before the party (at 9), use /demo:greet on Ann.", "demo:greet"),
        ("Use /demo:greet to write me a welcome.", None),
        ("Use the demo:greet skill to answer this letter: Hi.", None),
        ("Remove /demo:greet from the README.", None),
        ("Use /demo:greet to do it.", "demo:greet"),
        ("Put this in the README:\n```\n/demo:greet Ann\n```", None),
        ("The /greet page returns 404. Fix the route.", None),
        ("Redirect /greet to /hello in nginx.conf.", None),
        ("Add a link to /greet in the footer.", None),
        ("Welcome Ann (use /demo:greet).", None),
        ("Write a section that documents /demo:greet.", None),
        ("Is there a /demo:greet command?", None),
        ("Tell me about /demo:greet.", None),
        ("The /greet command is slow. Why?", None),
        ("Greet Ann like /greet would.", None),
        ("How do I run /demo:greet on one file?", None),
        ("Write a page that tells people to run /demo:greet.", None),
        ("When I call /greet the app fails. Fix it.", None),
        ("Use /demo:greet to greet Ann.", None),
        ("Welcome Ann using the demo:greet skill.", None),
        ("Welcome Ann. Use /demo:greet if it is there.", None),
        ("Build an app with /greet and /health.\n- /greet says hello", None),
        ("Use the demo:reviewer agent to review src/.", None),
        ("Explain what /demo:greet does.", None),
        ("Greet Ann, but do not run /greet.", None),
        ("Add GET /greet, and greet the reviewer.", None),
        ("Run /greet/main.py with /greet.txt or /other:greet", None),
    ],
)
def test_a_part_that_stands_in_for_the_task_leaves_no_baseline(plan, prompt, part):
    made = plan({"answer": regex("hello")}, prompt)

    assert made.arms == (("with",) if part else BOTH)
    assert (f"the baseline has no {part};" in str(made.ablation.no_delta_because)) is bool(part)
    assert plan({"answer": regex("hello")}, prompt, baseline_prompt="Greet me.").arms == BOTH


def test_a_scripts_vote_for_no_grader_is_a_warning(plan, project):
    part = {"turns": [{"say": "hello"}], "judge": {"tone": "PASS", "tnoe": "FAIL"}}
    project.write("evals/a/script.yaml", {"with": part})

    made = plan({"tone": llm()}, options={"scripted": True, "ablation": "none"})

    [warning] = made.warnings
    assert warning.message == "the vote for 'tnoe' names no grader, and is not used; did you mean 'tone'?"


def test_a_blank_baseline_prompt_is_an_error(plan):
    with pytest.raises(LoadError, match=r"baseline_prompt.* is empty"):
        plan({"answer": regex("hello")}, baseline_prompt=" ")


patterns = st.recursive(
    st.sampled_from(["demo:", "x", "y", " ", "[demo:]", r"\|"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(["{}{}", "{}|{}", "({})?{}", "({}|{})", "(?!{}){}", "({})*{}"]),
        inner,
        inner,
    ),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(patterns, st.text("xy |d:", max_size=6))
def test_a_pattern_that_needs_a_name_matches_no_text_without_it(pattern, text):
    assert not (needs_one_of(pattern, ["demo:"]) and re.search(pattern, text))


def test_equal_answers_give_no_delta_and_the_baseline_gets_its_own_prompt(plan, project, model):
    graders = {"answer": regex("hello"), "opened": tool_used(OWN_TOOL)}
    project.case("tool", "Open it.", graders=graders, yaml={"pytest": {"min_delta": 0.1}})
    project.case("only", "Open it.", graders={"opened": tool_used(OWN_TOOL)})
    project.write(
        "evals/test_command.py",
        "import pytest\n"
        "@pytest.mark.eval_case('/demo:greet', baseline_prompt='In plain words.', runs=1)\n"
        "def test_command(run):\n"
        "    assert run.last_message == 'hello'\n",
    )

    def agent(request):
        if "In plain words." in request.text:
            return "go away"
        return [call(OWN_TOOL), say("hello")] if has_plugin(request) else "hello"

    model.agent = agent

    outcome = project.evals().expect(1, "leaves out graders that need the plugin: opened", "no Δ")

    tool = outcome.case("tool")
    assert [tool["aggregates"][name] for name in ("score", "scoreWithout", "delta")] == [1, 0.5, 0]
    assert tool["reasons"] == ["Δ +0.00 is below min_delta +0.1"]
    assert (outcome.case("only")["status"], list(outcome.case("only")["arms"])) == ("passed", ["with"])
    assert outcome.case("test_command")["aggregates"]["delta"] == 1
    assert outcome.json["aggregates"]["meanDelta"] == 0.5


def test_the_table_says_why_a_prompt_has_no_baseline(project):
    project.case("a", "Run /demo:greet for me.")

    outcome = project.evals().expect(0)

    assert "the baseline has no demo:greet" in outcome.stdout.partition("= plugin evals")[2]
    assert outcome.case()["aggregates"].get("delta") is None
