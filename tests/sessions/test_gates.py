"""Sets and `eval_results` in real sessions: what pytest, JUnit, the JSON and the exit code say of them."""

from xml.etree import ElementTree

from harness import regex

from pytest_plugin_eval.scripted.api import Failure

LABELS = """
import pytest

@pytest.mark.parametrize("word", ["a", "b", "c"])
@pytest.mark.eval_case(prompt="Label {word}.", runs=1, pass_rate=RATE)
def test_label(run, word):
    run.record(word=word, said=run.last_message)
    assert run.last_message == word
"""
GATES = """
import pytest

def test_accuracy(eval_results):
    runs = eval_results.runs("test_label")
    assert [run.values["word"] for run in runs] == ["a", "b", "c"]
    assert all(run.cost_usd > 0 and run.tokens.output == 100 for run in runs)
    assert sum(run.values["said"] == run.values["word"] for run in runs) >= NEEDED
"""
RATE_GATE = "evals/test_labels.py::test_label[pass_rate]"


def write_labels(project, rate, needed):
    project.write("evals/test_labels.py", LABELS.replace("RATE", str(rate)))
    project.write("evals/checks/test_gates.py", GATES.replace("NEEDED", str(needed)))
    project.model.agent = lambda request: "a" if "Label a." in request.text else "b"


def in_junit(project):
    """Each test's name, with the kind of its problem if it had one."""
    tests = {}
    for test in ElementTree.parse(project.root / "junit.xml").iter("testcase"):
        assert test.get("name") not in tests
        kinds = [child.tag for child in test if child.tag in ("failure", "error", "skipped")]
        tests[test.get("name")] = "+".join(kinds) or "passed"
    return tests


def gates(outcome):
    return {gate["name"]: gate["status"] for gate in outcome.json["gates"]}


def test_gates_judge_whole_sets_under_xdist_regrading_selection_and_last_failed(project):
    write_labels(project, rate=0.6, needed=2)
    outcome = project.one_arm("-n2", "--junitxml=junit.xml")
    outcome.expect(
        0, "4 passed, 1 xfailed", "2 of 3 passed: 66.7% (20.8% to 93.9%), needs 60%", "1 missed: [c]"
    )
    assert len(project.model.runs) == 3
    assert (outcome.json["status"], gates(outcome)) == (
        "passed",
        {"test_label": "passed", "test_accuracy": "passed"},
    )
    assert outcome.case("test_label[c]")["arms"]["with"][0]["values"] == {"word": "c", "said": "b"}
    assert in_junit(project)["test_label[pass_rate]"] == "passed"

    write_labels(project, rate=0.7, needed=3)
    outcome = project.one_arm("--eval-regrade", "--junitxml=junit.xml")
    outcome.expect(
        1, "2 failed, 2 passed, 1 xfailed", f"FAILED {RATE_GATE}", "pass_rate 0.7 needs 3", "assert 2 >= 3"
    )
    assert (outcome.json["status"], gates(outcome)) == (
        "failed",
        {"test_label": "failed", "test_accuracy": "failed"},
    )
    assert "otherFailures" not in outcome.json
    assert in_junit(project)["test_accuracy"] == in_junit(project)["test_label[pass_rate]"] == "failure"

    # With a part of the set, a miss fails and no gate is judged. That must not make --lf forget the gates.
    outcome = project.one_arm("--eval-regrade", "-k", "test_label[c] or accuracy")
    outcome.expect(1, "1 failed, 1 skipped", "pass_rate is not checked")
    assert gates(outcome) == {"test_accuracy": "skipped"}

    project.case("unrelated")
    write_labels(project, rate=0.6, needed=2)
    outcome = project.one_arm("--eval-regrade", "--lf").expect(0, "4 passed, 1 deselected, 1 xfailed")
    assert gates(outcome) == {"test_label": "passed", "test_accuracy": "passed"}
    assert len(project.model.runs) == 3


