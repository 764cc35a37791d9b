"""`defaults.yaml`, `workspace` and `--eval-allow-tools declared` in a real session."""

from harness import regex

from pytest_plugin_eval import call, say

DEFAULTS = """
runs: 1
tags: [shared]
workspace: app
files: {notes.txt: from files}
allowed_tools: [Read, Write]
graders:
  - {name: wrote, type: file_exists, path: out.txt}
"""
PYTHON_CASE = """
import pytest

@pytest.mark.eval_case("Greet me.")
def test_in_python(run):
    assert (run.workspace / "src/main.py").read_text() == "print(1)"
    assert (run.workspace / "notes.txt").read_text() == "from files"
    assert (run.workspace / "run.sh").stat().st_mode & 0o100
    assert run.created_files == ["out.txt"]
"""


def test_one_file_sets_up_every_kind_of_case(project, model):
    project.write("evals/group/defaults.yaml", DEFAULTS)
    project.write("evals/group/app/src/main.py", "print(1)")
    project.write("evals/group/app/notes.txt", "from the folder").chmod(0o444)
    project.write("evals/group/app/run.sh", "").chmod(0o755)
    project.write("evals/group/app/test_own.py", "raise SystemExit('the fixture was collected')")
    project.write("evals/group/bare/prompt.md", "Greet me.")
    project.write("evals/group/test_cases.py", PYTHON_CASE)
    row = {"id": 1, "prompt": "Greet me.", "assertions": [{"type": "contains", "value": "hello"}]}
    project.write("evals/group/evals.json", {"evals": [row]})
    project.case("group/lists-nothing", allowed_tools=[], tags=["other"], graders={"greets": regex("hello")})
    project.case("outside")
    model.agent = [call("Write", file_path="out.txt", content="x"), say("hello")]
    options = ("--eval-allow-tools", "declared", "--eval-ablation", "none")

    outcome = project.pytest("evals", "-m", "shared", *options)
    outcome.expect(
        0, "evals/group/defaults.yaml sets runs, tags, workspace, files, allowed_tools for 3 cases"
    )
    assert sorted(case["name"] for case in outcome.json["cases"]) == ["bare", "group-1", "test_in_python"]
    assert [grader["name"] for grader in outcome.case("test_in_python")["graders"]] == [
        "wrote",
        "test_in_python",
    ]

    project.pytest("evals", "-m", "other", "--collect-only", *options).expect(
        1, "defaults.yaml:8: grader 'wrote' cannot pass", "no granted tool can make a file"
    )

    project.write("evals/group/defaults.yaml", "tags: [shared\n")
    outcome = project.pytest("evals", "-m", "shared", "--collect-only", "-q")
    outcome.expect(1, "defaults.yaml:1: not valid YAML", "::test_in_python", "::bare", "::group-1")
