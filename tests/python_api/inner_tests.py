"""Writes Python into a project, and reads what became of each of its tests."""

import textwrap
from xml.etree import ElementTree

import pytest

HEADER = "import json, os, sys, time, pytest; from pytest_plugin_eval import *\n"  # line 1
with_and_without_workers = pytest.mark.parametrize("workers", ["-n0", "-n2"])


def write_python(project, path, source):
    """The source starts on line 2."""
    return project.write(path, HEADER + textwrap.dedent(source).lstrip("\n"))


def run_tests(project, *arguments, **options):
    """The outcome, and `status: text` for each test by name."""
    junit = project.root.parent / "junit.xml"
    outcome = project.pytest(*arguments, f"--junitxml={junit}", **options)
    assert junit.exists(), outcome.output
    tests = {}
    for test in ElementTree.parse(junit).iter("testcase"):
        ends = [end for end in test if end.tag in ("failure", "error", "skipped")]
        tests[test.get("name")] = "".join(f"{e.tag}: {e.get('message')}\n{e.text}" for e in ends) or "passed"
    return outcome, tests


def expect_tests(tests, expected):
    """Each test's status, then fragments of its text."""
    wrong = {
        name: tests.get(name)
        for name, (status, *fragments) in expected.items()
        if not (tests.get(name, "").startswith(status) and all(each in tests[name] for each in fragments))
    }
    assert not wrong, "\n".join(f"--- {name}\n{text}" for name, text in wrong.items())
    assert tests.keys() == expected.keys()


def verdicts(case, arm="with", number=0):
    return {grader["name"]: grader for grader in case["arms"][arm][number]["graders"]}
