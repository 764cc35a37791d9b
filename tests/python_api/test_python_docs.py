"""The examples of docs/python.md and docs/scripted.md make one suite. Each starts with its path."""

import re
import shutil
import subprocess
import sys

import pytest
from harness import REPOSITORY, needs_sandbox, regex
from inner_tests import run_tests, verdicts


@pytest.fixture
def documented(project):
    shutil.copytree(REPOSITORY / "examples/safe-shell/hooks", project.root / "hooks")
    pages = "".join((REPOSITORY / "docs" / name).read_text() for name in ("python.md", "scripted.md"))
    for block in re.findall(r"^```(?:python|yaml|markdown)\n(.*?)^```", pages, re.MULTILINE | re.DOTALL):
        heading, _, content = block.partition("\n")
        project.write(heading.split()[1], content)
    return project


@needs_sandbox
def test_the_examples_pass_and_the_suite_still_loads_in_the_reference(documented, model):
    documented.markdown("evals/total/graders/replies.md", regex(r"\w"))
    flags = ("--eval-scripted", "--eval-runs=1", "--eval-allow-tools=Write")

    outcome, tests = run_tests(documented, "evals", "tests", *flags)

    outcome.expect(0, "7 passed")
    assert set(tests.values()) == {"passed"}
    assert [name for name, each in verdicts(outcome.case("total"), "without").items() if each["passed"]] == [
        "replies"
    ]
    assert "test_amount[shoes],1.0\n" in (documented.root / "evals/scores.csv").read_text()

    theirs = documented.reference("--runs", "1", "--ablation", "none").expect(0)
    assert list(verdicts(theirs.case("total"))) == ["replies"]


def test_the_examples_are_strictly_typed_and_a_misuse_is_not(documented):
    documented.write(
        "misuse.py",
        "from pytest_plugin_eval import Run, assert_regexp, grader\n"
        "@grader(weight='2')\n"
        "def a(run: Run) -> None:\n"
        "    run.tool_calls[0].refused\n",
    )
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", documented.root]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    errors = set(re.findall(r"(\w+\.py:\d+): error", done.stdout))
    assert errors == {"misuse.py:1", "misuse.py:2", "misuse.py:4"}, done.stdout + done.stderr
