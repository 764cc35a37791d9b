"""Agents as the thing under test: as the main agent, as subagents, and as the end of a route."""

import shutil

import pytest
from harness import regex, tool_used

from pytest_plugin_eval import Run, call, say
from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.discovery import Discovery
from pytest_plugin_eval.suite.loading import entries_in

LONG_REPORT = "Found it.\n  " + "x" * 6000 + "\nThe end."


@pytest.fixture
def project(project):
    fields = {"name": "reviewer", "description": "Reviews", "model": "claude-haiku-4-5"}
    project.markdown("agents/review.md", {**fields, "tools": "Read, Agent, Bash"}, "YOU-REVIEW")
    project.markdown("agents/deep/scout.md", {"description": "Looks", "model": "inherit"}, "YOU-SCOUT")
    project.markdown("agents/greet.md", {"description": "Has a skill's name"}, "YOU-GREET")
    return project


def delegate(agent, prompt, background=False):
    return call("Agent", subagent_type=agent, description="d", prompt=prompt, run_in_background=background)


def cases_in(file):
    suite = Discovery(Settings(), file.parent).suite_at(file)
    return [entry.load() for entry in entries_in(file, suite)]


def test_an_agent_is_compared_with_plain_claude_on_one_model(project, model):
    model.agent = lambda request: "hello" if "YOU-REVIEW" in request.text else "no"
    project.write("evals/mocks/tracker/note.md", "noted")
    project.case("review", agent="reviewer")

    outcome = project.evals().expect(0)
    case = outcome.case()
    assert (case["agent"], case["aggregates"]["delta"], case["aggregates"]["firedRate"]) == (
        "demo:reviewer",
        1,
        1,
    )
    assert [request.body["model"] for request in model.runs] == ["claude-haiku-4-5"] * 2
    [as_agent] = [request for request in model.runs if "YOU-REVIEW" in request.text]
    assert {tool["name"] for tool in as_agent.body["tools"]} == {"Read", "Agent"}  # Bash was not granted
    assert outcome.json["coverage"]["agents"]["demo:reviewer"] == 1

    model.forget()
    project.evals("--eval-model", "claude-sonnet-4-5", "-n", "2").expect(0)
    assert [request.body["model"] for request in model.runs] == ["claude-sonnet-4-5"] * 2


def test_a_change_of_an_agents_model_does_not_pass_for_no_change(project):
    project.case("left-open", agent="reviewer")
    project.case("chosen", agent="reviewer", model="opus")
    project.case("unchanged", agent="deep:scout")
    for command in (["init"], ["add", "."], ["commit", "-m", "First"]):
        project.git(*command)
    project.markdown("agents/review.md", {"name": "reviewer", "description": "Reviews", "model": "opus"})
    against = ("--collect-only", "--eval-against", "HEAD")

    outcome = project.evals(*against).expect(1, "left-open/prompt.md:3", "at HEAD on claude-haiku-4-5")

    assert outcome.output.count("error: ") == 1
    project.evals(*against, "--eval-model", "opus").expect(0)


@pytest.mark.parametrize(
    ("fields", "agent", "its_model"),
    [
        ({"agent": "demo:reviewer", "model": "opus"}, "demo:reviewer", "opus"),
        ({"agent": "deep:scout"}, "demo:deep:scout", None),
    ],
)
def test_the_cases_model_comes_before_the_agents(project, fields, agent, its_model):
    project.case("a", **fields)
    [case] = cases_in(project.root / "evals/a/prompt.md")
    assert (case.agent, case.model) == (agent, its_model)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("reviwer", "prompt.md:3: unknown agent 'reviwer'; did you mean 'reviewer'"),
        ("review", "the agent in review.md is called 'demo:reviewer'"),
        ("Explore", "choose from deep:scout, greet, reviewer"),
        (7, "prompt.md:3: 'agent'"),
    ],
)
def test_an_unknown_agent_is_a_located_error(project, written, message):
    project.case("a", agent=written)
    with pytest.raises(LoadError, match=message):
        cases_in(project.root / "evals/a/prompt.md")


def test_a_manifests_agents_take_the_place_of_the_folder(project):
    project.write(".claude-plugin/plugin.json", {"name": "demo", "agents": ["./agents/greet.md"]})
    project.case("a", agent="reviewer")
    with pytest.raises(LoadError, match=r"choose from greet$"):
        cases_in(project.root / "evals/a/prompt.md")


def test_subagents_are_listed_whether_nested_forked_or_in_the_background(project, model):
    def agent(request):
        background = "[background]" in request.text
        mark = " [background]" * background
        if "YOU-SCOUT" in request.text or "FORKED-BODY" in request.text:
            return [say("interim") + call("Glob", pattern="*"), LONG_REPORT]
        if "YOU-REVIEW" in request.text:
            return [delegate("demo:deep:scout", f"inner{mark}", background), "reviewed"]
        if "[fork]" in request.text:
            return [call("Skill", skill="demo:forked"), "hello"]
        return [delegate("nobody", "x") + delegate("demo:reviewer", f"outer{mark}", background), "hello"]

    model.agent = agent
    project.markdown("skills/forked/SKILL.md", {"description": "f", "context": "fork"}, "FORKED-BODY")
    quiet = regex("interim", target="trace", match="not_contains")
    project.case("nested", graders={"inner-call": tool_used("Glob"), "quiet": quiet})
    project.case("background", "[background]")
    project.case("fork", "[fork]")
    project.case("typed", "/demo:forked", graders={"reports": regex("The end")})
    outcome = project.one_arm().expect(0)

    def seen(name):
        [folder] = outcome.folder.glob(f"runs/{name}*/with-1")
        return [
            (each.name, each.prompt.split()[-1], each.last_message, [made.name for made in each.tool_calls])
            for each in Run.load(folder).subagents
        ]

    for name, outer, inner in (("nested", "outer", "inner"), ("background", "[background]", "[background]")):
        assert seen(name) == [
            ("demo:reviewer", outer, "reviewed", ["Agent"]),
            ("demo:deep:scout", inner, LONG_REPORT, ["Glob"]),
        ]
        assert outcome.case(name)["aggregates"]["firedRate"] == 1
    assert seen("fork") == [("general-purpose", "FORKED-BODY", LONG_REPORT, ["Glob"])]
    assert seen("typed") == seen("fork")


