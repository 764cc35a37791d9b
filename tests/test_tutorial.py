"""The tutorial works as it is written, and the README shows the case and the result that it ends with."""

import re
import shlex

import pytest
import yaml
from harness import REPOSITORY
from machines.local_runner import Job, inputs_in


def blocks_of(page):
    """The language and the text of each code block."""
    return re.findall(r"^```(\w+)\n(.*?)^```", (REPOSITORY / page).read_text(), re.DOTALL | re.MULTILINE)


def assert_shows(shown, output):
    """Each passage is in the output, line after line. `...` is any text in a line, or alone any lines."""
    printed = pytest.LineMatcher([line.rstrip() for line in output.splitlines()])
    for passage in re.split(r"^\.\.\.\n", shown, flags=re.MULTILINE):
        patterns = [".*".join(map(re.escape, line.split("..."))) + "$" for line in passage.splitlines()]
        printed.re_match_lines(patterns, consecutive=True)


def run_command(project, command):
    program, *arguments = shlex.split(command)
    if program == "pytest":
        return project.pytest(*arguments, trust=False)
    assert program == "plugin-eval"
    return project.command(*arguments)


def test_the_tutorial_leads_from_an_empty_folder_through_a_failure_to_ci(project, model, tmp_path):
    project.root = tmp_path / "empty"
    project.root.mkdir()
    project.env |= {"ANTHROPIC_API_KEY": None, "COLUMNS": "80"}

    outcomes = []
    for language, text in blocks_of("docs/tutorial.md"):
        if language == "sh":
            project.finish(project.start("sh", "-e", "-c", text)).expect(0)
        else:
            command, shown = text.removeprefix("$ ").split("\n", 1)
            outcomes.append(run_command(project, command))
            assert_shows(shown, outcomes[-1].stdout)
    assert [outcome.code for outcome in outcomes] == [0, 1, 0, 0]  # check, run, show, regrade

    readme = dict(blocks_of("README.md"))
    mended_case = (project.root / "evals/changelog/case.yaml").read_text()
    assert yaml.safe_load(readme["yaml"]) == yaml.safe_load(mended_case)
    assert_shows(readme["text"], outcomes[-1].stdout)

    inputs = inputs_in((project.root / ".github/workflows/evals.yml").read_text())
    inputs["args"] += " -n 0 --eval-runs=1"  # to be quick
    project.git("init", "-q")
    project.git("add", ".")
    project.git("commit", "-qm", "first")
    project.git("update-ref", "refs/remotes/origin/main", "HEAD")
    assert "results" not in project.git("ls-files")
    project.write("skills/changelog/style.md", "Be brief.")
    job = Job(project, tmp_path / "job", inputs, base_branch="main")
    job.step("Run the suite").expect(0, "no regression detected")
    assert not model.everything_seen