def test_an_outage_is_an_error_of_each_gate_until_a_resume_fills_it(project):
    write_labels(project, rate=0.5, needed=2)
    answer = project.model.agent
    project.model.agent = lambda request: (
        Failure(status=400, message="down") if "Label c." in request.text else answer(request)
    )
    outcome = project.one_arm("-n1", "--junitxml=junit.xml")
    assert outcome.code != 0, outcome.output
    assert outcome.json["gates"][1]["reasons"][0].startswith("eval_results: no verdict")
    assert gates(outcome) == {"test_label": "error", "test_accuracy": "error"}
    rate = outcome.json["gates"][0]["passRate"]
    assert (rate["passed"], rate["missed"], rate["unmeasured"]) == (2, 0, 1)
    tests = in_junit(project)
    assert tests["test_label[c]"] == tests["test_label[pass_rate]"] == tests["test_accuracy"] == "error"

    project.model.agent = answer
    project.model.forget()
    project.pytest(RATE_GATE, "--eval-ablation=none", "--eval-reuse=all").expect(0, "3 passed, 1 xfailed")
    assert len(project.model.runs) == 1


def test_a_group_is_a_set_in_which_a_required_grader_still_fails_its_case(project):
    project.write("evals/tone/defaults.yaml", "pass_rate: 0.3\nrequired: [safe]\n")
    for name, greeting, danger in [
        ("hit", "hello", "rm"),
        ("miss", "howdy", "rm"),
        ("fatal", "hello", "hello"),
    ]:
        project.case(
            f"tone/{name}", graders={"greets": regex(greeting), "safe": regex(danger, match="not_contains")}
        )
    # What the suite itself leaves out is no gap in the selection, so the gates are still judged.
    project.write("evals/conftest.py", "collect_ignore = ['tone/draft']\n")
    project.case("tone/draft")
    project.write(
        "evals/tone/test_optional.py",
        "import pytest\npytest.importorskip('not_installed')\n"
        "@pytest.mark.eval_case(prompt='Hi.')\ndef test_optional(run):\n    assert run.last_message\n",
    )
    project.write(
        "evals/test_gates.py",
        "def test_group(eval_results):\n"
        "    assert sorted(run.score for run in eval_results.runs('tone')) == [0.5, 0.5, 1]\n"
        "    assert eval_results.result.aggregates.cases_passed == 1\n"
        "def test_one(eval_results):\n"
        "    assert eval_results.runs('hit')[0].passed\n"
        "def test_typo(eval_results):\n"
        "    eval_results.runs('hitt')\n",
    )
    outcome = project.one_arm("--junitxml=junit.xml")
    outcome.expect(1, "1 failed, whatever the rate: fatal", "1 missed: miss", "did you mean 'hit'")
    assert in_junit(project) == {
        "evals.tone.test_optional": "skipped",
        "fatal": "failure",
        "hit": "passed",
        "miss": "skipped",
        "pass_rate": "passed",
        "test_group": "passed",
        "test_one": "passed",
        "test_typo": "error",
    }

    paths = ["evals/tone/hit", "evals/tone/miss", "evals/test_gates.py"]
    outcome = project.pytest(*paths, "--eval-ablation=none", "--eval-regrade").expect(1, "1 failed, 2 passed")
    assert gates(outcome) == {"test_group": "skipped", "test_one": "passed", "test_typo": "error"}


