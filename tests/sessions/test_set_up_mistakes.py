"""A mistake in the set-up is never a score, while the plugin's and the model's own always are."""

import json
from types import SimpleNamespace

import pytest
from harness import play, regex, tool_used
from managed_settings import switch_off

from pytest_plugin_eval import call
from pytest_plugin_eval.agent.project.placing import place_project
from pytest_plugin_eval.model.ending import NotMeasuredError
from pytest_plugin_eval.plugin.project.files import files_of_project
from pytest_plugin_eval.plugin.project.layout import read_project

SETTINGS = ".claude/settings.json"
USER_ONLY = "---\nname: deploy\ndescription: Deploys\ndisable-model-invocation: true\n---\nDeploy.\n"


def command_hook(command, matcher=""):
    return [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]


def errors_of(outcome):
    """For each case, why its first run with the plugin has no score, or None if it has one."""
    found = {}
    for case in outcome.json["cases"]:
        if not case["arms"].get("with"):
            found[case["name"]] = " ".join(case["reasons"])
        elif case["arms"]["with"][0]["score"] is None:
            found[case["name"]] = case["arms"]["with"][0]["error"]
        else:
            found[case["name"]] = None
    return found


def assert_errors(outcome, expected):
    found = errors_of(outcome)
    assert found.keys() == expected.keys()
    for name, cause in expected.items():
        if cause is None:
            assert found[name] is None, name
        else:
            assert cause in (found[name] or "it has a score"), name


def test_a_command_that_did_not_run_and_a_call_that_failed_are_no_use_of_the_plugin(project, model):
    project.write("skills/deploy/SKILL.md", USER_ONLY)
    project.write("agents/reviewer.md", "---\nname: reviewer\ndescription: Reviews\n---\nReview.\n")
    project.case("slip", "/gret NEVER-ASKED")
    project.case("unknown", "/salute me")
    project.case("unknown-reply", replies=["/salute me"])
    project.case("needs-a-terminal", "/help")
    project.case("path", "/etc/hosts has a typo", replies=["/tmp is full", "/cost", "/greet me"])
    project.case("refused", "Ship it.", allowed_tools=["Skill"])
    for name, skill in {"renamed-skill": "demo:salute", "built-in-skill": "simplify"}.items():
        project.case(name, graders={"stays-out": tool_used("Skill", input_match=skill, min=0, max=0)})
    routes = {"deploy": "Ship it.", "reviewer": "Look.", "greet": ["Try twice.", "/salute twice"]}
    project.write("evals/routing.yaml", routes)
    row = {"id": "fires", "prompt": "Ship it.", "should_trigger": True}
    row["assertions"] = [{"type": "contains", "value": "hello"}]
    project.write("evals/evals.json", {"skill_name": "deploy", "evals": [row]})
    deploys, greets = call("Skill", skill="demo:deploy"), call("Skill", skill="demo:greet")

    def agent(request):
        if "Ship it." in request.text:
            return play(request, deploys, "hello")
        if "Look." in request.text:  # an agent needs its prefix
            return play(
                request, call("Agent", subagent_type="reviewer", prompt="x", description="x"), "hello"
            )
        if "Try twice." in request.text:
            return play(request, deploys, greets, "hello")
        if "/salute twice" in request.text:
            return play(request, greets, "hello")
        return "hello"

    model.agent = agent

    outcome = project.one_arm("--eval-runs", "1").expect(1)

    assert "NEVER-ASKED" not in model.everything_seen
    measured = ["path", "refused", "deploy-ship-it", "reviewer-look", "greet-try-twice", "deploy-fires"]
    assert_errors(
        outcome,
        {
            "slip": "did you mean /demo:greet?",
            "unknown": "has no command /salute",
            "unknown-reply": "has no command /salute",
            "greet-salute-twice": "has no command /salute",
            "renamed-skill": "looks for the skill /demo:salute/",
            "built-in-skill": None,
            "needs-a-terminal": "/help isn't available",
            **dict.fromkeys(measured),
        },
    )
    for name in ("refused", "deploy-ship-it", "reviewer-look", "deploy-fires"):
        assert outcome.case(name)["aggregates"]["firedRate"] == 0, name
    for name in ("deploy-ship-it", "reviewer-look", "deploy-fires"):
        assert outcome.case(name)["status"] == "failed", name
    assert outcome.case("greet-try-twice")["route"]["chosen"] == ["demo:greet"]


