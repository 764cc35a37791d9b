"""`--eval-reuse unchanged`, through every route by which a file reaches the model or the workspace."""

import json

from harness import JUDGE, llm, needs_sandbox, play, regex, tool_used
from replay_suites import ONE_ARM, UNCHANGED, by_prompt, paid_for, reasons, reused, skill

from pytest_plugin_eval import call


@needs_sandbox
def test_an_edit_voids_just_the_cases_that_it_reaches(project, model):
    root = project.root
    for name in ("body", "preloaded", "typed", "sought"):
        skill(project, name, f"The old {name} text.")
    project.markdown(
        "agents/helper.md", {"name": "helper", "description": "Helps", "skills": ["preloaded"]}, "Help."
    )
    project.markdown("agents/plain.md", {"name": "plain", "description": "Helps too"}, "Help.")
    project.write("skills/greet/reference.md", "Old reference.")
    project.write("skills/greet/notes/found.md", "needle old")
    project.write("scripts/print.sh", "echo old output")
    project.write("scripts/commented.sh", "echo steady")
    project.write("hooks/context.txt", "id 11111111-1111-1111-1111-111111111111")
    project.write("hooks/stamp.txt", "old stamp")
    context = """printf '{"hookSpecificOutput":{"hookEventName":"PostToolUse","additionalContext":"%s"}}' """
    commands = {
        "Glob": context + '"$(cat "$CLAUDE_PLUGIN_ROOT/hooks/context.txt")"',
        "Write": 'cp "$CLAUDE_PLUGIN_ROOT/hooks/stamp.txt" stamp.txt',
    }
    after_tools = [
        {"matcher": tool, "hooks": [{"type": "command", "command": run}]} for tool, run in commands.items()
    ]
    at_start = [{"hooks": [{"type": "command", "command": "echo Be kind."}]}]
    project.write("hooks/hooks.json", {"hooks": {"PostToolUse": after_tools, "SessionStart": at_start}})
    turns = {
        "body": [call("Skill", skill="demo:body")],
        "reference": [call("Read", file_path=root / "skills/greet/reference.md")],
        "search": [call("Grep", pattern="needle", path=root / "skills", output_mode="content")],
        "script": [call("Bash", command=f"sh {root}/scripts/print.sh")],
        "hook": [call("Glob", pattern="*")],
        "preloaded": [call("Agent", subagent_type="demo:helper", description="Ask", prompt="Play <inner>")],
        "sought": [],
        "comment": [call("Bash", command=f"sh {root}/scripts/commented.sh; pwd")],
        "subagent": [call("Agent", subagent_type="demo:plain", description="Ask", prompt="Play <inner>")],
        "stamp": [call("Write", file_path="made.txt", content="made")],
        "other-skill": [call("Skill", skill="demo:greet")],
    }
    model.agent = by_prompt({**turns, "typed": [], "inner": [call("Grep", pattern="nothing")]})
    graders = {
        "stamp": {"stamped": regex("new stamp", target={"source": "file", "path": "stamp.txt"})},
        "sought": {
            "greets": regex("hello"),
            "quiet": tool_used("Skill", input_match=r"\bsought\b", min=0, max=0),
        },
        "other-skill": {"polite": llm()},
    }
    for name in turns:
        project.case(
            name,
            f"Play <{name}>",
            graders=graders.get(name),
            allowed_tools=["Read", "Glob", "Grep", "Skill", "Agent"],
        )
    project.case("typed", "/demo:typed Play <typed>")
    options = (*ONE_ARM, *JUDGE, "--eval-allow-tools", "Bash,Write")
    first = project.evals(*options).expect(1, "1 failed, 11 passed")
    model.forget()

    for name in ("body", "preloaded", "typed", "sought"):
        skill(project, name, f"The new {name} text.")
    project.write("skills/greet/reference.md", "New reference.")
    project.write("skills/greet/notes/found.md", "needle new")
    project.write("scripts/print.sh", "echo new output")
    project.write("scripts/commented.sh", "# A comment.\necho steady")
    project.write("hooks/context.txt", "id 22222222-2222-2222-2222-222222222222")
    project.write("hooks/stamp.txt", "new stamp")
    project.write("README.md", "New.")
    project.write(".claude-plugin/plugin.json", {"name": "demo", "version": "1.0.1"})
    project.evals(*options, "--collect-only").expect(0, "12 runs, 0 to 12 can be reused")
    second = project.evals(*options).expect(0, "12 passed")  # the grader saw the new stamp

    why = reasons(second)
    assert set(why) == {"body", "reference", "search", "script", "hook", "preloaded", "typed", "sought"}, why
    assert not model.judge_requests
    assert paid_for(model) == {*why, "inner"}
    assert "skills/body/SKILL.md was edited, and a run of this case has used it" in why["body"]
    assert "a grader or route names sought" in why["sought"]
    assert "the model would now read 'new output'" in why["script"]
    assert "needle new" in why["search"]
    assert "22222222" in why["hook"]
    assert "a subagent would now read 'The new preloaded text.'" in why["preloaded"]
    [paid], [kept] = (outcome.case("subagent")["arms"]["with"] for outcome in (first, second))
    assert (kept["reusedFrom"], kept["durationSeconds"]) == (paid["startedAt"], paid["durationSeconds"])
    assert (kept["costUsd"], kept["originalCostUsd"]) == (0, paid["agentCostUsd"])

    skill(project, "sought", "The new sought text.", description="Quite another description")
    third = project.evals(*options, "-k", "stamp or other-skill").expect(0)
    assert paid_for(model) == {"stamp", "other-skill"}
    assert "Quite another description" in reasons(third)["stamp"]