def test_each_model_has_its_own_sets_and_gates(project):
    write_labels(project, rate=0.6, needed=2)
    answer = project.model.agent
    project.model.agent = lambda request: "a" if "haiku" in request.body["model"] else answer(request)
    models = ["--eval-model=haiku", "--eval-model=sonnet"]
    assert gates(project.one_arm(*models).expect(1)) == {
        "test_label[haiku]": "failed",
        "test_label[sonnet]": "passed",
        "test_accuracy[haiku]": "failed",
        "test_accuracy[sonnet]": "passed",
    }
    outcome = project.one_arm(*models, "--eval-regrade", "--lf", "-n2").expect(
        1, "2 failed, 1 passed, 2 xfailed"
    )
    assert gates(outcome) == {"test_label[haiku]": "failed", "test_accuracy[haiku]": "failed"}

    outcome = project.pytest(f"{RATE_GATE}[sonnet]", *models, "--eval-ablation=none", "--eval-regrade")
    assert gates(outcome.expect(0, "3 deselected")) == {"test_label[sonnet]": "passed"}

    # A threshold of 0 would make every row a hit.
    only_haikus_set = ["-k", "pass_rate and haiku", "--eval-threshold=0"]
    outcome = project.one_arm(*models, "--eval-regrade", *only_haikus_set).expect(1, "1 of 3 passed")
    assert gates(outcome) == {"test_label[haiku]": "failed"}

    outcome = project.one_arm(*models, "--eval-regrade", "-k", "sonnet and not pass_rate")
    assert gates(outcome.expect(1, "1 failed, 3 passed")) == {"test_accuracy[sonnet]": "passed"}


MISTAKES = """
import pytest

@pytest.mark.eval_case(prompt="Hi.", pass_rate=0.9)
def test_lone(run):
    assert run.last_message

@pytest.mark.parametrize("rate", [0.9, 0.5])
@pytest.mark.eval_case(prompt="Hi.", pass_rate="{rate}")
def test_two_rates(run, rate):
    assert run.last_message

@pytest.mark.eval_case(prompt="Hi.")
def test_too_early(run, eval_results):
    assert run.last_message
"""


def test_collecting_lists_gates_and_finds_their_mistakes(project):
    write_labels(project, rate=0.6, needed=2)
    project.write("evals/test_mistakes.py", MISTAKES)
    project.case("lone", pass_rate=0.9)
    project.write("evals/percent/defaults.yaml", "pass_rate: 90\n")
    project.case("percent/one")
    project.evals("--collect-only", "-q").expect(
        1,
        RATE_GATE,
        "also in evals/test_mistakes.py:4\n",
        "prompt.md:3: pass_rate is the share",
        "have pass_rate 0.9 and 0.5",
        "a case cannot use eval_results",
        "defaults.yaml:1: ",
    )
    assert project.model.runs == []


# What pytest-evals does with the fixture and the mark.
OTHER_PLUGIN = """
import pytest

def pytest_configure(config):
    config.addinivalue_line("markers", "eval_analysis: its analysis")

@pytest.fixture
def eval_results():
    return ["theirs"]
"""
BOTH = """
import pytest

@pytest.mark.eval_analysis(name="x")
def test_analysis(eval_results):
    assert eval_results == ["theirs"]

def test_ours(eval_results):
    assert eval_results.runs("greet")[0].passed
"""


def test_an_analysis_of_pytest_evals_keeps_its_own_fixture(project):
    project.write("other_plugin.py", OTHER_PLUGIN)
    project.write("pytest.ini", "[pytest]\npythonpath = .\naddopts = -p other_plugin\n")
    project.write("evals/test_both.py", BOTH)
    project.case("greet")
    assert gates(project.one_arm().expect(0, "3 passed")) == {"test_ours": "passed"}


def test_the_rate_that_is_shown_is_the_one_that_the_gate_judged(project):
    rows = '["a", pytest.param("b", marks=pytest.mark.xfail(strict=True))]'
    write_labels(project, rate=0.9, needed=2)
    project.write("evals/test_labels.py", LABELS.replace("RATE", "0.9").replace('["a", "b", "c"]', rows))
    outcome = project.one_arm("-k", "test_label").expect(1, "XPASS(strict)")
    [gate] = outcome.json["gates"]
    assert (gate["status"], gate["passRate"]["rate"]) == ("passed", 1)
