"""A session prints each error and notice once, while JUnit has them for every case."""

import xml.etree.ElementTree as ET

from harness import regex

from pytest_plugin_eval.scripted.replies import Failure

OTHER_PLUGIN = """
def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"another plugin counts {len(terminalreporter.getreports('error'))}")
"""


def junit_texts(project):
    cases = ET.parse(project.root / "junit.xml").iter("testcase")
    return {case.get("name"): "".join(case.itertext()) for case in cases}


def test_load_errors_warnings_and_failures_print_once_in_ci_with_workers(project):
    project.env["CI"] = "true"
    project.write(".mcp.json", {"mcpServers": {"shop": {"command": "false"}}})
    project.write("conftest.py", OTHER_PLUGIN)
    project.case("passes", allowed_tools=["Bash"])
    project.case("fails", "Say farewell.", graders={"bye": regex("goodbye")})
    for name in ("typo-1", "typo-2"):
        project.case(name, max_trns=3)

    outcome = project.one_arm("-n1", "--junitxml=junit.xml")

    outcome.expect(1, "1 failed, 1 passed, 2 errors", "another plugin counts 2")
    once = ["max_trns", "typo-1/prompt.md:3", "typo-2/prompt.md:3", "not granted: Bash", "shop[not started"]
    for words in [*once, "Say farewell.", "plugin-eval show fails with-1"]:
        assert outcome.output.count(words) == 1, outcome.output
    texts = junit_texts(project)
    assert "did you mean 'max_turns'" in texts["typo-1"]
    assert "did you mean 'max_turns'" in texts["typo-2"]
    assert "Say farewell." in texts["fails"]

    listed = project.evals("--collect-only").expect(1)
    for words in once[:4]:
        assert listed.output.count(words) == 1, listed.output


def test_an_outage_of_every_case_is_told_once(project, model):
    project.env["CI"] = "true"
    for number in range(8):
        project.case(f"case-{number}")
    model.agent = Failure(status=401, type="authentication_error", message="invalid x-api-key")

    outcome = project.one_arm("-q", "--junitxml=junit.xml").expect(2, "8 errors", "and 7 more")

    cause = outcome.json["partialDetail"]
    closing = outcome.stdout[outcome.stdout.index("[100%]") :]
    assert " ".join(closing.split()).count(" ".join(cause.split())) == 1, closing
    assert [cause in text for text in junit_texts(project).values()] == [True] * 8
