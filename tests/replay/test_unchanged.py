"""`--eval-reuse unchanged`, in whole sessions: which cases are paid for again, and why."""

import json

from harness import JUDGE, llm, play, regex, tool_used
from replay_suites import ONE_ARM, UNCHANGED, by_prompt, paid_for, reasons, reused, skill

from pytest_plugin_eval import call

DIES_ONCE = """
import os
from pytest_plugin_eval.agent.replay.playback import ReplayedModel

def respond(self, request, respond=ReplayedModel._respond):
    try:
        os.remove("../fuse")
    except FileNotFoundError:
        return respond(self, request)
    os._exit(1)

ReplayedModel._respond = respond
"""


def test_an_edit_voids_just_the_cases_that_it_reaches(project, model):
    for name in ("body", "sought"):
        skill(project, name, f"The old {name} text.")
    project.write("hooks/stamp.txt", "old stamp")
    project.hook("PostToolUse", 'cp "$CLAUDE_PLUGIN_ROOT/hooks/stamp.txt" stamp.txt', matcher="Skill")
    model.agent = by_prompt(
        {
            "body": [call("Skill", skill="demo:body")],
            "sought": [],
            "stamp": [call("Skill", skill="demo:greet")],
        }
    )
    unsought = tool_used("Skill", input_match=r"\bsought\b", min=0, max=0)
    stamped = regex("new stamp", target={"source": "file", "path": "stamp.txt"})
    project.case("body", "Play <body>")
    project.case("sought", "Play <sought>", graders={"greets": regex("hello"), "quiet": unsought})
    project.case("stamp", "Play <stamp>", graders={"stamped": stamped, "polite": llm()})
    first = project.evals(*ONE_ARM, *JUDGE).expect(1, "1 failed, 2 passed")
    model.forget()

    for name in ("body", "sought"):
        skill(project, name, f"The new {name} text.")
    project.write("hooks/stamp.txt", "new stamp")
    project.write("README.md", "New.")
    project.write(".claude-plugin/plugin.json", {"name": "demo", "version": "1.0.1"})
    project.evals(*ONE_ARM, *JUDGE, "--collect-only").expect(0, "3 runs, 0 to 3 can be reused")
    second = project.evals(*ONE_ARM, *JUDGE).expect(0, "3 passed")  # the grader saw the new stamp

    why = reasons(second)
    assert not model.judge_requests
    assert paid_for(model) == set(why) == {"body", "sought"}, why
    assert "skills/body/SKILL.md was edited, and a run of this case has used it" in why["body"]
    assert "a grader or route names sought" in why["sought"]
    [paid], [kept] = (outcome.case("stamp")["arms"]["with"] for outcome in (first, second))
    assert (kept["reusedFrom"], kept["durationSeconds"]) == (paid["startedAt"], paid["durationSeconds"])
    assert (kept["costUsd"], kept["originalCostUsd"]) == (0, paid["agentCostUsd"])


def test_a_case_stands_or_falls_as_a_whole_among_workers(project, model):
    project.write("skills/greet/notes/found.md", "needle old")
    search = call("Grep", pattern="needle", path=project.root / "skills", output_mode="content")
    searches = iter([search])  # only one run of the case gets it

    def agent(request):
        if "Play <mixed>" in request.opening and "demo:greet" in request.text and not request.replies_so_far:
            return next(searches, "hello")
        if "Play <edited>" in request.opening and "demo:greet" in request.text:
            return play(request, call("Skill", skill="demo:edited"), "hello")
        return "hello"

    model.agent = agent
    skill(project, "edited", "Old.")
    project.hook("SessionStart", 'echo Be kind.; cat "$CLAUDE_PLUGIN_ROOT/NOTICE" >&2')
    project.write("NOTICE", "old notice")
    project.case("mixed", "Play <mixed>", runs=2, allowed_tools=["Grep"])
    project.case("calm", "Play <calm>")
    project.case("edited", "Play <edited>")
    project.evals(*UNCHANGED, "-n", "2").expect(0)
    model.forget()

    project.write("skills/greet/notes/found.md", "needle new")
    project.write("NOTICE", "new notice")
    skill(project, "edited", "New.")
    outcome = project.evals(*UNCHANGED, "-n", "2").expect(0)
    assert set(reasons(outcome)) == {"mixed", "edited"}
    assert "the model would now read" in reasons(outcome)["mixed"]
    assert len(model.runs) == 3
    assert reused(outcome, "mixed") == [False] * 2
    assert reused(outcome, "mixed", "without") == [True] * 2
    assert reused(outcome, "calm") == [True]
    trace = (outcome.folder / "runs/calm/with-1/trace.jsonl").read_text()
    assert "new notice" in trace
    assert "old notice" not in trace
    project.evals("--eval-regrade").expect(0)


def test_a_worker_that_dies_in_a_replay_costs_no_paid_run(project, model):
    project.write("evals/conftest.py", DIES_ONCE)
    project.case("calm", runs=2)
    project.evals(*ONE_ARM).expect(0)
    model.forget()
    project.write("README.md", "New.")
    fuse = project.write("../fuse", "")
    outcome = project.evals(*ONE_ARM, "-n", "2")
    assert not fuse.exists()
    assert "ended during this run" in outcome.output  # the dead worker's own slot is missing
    assert "1 run reused" in outcome.output
    assert not model.runs, outcome.output


def test_two_versions_that_play_alike_need_one_paid_arm(project, model):
    skill(project, "body", "Old.")
    project.hook("PostToolUse", 'cp "$CLAUDE_PLUGIN_ROOT/stamp.txt" stamp.txt', matcher="Skill")
    project.write("stamp.txt", "old stamp")
    stamped = {"stamped": regex("new stamp", target={"source": "file", "path": "stamp.txt"})}
    project.case("alike", "Play <alike>", runs=2, graders=stamped)
    project.case("body", "Play <body>")
    project.git("init")
    project.git("add", ".")
    project.git("commit", "-m", "Start")
    skill(project, "body", "New.")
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