def test_a_case_stands_or_falls_as_a_whole_among_workers(project, model):
    project.write("skills/greet/notes/found.md", "needle old")
    search = call("Grep", pattern="needle", path=project.root / "skills", output_mode="content")
    searches = [search]  # only one run of the case gets it

    def agent(request):
        if "Play <mixed>" in request.opening and "demo:greet" in request.text and not request.replies_so_far:
            return searches.pop() if searches else "hello"
        if "Play <edited>" in request.opening and "demo:greet" in request.text:
            return play(request, call("Skill", skill="demo:edited"), "hello")
        return "hello"

    model.agent = agent
    skill(project, "edited", "Old.")
    project.hook("SessionStart", 'echo Be kind.; cat "$CLAUDE_PLUGIN_ROOT/NOTICE" >&2')
    project.write("NOTICE", "old notice")
    project.case("mixed", "Play <mixed>", runs=3, allowed_tools=["Grep"])
    project.case("calm", "Play <calm>", runs=2)
    project.case("edited", "Play <edited>")
    project.evals(*UNCHANGED, "-n", "3").expect(0)
    model.forget()

    project.write("skills/greet/notes/found.md", "needle new")
    project.write("NOTICE", "new notice")
    skill(project, "edited", "New.")
    outcome = project.evals(*UNCHANGED, "-n", "3").expect(0)
    assert set(reasons(outcome)) == {"mixed", "edited"}
    assert len(model.runs) == 4
    assert reused(outcome, "mixed") == [False] * 3
    assert reused(outcome, "mixed", "without") == [True] * 3
    assert reused(outcome, "calm") == [True] * 2
    trace = (outcome.folder / "runs/calm/with-1/trace.jsonl").read_text()
    assert "new notice" in trace
    assert "old notice" not in trace
    project.evals("--eval-regrade").expect(0)


def test_two_versions_that_play_alike_need_one_paid_arm(project, model):
    skill(project, "body", "Old.")
    # Claude Code takes its git status while this hook runs, so only the quick version's file is in it.
    stamp = 'cp "$CLAUDE_PLUGIN_ROOT/stamp.txt" stamp.txt'
    project.hook("SessionStart", f"sleep 0.5; {stamp}")
    project.write("stamp.txt", "old stamp")
    stamped = {"stamped": regex("new stamp", target={"source": "file", "path": "stamp.txt"})}
    project.case("alike", "Play <alike>", runs=2, graders=stamped)
    project.case("body", "Play <body>")
    project.git("init")
    project.git("add", ".")
    project.git("commit", "-m", "Start")
    skill(project, "body", "New.")
    project.hook("SessionStart", stamp)
    project.write("stamp.txt", "new stamp")
    model.agent = by_prompt(
        {"alike": [call("Skill", skill="demo:greet")], "body": [call("Skill", skill="demo:body")]}
    )
    outcome = project.evals(*UNCHANGED, "--eval-against", "HEAD").expect(
        0, "body runs with the earlier version too"
    )
    assert len(model.runs) == 4, outcome.output
    arms = outcome.case("alike")["arms"]
    [earlier] = (runs for arm, runs in arms.items() if arm != "with")
    assert [run["score"] for run in arms["with"]] == [1, 1]
    assert [(run["score"], run["costUsd"]) for run in earlier] == [(0, 0), (0, 0)], json.dumps(earlier)
