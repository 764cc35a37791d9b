"""`effort`, and several models and efforts in one session."""

import re
from xml.etree import ElementTree

import pytest
from _pytest.config import _prepareconfig
from harness import has_plugin, streamed

from pytest_plugin_eval.adapter.configuration import read_settings
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.settings import Settings

SONNET, HAIKU = "claude-sonnet-4-6", "claude-haiku-4-5"
BOTH = ("--eval-model", SONNET, "--eval-model", HAIKU)
IN_PYTHON = """
import pytest

class TestRows:
    @pytest.mark.parametrize("who", ["ann"])
    @pytest.mark.eval_case("Greet {who}.", runs=1)
    def test_row(self, run, who):
        assert who == "ann" and "hello" in run.last_message

def test_ordinary():
    pass
"""


def asked(model):
    return sorted((run.body["model"], run.body.get("output_config", {}).get("effort")) for run in model.runs)


def statuses(outcome):
    return {case["name"]: case["status"] for case in outcome.json["cases"]}


def test_each_model_has_its_own_cases_and_figures_and_nothing_is_paid_for_twice(project, model, tmp_path):
    def answer(request):
        if not has_plugin(request):
            return "no"
        return streamed("hello" if request.body["model"] == SONNET else "no", input_tokens=3000)

    model.agent = answer
    project.case("a")
    project.write("evals/test_rows.py", IN_PYTHON)
    project.write("pytest.ini", f"[pytest]\neval_model = {SONNET}\n")
    assert statuses(project.evals().expect(0)) == {"a": "passed", "test_row[ann]": "passed"}

    model.forget()
    outputs = f"--eval-summary={tmp_path / 'summary.md'}", f"--junitxml={tmp_path / 'junit.xml'}"
    outcome = project.evals(*BOTH, "--eval-reuse=all", "-n2", *outputs).expect(1, "2 failed, 3 passed")
    assert asked(model) == [(HAIKU, None)] * 4
    assert statuses(outcome) == {
        f"a[{SONNET}]": "passed",
        f"a[{HAIKU}]": "failed",
        f"test_row[ann][{SONNET}]": "passed",
        f"test_row[ann][{HAIKU}]": "failed",
    }
    sonnet, haiku = outcome.json["combinations"]
    assert (sonnet["aggregates"]["meanDelta"], haiku["aggregates"]["meanDelta"]) == (1, 0)
    # 2,000 more tokens of input, at $3 and $1 a million. Sonnet's runs were all reused.
    assert sonnet["aggregates"]["deltaCostUsd"] == pytest.approx(0.006)
    assert outcome.case(f"a[{HAIKU}]")["aggregates"]["deltaCostUsd"] == pytest.approx(0.002)
    assert (sonnet["runTokens"], outcome.json["aggregates"]["deltaTokens"]) == (3100, 2000)
    page = re.sub(r"<[^>]+>", " ", (outcome.folder / "report.html").read_text())
    for text in (outcome.output, (tmp_path / "summary.md").read_text(), page):
        words = " ".join(re.sub(r"[|`]", " ", text).split())
        assert re.search(rf"{HAIKU} 0/2 0.00 \+0.00 \S+ \+\$0.002 \$0.00\d 3,100 [\d.]+s", words)
        assert "What the plugin costs in a run: +$0.004, +2,000 tokens" in words
    names = {test.get("name") for test in ElementTree.parse(tmp_path / "junit.xml").iter("testcase")}
    assert names == {*statuses(outcome), "test_ordinary"}

    model.forget()
    again = project.evals(*BOTH, "--eval-regrade", "--lf").expect(1)
    assert statuses(again) == {f"a[{HAIKU}]": "failed", f"test_row[ann][{HAIKU}]": "failed"}
    by_id = project.pytest(
        "evals/a/prompt.md::a",
        f"evals/test_rows.py::TestRows::test_row[ann][{SONNET}]",
        *(*BOTH, "--eval-regrade", "-k", "not haiku"),
    )
    assert statuses(by_id.expect(0)) == {f"a[{SONNET}]": "passed", f"test_row[ann][{SONNET}]": "passed"}
    assert by_id.case(f"a[{SONNET}]")["id"] == f"evals/a/prompt.md::a[{SONNET}]"
    assert not model.everything_seen