def test_a_run_whose_hook_could_not_run_has_no_score(project, model):
    def fixture(name, hooks, **files):
        files[SETTINGS] = json.dumps({"hooks": hooks})
        project.case(name, project_files=True, files=files, allowed_tools=["Read"])

    every_event = ["SessionStart", "PreToolUse", "PostToolUse", "PostToolBatch", "Stop"]
    every_event += ["SubagentStart", "SubagentStop", "SessionEnd"]
    fixture("sound", dict.fromkeys(every_event, command_hook("true")))
    fixture("own-bug", {"PreToolUse": command_hook("exit 3"), "Stop": command_hook("no-such-tool || cat")})
    hides = {".claude/hooks/a.sh": "exec 2>/dev/null; tool=no-such; ${tool}-tool; exit 0"}
    fixture("hides-it", {"Stop": command_hook("bash .claude/hooks/a.sh")}, **hides)
    fixture("cut-short", {"SessionEnd": command_hook("sleep 600; touch late")})
    project.markdown("evals/cut-short/graders/late.md", {"type": "file_exists", "path": "late"})
    fixture("no-program", {"PostToolUse": command_hook("no-such-tool --fix")})
    fixture("in-a-pipe", {"Stop": command_hook("no-such-tool | cat")})
    fixture("at-the-end", {"SessionEnd": command_hook("no-such-tool")})
    fixture("bad-matcher", {"PreToolUse": command_hook("true", "Read(")})
    fixture("skipped-tool", {"PreToolUse": command_hook("true", "Read")})
    fixture("skipped-question", {"Stop": [{"hooks": [{"type": "prompt", "prompt": "Done?"}]}]})
    fixture("skipped-but-never-due", {"PreToolUse": command_hook("true", "Write")})
    project.case("nothing-to-load", "NEVER-ASKED", project_files=True, files={"notes.md": "x"})
    project.case("idle-bash", allowed_tools=["Read", "Bash(git *)"], graders={"g": regex("bye")})
    switch_off(project, hooks=["skipped-tool", "skipped-question", "skipped-but-never-due"])
    delegates = call(
        "Agent", subagent_type="Explore", prompt="Look.", description="x", run_in_background=False
    )

    def agent(request):
        if "Greet me." in request.text:
            return play(request, call("Read", file_path=SETTINGS), delegates, "hello")
        return "Seen."

    model.agent = agent

    outcome = project.one_arm().expect(1, "Bash(git *) is not granted; pass --eval-allow-tools 'Bash(git *)'")

    assert "NEVER-ASKED" not in model.everything_seen
    assert outcome.stdout.partition("= ERRORS =")[2].count("ran no Stop hook") == 1
    assert_errors(
        outcome,
        {
            **dict.fromkeys(["sound", "own-bug", "skipped-but-never-due"]),
            "idle-bash": "or --eval-disallow-tools Bash --eval-regrade",
            "no-program": "hook PostToolUse:Read could not run on this machine",
            "hides-it": "a.sh calls no-such-tool, which is not installed",
            "cut-short": "stopped the SessionEnd hook `sleep 600; touch late`",
            "in-a-pipe": "no-such-tool",
            "at-the-end": "hook SessionEnd could not run",
            "bad-matcher": "Read(",
            "skipped-tool": "ran no PreToolUse hook",
            "skipped-question": "ran no Stop hook",
            "nothing-to-load": "project_files is true, and the workspace has no CLAUDE.md",
        },
    )


def test_a_project_does_not_run_without_an_import_that_its_repository_has(project):
    shop = project.write("shop/CLAUDE.md", "@../shared.md\n@../personal.md\n").parent
    shared = project.write("shared.md", "Be brief.")
    project.write("personal.md", "Call me Ann.")
    project.git("init")
    project.git("add", "shared.md")

    files = files_of_project(shop)

    assert files.lacking == (shared,)
    job = SimpleNamespace(case=SimpleNamespace(plugins=[read_project(shop)]), projects=[files])
    with pytest.raises(NotMeasuredError, match=r"imports .*shared\.md from outside"):
        place_project(job, None)
