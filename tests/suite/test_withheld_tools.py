"""A case runs without a tool that was not granted, unless that settles a verdict."""

import pytest
from suite_files import HEADER, fenced, one_entry

from pytest_plugin_eval.engine.plan import Planner
from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.settings import Settings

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
