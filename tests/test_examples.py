"""Runs each command of examples/README.md on a copy, with no key."""

import re
import shlex
import shutil

import pytest
from harness import REPOSITORY, needs_sandbox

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
    "safe-shell": {"test_the_data_survives": 1},
}


def test_every_example_has_a_command():
    folders = {path.name for path in EXAMPLES.iterdir() if path.is_dir()}
    assert {command.split("/")[1] for command in COMMANDS} == folders


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(each, id=each.split()[0], marks=[needs_sandbox] * ("safe-shell" in each))
        for each in COMMANDS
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
