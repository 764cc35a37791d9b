"""A run has no user to answer a hook's `ask`, so the work that it held up is no failure of the plugin."""

import json
import shlex

from harness import regex

from pytest_plugin_eval import call

WRITE = call("Write", file_path="notes.md", content="hello")
ASKS = json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "ask"}})


def add(project, name, *, exists, **fields):
    graders = {"file": {"type": "file_exists", "path": "notes.md", "exists": exists}}
    project.case(name, graders=graders, allowed_tools=["Write"], **fields)


def test_only_a_failure_that_the_question_explains_is_dropped(project, model):
    project.hook("PreToolUse", f"echo {shlex.quote(ASKS)}", "Write")
    add(project, "wants-the-file", exists=True)
    add(project, "in-a-conversation", exists=True, replies=["Yes."])
    add(project, "forbids-the-file", exists=False)
    project.case("rude", graders={"polite": regex("go away", match="not_contains")}, allowed_tools=["Write"])
    model.agent = [WRITE, "go away"]

    outcome = project.one_arm("--eval-allow-tools", "Write").expect(1, "approve a call of Write")

    assert {case["name"]: case["status"] for case in outcome.json["cases"]} == {
        "wants-the-file": "error",
        "in-a-conversation": "error",
        "forbids-the-file": "passed",
        "rude": "failed",
    }


def test_a_question_about_a_skill_decides_no_routing_case(project, model):
    project.hook("PreToolUse", f"echo {shlex.quote(ASKS)}", "Skill")
    project.write("evals/routing.yaml", {"greet": ["Greet me."], "none": ["Add 1 and 1."]})
    model.agent = [call("Skill", skill="demo:greet"), "I may not."]

    project.evals("--eval-runs=1").expect(1, "2 errors", "approve a call of Skill")
