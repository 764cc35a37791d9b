"""Slips that would pass unseen, or be found only after paying, stop a case before its first run."""

import json

import pytest
from harness import regex, tool_used

from pytest_plugin_eval.adapter.python_cases import misspelt_placeholders
from pytest_plugin_eval.host import secrets
from pytest_plugin_eval.host.redaction import Redactor, Restorer
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.script_file import why_no_combination

WIDE_FIXTURE = """
import pytest

@pytest.fixture(scope="module")
def rows(eval_results):
    return eval_results.runs("a")

def test_gate(rows):
    assert rows
"""


def test_cases_that_cannot_fail_or_be_played_are_errors(project, model):
    part = {"with": {"turns": [{"say": "hello"}]}}
    option = {"type": "string", "title": "PIN", "description": "PIN", "sensitive": True}
    project.write(".claude-plugin/plugin.json", {"name": "demo", "userConfig": {"pin": option}})
    no_bash = tool_used("Bash", min=0, max=0)
    project.case("stray", graders={"a": regex("hello"), "b": regex("a|")})
    project.case("vacuous", graders={"a": no_bash})
    project.case("guarded", graders={"a": regex("hello"), "b": no_bash}, plugin_options={"pin": "dummy"})
    project.case("pin", plugin_options={"pin": "zqvw"})
    project.case("suffix")
    for name in ("stray", "vacuous", "guarded", "pin"):
        project.write(f"evals/{name}/script.yaml", part)
    project.write("evals/suffix/script.yaml", {**part, "cases": {"suffix[sonet]": part}})

    outcome = project.one_arm("--eval-scripted").expect(
        1,
        "'b' cannot fail",
        "no grader of this case can fail",
        "did you mean 'sonnet'?",
        "'pin' is sensitive",
    )

    assert [case["name"] for case in outcome.json["cases"] if case["status"] != "error"] == ["guarded"]
    assert outcome.case("guarded")["status"] == "passed"


def test_a_wider_fixture_on_eval_results_costs_nothing(project, model):
    project.case("a")
    project.write("evals/test_gate.py", WIDE_FIXTURE)

    project.evals().expect(4, "'rows' has module scope")

    assert model.agent_requests == []


@pytest.mark.parametrize("label", ["haiku", "opus_1m-high", "claude-sonnet-4-6", "low", "house-model"])
def test_a_suffix_may_be_another_sessions(label):
    assert why_no_combination(label, Settings(model=("house-model",))) is None


@pytest.mark.parametrize("label", ["hiaku", "Sonnet", "sonnet-hihg", "claude-sonet-4-6", "shoes", ""])
def test_a_suffix_of_no_model_or_effort_is_refused(label):
    assert why_no_combination(label, Settings())


def test_a_short_secret_is_redacted_as_a_whole_word_and_restored(monkeypatch):
    monkeypatch.setattr(secrets, "_remembered", {})
    secrets.remember_secret("pin", "ab12")
    text = json.dumps({"id": "ffab12ff", "said": "ab12, and\nab12"})
    redactor = Redactor()

    redacted = redactor.text(text)

    assert json.loads(redacted) == {"id": "ffab12ff", "said": "[REDACTED:pin], and\n[REDACTED:pin]"}
    assert redactor.data(text.encode()) == redacted.encode()
    assert Restorer(sorted(redactor.taken_out)).text(redacted) == text


def test_a_short_value_is_redacted_or_refused_unless_it_is_a_placeholder():
    values = ["hunter2", "p@ss", "dummy", "test", "xxx", "", "1234", "user", "a1"]

    assert [value for value in values if secrets.would_be_shown(value)] == ["1234", "user", "a1"]


def test_a_placeholder_that_is_close_to_a_parameter_is_a_warning():
    fields = {"prompt": "Sum up {tickte} and {ticket} as {other}, with ${tickets}."}

    [warning] = misspelt_placeholders(fields, {"ticket": "T-1"})

    assert warning.startswith("{tickte} in the prompt")
    assert warning.endswith("did you mean 'ticket'?")
