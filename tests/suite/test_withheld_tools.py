"""A case runs without a tool that was not granted, unless that settles a verdict."""

import pytest
from suite_files import HEADER, fenced, one_entry

from pytest_plugin_eval.engine.plan import Planner
from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.lint.written_files import asks_for_a_file

NEVER = "type: tool_used\nmin: 0\nmax: 0\ntool: "
IMPORTS = "from pytest_plugin_eval import *\n@grader\ndef check(run):\n"


def refusal(tmp_path, listed, files, *granted):
    """What keeps the case from running."""
    files = {"case.yaml": f"{HEADER}execution: {{allowed_tools: [{listed}]}}", **files}
    try:
        Planner(Settings(allow_tools=granted, threshold=0)).plan("a", one_entry(tmp_path, files).load())
    except LoadError as error:
        return "\n".join(each.message for each in error.problems if each.severity == "error")
    return ""


@pytest.mark.parametrize(
    ("listed", "grader", "said"),
    [
        ("Bash", "type: tool_used\ntool: Bash\narm: with-only", "cannot pass"),
        ("Bash(git *)", NEVER + "Bash", "cannot fail"),
        ("Write", NEVER + "Edit", "cannot fail"),
        ("WebFetch", "type: tool_order\nbefore: WebFetch\nafter: Read", "cannot pass"),
        ("Write", "type: file_exists\npath: a\nexists: false", "cannot fail"),
        ("Write", "type: regex\npattern: a\ntarget: files\nmatch: not_contains", "no run can make"),
        ("Edit", "type: llm\ncriteria: x\nfocus: {source: file, path: a}", "no run can make"),
    ],
)
def test_a_verdict_that_a_withheld_tool_settles_is_refused_with_the_grant(tmp_path, listed, grader, said):
    files = {"graders/x.md": fenced(grader)}

    message = refusal(tmp_path, listed, files)

    assert said in message
    assert listed in message.partition("pass --eval-allow-tools")[2]
    assert refusal(tmp_path, listed, files, listed) == ""


@pytest.mark.parametrize(
    ("body", "is_refused"),
    [
        ("assert_tool_used(run, 'Bash', min=0, max=0)", True),
        ("assert_file_exists(run, 'a.txt')", True),
        ("assert_tool_used(run, 'Read')", False),
        ("if run.turns:\n        assert_tool_used(run, 'Bash')", False),
    ],
)
def test_so_is_an_assertion_that_a_python_grader_always_makes(tmp_path, body, is_refused):
    message = refusal(tmp_path, "Bash", {"graders/checks.py": f"{IMPORTS}    {body}\n"})

    assert ("pass --eval-allow-tools Bash" in message, bool(message)) == (is_refused, is_refused)


def test_a_tool_that_no_grader_needs_may_be_listed_or_forbidden(tmp_path):
    assert refusal(tmp_path, "Bash, Write", {"graders/x.md": fenced(NEVER + "WebFetch")}) == ""


@pytest.mark.parametrize(
    ("criteria", "is_asked"),
    [
        ("Saves the report to `out/report.md`", True),
        ("Creates a file named notes.txt", True),
        ("It is short. The file summary.md is created in the workspace.", True),
        ("report.docx exists", True),
        ("plan.md has a section on risks", True),
        ("Produces a slides.pptx with five slides", True),
        ("The output is a .docx file with a title page", True),
        ("given.csv exists", False),
        ("Does not create a file", False),
        ("No file is created", False),
        ("Explains that the files are written to disk", False),
        ("Suggests creating a config file", False),
        ("Writes a file or shows the text inline", False),
        ("Produces a valid package.json", False),
        ("The files are written in German", False),
        ("The run is in keeping with what the eval's author wrote under `must_not`: Creates a file", False),
    ],
)
def test_only_an_expectation_that_plainly_wants_a_file_counts(tmp_path, criteria, is_asked):
    prompt = fenced("files: {given.csv: a}") + "Plan the trip, and save it to plan.md."
    case = one_entry(tmp_path, {"prompt.md": prompt}).load()

    assert bool(asks_for_a_file(criteria, case)) is is_asked