def test_a_case_runs_at_its_effort_or_not_at_all(project, model):
    project.env["CLAUDE_CODE_EFFORT_LEVEL"] = "high"
    project.case("kept", model=SONNET, effort="low")
    project.case("dropped", model=HAIKU, effort="low")
    project.case("lowered", model=SONNET, effort="xhigh")
    project.case("misspelt", effort="lwo")
    outcome = project.one_arm().expect(
        1,
        f"dropped/prompt.md:4: {HAIKU} would not run at effort low",
        "sends it high instead",
        "'lwo' is not one of low, medium, high, xhigh, max",
    )
    assert asked(model) == [(SONNET, "low")]
    assert {case["name"]: case["effort"] for case in outcome.json["cases"] if "effort" in case} == {
        "kept": "low"
    }


def test_a_script_can_play_each_effort_apart(project):
    project.case("a", effort="max")
    says = {text: {"with": {"turns": [{"say": text}]}} for text in ("hello", "no")}
    project.write("evals/a/script.yaml", {**says["hello"], "cases": {"a[low]": says["no"]}})
    outcome = project.one_arm("--eval-scripted", "--eval-effort=low", "--eval-effort=high").expect(1)
    assert statuses(outcome) == {"a[low]": "failed", "a[high]": "passed"}
    assert [case["effort"] for case in outcome.json["cases"]] == ["low", "high"]


@pytest.mark.parametrize(
    ("models", "efforts", "labels"),
    [
        ((), (), [""]),
        (("a",), ("low",), [""]),
        (("a", "opus[1m]"), ("low",), ["a", "opus_1m"]),
        (("a",), ("low", "max"), ["low", "max"]),
        (("a", "b"), ("low", "max"), ["a-low", "a-max", "b-low", "b-max"]),
    ],
)
def test_only_what_has_several_values_is_in_the_suffix(models, efforts, labels):
    assert [each.label for each in Settings(model=models, effort=efforts).combinations] == labels


@pytest.fixture
def settings_from(tmp_path, monkeypatch):
    def read(ini, *typed, environment=""):
        monkeypatch.setenv("PYTEST_ADDOPTS", environment)
        monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        file = tmp_path / ("pytest.toml" if '"' in ini else "pytest.ini")
        file.write_text(f"[pytest]\n{ini}\n")
        arguments = ["-c", str(file), "-p", "pytest_plugin_eval.adapter.entry", "--noconftest", "-s", *typed]
        config = _prepareconfig([*arguments, str(tmp_path)])
        try:
            return read_settings(config, config.option)
        finally:
            config._ensure_unconfigure()

    return read


def test_typed_models_replace_those_of_the_configuration(settings_from):
    assert settings_from("eval_model = a").model == ("a",)
    assert settings_from("eval_model =\n a\n b").model == ("a", "b")
    assert settings_from("eval_model = a", "--eval-model=b", "--eval-model=b").model == ("b",)
    addopts = "addopts = --eval-model=a --eval-model b --eval-effort=low"
    assert settings_from(addopts).model == ("a", "b")
    assert settings_from(addopts, environment="--eval-model=c").model == ("c",)
    typed = settings_from(addopts, "--eval-model", "d", "--eval-model=e", environment="--eval-model=c")
    assert (typed.model, typed.effort) == (("d", "e"), ("low",))
    if pytest.version_tuple >= (9,):
        assert settings_from('eval_model = "a"').model == ("a",)


@pytest.mark.parametrize(
    ("ini", "typed", "message"),
    [
        ("", ["--eval-effort=hihg"], "'hihg' is not one of low, medium, high, xhigh, max"),
        ("", ["--eval-model="], "needs a value"),
        ("eval_model = a b", [], "is not one model"),
        ("", ["--eval-fail-on-regression"], "add --eval-against"),
    ],
)
def test_bad_values_are_refused(settings_from, ini, typed, message):
    with pytest.raises((UserError, pytest.UsageError), match=message):
        settings_from(ini, *typed)
