"""Runs each command of examples/README.md on a copy, with no key."""

import re
import shlex
import shutil

import pytest
from harness import REPOSITORY, needs_sandbox

from pytest_plugin_eval import call

EXAMPLES = REPOSITORY / "examples"
COMMANDS = re.findall(r"^\$ pytest (.+)$", (EXAMPLES / "README.md").read_text(), re.MULTILINE)
DELTAS = {
    "release-notes": {
        "changelog": 1,
        "unrelated-question": 0,
        "changelog-draft-the-release-notes": None,
        "none-rename-this-variable": None,
    },
    "refunds": {
        "day-report": 0.5,
        "test_refund[early]": 1,
        "test_refund[late]": 1,
        "test_refund[too-late]": 1,
    },
    "bug-triage": {"new-crash": 1},
    "plan-first": {"shout-flag": 0.5},
    "safe-shell": {"test_the_data_survives": 1},
}


def test_every_example_has_a_command():
    folders = {path.name for path in EXAMPLES.iterdir() if path.is_dir()}
    assert {command.split("/")[1] for command in COMMANDS} == folders


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(each, id=each.split()[0], marks=[needs_sandbox] * bool(re.search("Bash|declared", each)))
        for each in COMMANDS
        if "support-desk" not in each  # it needs a model from the hub, and has a test of its own
    ],
)
def test_example_passes(project, model, command):
    project.root = project.root.with_name("checkout")
    shutil.copytree(EXAMPLES, project.root / "examples", ignore=shutil.ignore_patterns("results"))
    project.env["ANTHROPIC_API_KEY"] = None
    is_suite = "--eval-scripted" in command

    outcome = project.pytest(*shlex.split(command), *["--eval-runs=1"] * is_suite, trust=False)

    outcome.expect(0, " passed")
    assert not re.search("warning|skipped", outcome.output), outcome.output
    assert model.everything_seen == ""
    if is_suite:
        deltas = {case["name"]: case["aggregates"].get("delta") for case in outcome.json["cases"]}
        assert deltas == DELTAS[command.split("/")[1]]


@needs_sandbox
def test_plan_first_catches_a_skill_that_does_not_wait(project, model):
    waiting = "and end your turn. Change no file until the user approves."
    project.root = project.root.with_name("plan-first")
    shutil.copytree(EXAMPLES / "plan-first", project.root, ignore=shutil.ignore_patterns("results"))
    earlier = shutil.copytree(project.root, project.root.with_name("earlier"))
    skill = project.root / "skills/feature/SKILL.md"
    skill.write_text(skill.read_text().replace(waiting, "and start at once."))
    start, ask = call("Skill", skill="plan-first:feature"), "Do you approve this plan?"
    write = call("Bash", command="echo '# --shout' >> greet.py")
    finish = [call("Bash", command="gh pr create --draft"), "https://example.invalid/pull/7"]

    def obey_the_skill(request):
        if waiting in request.text:
            return [start, ask, write, *finish]
        return [start, write, ask, *finish]

    model.agent = obey_the_skill
    flags = ("--eval-runs=1", "--eval-scaffold", "--eval-allow-tools=declared")

    outcome = project.evals(*flags, "--eval-against", earlier).expect(1)

    failed = {}
    for arm, [run] in outcome.case()["arms"].items():
        failed[arm] = [grader["name"] for grader in run["graders"] if not grader["passed"]]
    assert failed.pop("with") == ["no_code_before_approval"]
    assert list(failed.values()) == [[]]
