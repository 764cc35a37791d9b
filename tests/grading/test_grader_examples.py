"""`examples.yaml` tests a case's graders on replies whose right verdict is known."""

import xml.etree.ElementTree as ET

import pytest
from harness import JUDGE, llm, regex, tool_used

from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.scripted.api import Failure
from pytest_plugin_eval.suite.examples_file import read_examples

EXAMPLES = """\
greets: {pass: hello, fail: [bye]}
tone:
  pass: [Kindly hello.]
  fail:
    - go away
    - Kindly get lost.
short: {pass: [hi], fail: [a very long reply]}
warm: {pass: [Kindly come in.], fail: [no]}
"""
CHECKS = """\
from pytest_plugin_eval import grader, llm_score

@grader
def short(run):
    return min(1.0, 5 / len(run.last_message))

@grader
def warm(run):
    return llm_score(run, "It is warm.")
"""
ONLY_EXAMPLES = ("-m", "grader_example", *JUDGE)


def judge(request):
    is_kind = "Kindly" in request.text
    if "It is warm." in request.text:
        return "5" if is_kind else "2"
    return "PASS" if is_kind else "FAIL\nCurt."


@pytest.fixture
def suite(project, model):
    project.case("greet", graders={"greets": regex("hello", exchange=2), "tone": llm()}, replies=["Again."])
    project.write("evals/greet/graders/checks.py", CHECKS)
    project.write("evals/greet/examples.yaml", EXAMPLES)
    model.judge = judge
    return project


def outcomes(project):
    tests = ET.parse(project.root / "junit.xml").iter("testcase")
    return {test.get("name"): next((each.tag for each in test), "passed") for test in tests}


def test_examples_start_no_agent_give_the_agreement_and_keep_their_votes(suite, model):
    suite.evals("--collect-only", *ONLY_EXAMPLES).expect(
        0, "0 runs", "9 grader examples", "10 to 15 judge calls"
    )

    first = suite.evals(*ONLY_EXAMPLES, "-n", "2", "--eval-summary", "summary.md")

    line = "greet: tone (judge) agreed on 2 of 3 examples (67%), 1 wrongly passed"
    first.expect(1, "1 failed, 8 passed", "tone should fail this reply, but it passed", line)
    assert line in (suite.root / "summary.md").read_text()
    assert line in (first.folder / "report.html").read_text()
    assert first.json["status"] == "failed"
    assert first.json["costUsd"] > 0
    assert [each["reply"] for each in first.json["graderExamples"] if not each["agreed"]] == [
        "Kindly get lost."
    ]
    assert (len(model.agent_requests), len(model.judge_requests)) == (0, 10)

    suite.write("evals/greet/examples.yaml", EXAMPLES.replace("Kindly get lost.", "get lost"))
    suite.pytest("evals/greet/examples.yaml", *JUDGE).expect(0, "9 passed", "agreed on 3 of 3")
    assert (len(model.agent_requests), len(model.judge_requests)) == (0, 12)


def test_an_outage_is_an_error_and_no_disagreement(suite, model):
    suite.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    model.judge = Failure(status=529, message="overloaded")

    outcome = suite.evals(*ONLY_EXAMPLES, "--junit-xml", "junit.xml")

    outcome.expect(
        2, "4 passed, 1 deselected, 5 errors", "tone decided none of 3 examples, 3 with no verdict"
    )
    assert outcomes(suite)["tone[fail-1]"] == "error"
    assert outcome.json["partialReason"] == "api_error"
    assert len(model.judge_requests) == 6  # the third example in a row stops the asking


def test_the_ceiling_stops_the_votes(suite, model):
    outcome = suite.evals(*ONLY_EXAMPLES, "--eval-max-cost-usd", "0.000001")
    outcome.expect(2, "the cost ceiling")
    assert 1 <= len(model.judge_requests) <= 2


def test_a_script_skips_the_judged_ones_and_mistakes_are_located(suite, model):
    suite.write(
        "evals/greet/script.yaml", "with: {turns: [{say: hello}], judge: {tone: PASS, warm: [5, 1, 5]}}"
    )
    suite.case("typo", graders={"greets": regex("hello"), "reads": tool_used("Read", min=0, max=0)})
    suite.write("evals/typo/examples.yaml", "greets: {pass: hello}\ngreet: {pass: a}\nreads: {fail: b}\n")
    suite.case("data", "Sort the rows of examples.yaml.")
    suite.write("evals/data/examples.yaml", "- a\n- b\n")
    suite.write("evals/examples.yaml", "greets: {pass: hello}\n")
    listed = suite.evals("--collect-only").expect(
        1,
        "typo/examples.yaml:2: the case has no grader 'greet'; did you mean 'greets'?",
        "typo/examples.yaml:3: reads reads tool calls or files, not the reply",
        "evals/examples.yaml: is beside no case",
    )
    assert "data/examples.yaml" not in listed.output

    outcome = suite.pytest("evals/greet", "--eval-scripted", "--eval-ablation=none")

    outcome.expect(0, "5 passed, 5 skipped", "greet: short agreed on 2 of 2")
    assert model.everything_seen == ""


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "(:1)?: has no examples"),
        ("# tone: {pass: [a]}\n", "(:1)?: has no examples"),
        ("{}\n", ":1: has no examples"),
        ("- hello\n", ":1: must list replies"),
        ("tone:\n  passes: [a]\n", ":2: unknown key 'passes'; did you mean 'pass'"),
        ("tone:\n  pass:\n    - Note: it is fast\n", ":3: .*must be text.*quotes"),
        ("tone:\n  pass:\n    - Fixes #12\n", ":3: YAML takes '#12' for a comment"),
        ("tone: {pass: [a]}\ntone: {fail: [b]}\n", ":2: 'tone' is written twice"),
        ("tone:\n  pass: [a]\n  pass: [b]\n", ":3: 'pass' is written twice"),
        ("tone:\n  pass: [a]\n  fail: [a]\n", ":3: this reply is under `pass` too"),
        ("tone: {pass: []}\n", ":1: tone has no replies"),
    ],
)
def test_a_mistake_in_the_file_has_its_line(tmp_path, text, problem):
    file = tmp_path / "examples.yaml"
    file.write_text(text)
    with pytest.raises(LoadError, match=f"examples.yaml{problem}"):
        read_examples(file)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    file = tmp_path / "examples.yaml"
    file.write_bytes(
        b"\xef\xbb\xbftone:\r\n  pass:\r\n    - |\r\n      a\r\n      b\r\n  fail: no  # curt\r\n"
    )
    assert [(each.name, each.reply) for each in read_examples(file)] == [
        ("tone[pass-1]", "a\nb\n"),
        ("tone[fail-1]", "no"),
    ]