def test_routing_prompts_can_lead_to_agents(project, model):
    def agent(request):
        for name in ("demo:reviewer", "demo:greet", "Explore"):
            if f"Ask {name}" in request.text:
                return [delegate(name, "Look."), "done"]
        return "done"

    model.agent = agent
    routes = {
        "reviewer": "Ask demo:reviewer",
        "agents/greet": "Ask demo:greet",
        "greet": "Ask demo:greet",
        "none": "Ask Explore",
    }
    project.write("evals/routing.yaml", routes)
    outcome = project.evals("--eval-runs", "1").expect(1, "went to demo:agents/greet, wanted demo:greet")
    found = {
        case["route"].get("skill"): (case["route"]["chosen"], case["status"])
        for case in outcome.json["cases"]
    }
    assert found == {
        "demo:agents/reviewer": (["demo:agents/reviewer"], "passed"),
        "demo:agents/greet": (["demo:agents/greet"], "passed"),
        "demo:greet": (["demo:agents/greet"], "failed"),
        None: ([None], "passed"),
    }
    assert outcome.case("reviewer-ask-demo-reviewer")["arms"]["with"][0]["ending"] == "skill_chosen"


def test_a_projects_agent_is_the_main_agent_or_the_end_of_a_route(project, model):
    for folder in (".claude-plugin", "agents", "skills"):
        shutil.rmtree(project.root / folder)
    project.markdown(".claude/agents/a.md", {"name": "reviewer", "description": "Reviews"}, "YOU-REVIEW")

    def agent(request):
        if "YOU-REVIEW" in request.text:
            return "hello"
        return [delegate("reviewer", "Look."), "no"] if "Ask it" in request.text else "no"

    model.agent = agent
    project.case("review", agent="reviewer")
    project.write("evals/routing.yaml", {"reviewer": "Ask it"})
    assert project.evals("--eval-runs", "1").expect(0).case("review")["aggregates"]["delta"] == 1


def rows(project, *written, **shared):
    evals = [{"expectations": ["It is right."], **row} for row in written]
    return cases_in(project.write("evals/evals.json", {**shared, "evals": evals}))


def test_an_eval_file_can_name_its_agent(project):
    by_path, by_name = rows(
        project, {"prompt": "a"}, {"prompt": "b", "agent": "greet"}, agent_path="agents/review.md"
    )
    assert (by_path.name, by_path.agent, by_path.model) == ("review-1", "demo:reviewer", "claude-haiku-4-5")
    assert (by_name.agent, by_name.model) == ("demo:greet", None)
    assert rows(project, {"prompt": "a", "agent": "claude-code"})[0].agent is None
    with pytest.raises(LoadError, match="did you mean"):
        rows(project, {"prompt": "a", "agent": "reviwer"})

    query = {"query": "a", "should_trigger": True, "expectations": []}
    [trigger] = rows(project, query, agent_path="agents/review.md")
    assert (trigger.agent, trigger.route.skill) == (None, "demo:agents/reviewer")


def test_an_agents_source_file_leads_to_the_plugin_that_is_built_from_it(tmp_path):
    files = {
        ".git/HEAD": "",
        "src/agents/a.md": "new",
        "plugins/p/.claude-plugin/plugin.json": '{"name": "p"}',
        "plugins/p/agents/a.md": "old",
        "tests/evals/a.eval.yaml": "agent_path: src/agents/a.md\nagent_evals: [{prompt: x, checks: [Right]}]",
    }
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    [case] = cases_in(tmp_path / "tests/evals/a.eval.yaml")
    assert case.agent == "p:a"
    assert "differs from that of src/agents/a.md" in case.warnings[0].message


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "a", "user_replies": ["b", "c"]},
        {"prompt": "a", "followUps": [{"prompt": "b"}, {"prompt": "c"}]},
        {"turns": ["a", "b", "c"]},
        {"prompt": "a", "messages": [{"role": "user", "content": text} for text in "abc"]},
    ],
)
def test_a_rows_later_messages_are_its_replies(project, row):
    [case] = rows(project, row)
    assert [case.prompt, *(reply.say for reply in case.replies)] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"messages": [{"role": "assistant", "content": "b"}]}, "list only the user's messages"),
        ({"follow_ups": [{"prompt": "b", "expectations": ["c"]}]}, "list only the user's messages"),
        ({"turns": ["b"]}, "before the prompt or after it"),
        ({"replies": ["b"], "follow_up": "c"}, "keep one"),
        ({"replies": ["b"], "should_trigger": True, "expectations": []}, "trigger query"),
        ({"agent_path": "agents/gone.md"}, "does not exist"),
        ({"agent": "reviewer", "should_trigger": True}, "always runs"),
    ],
)
def test_a_row_whose_meaning_is_not_plain_is_refused(project, row, message):
    with pytest.raises(LoadError, match=message):
        rows(project, {"prompt": "a", **row})
