"""Scores that Python graders return, and the judge's ratings."""

import statistics
import textwrap

import pytest
from harness import JUDGE
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_plugin_eval import Run
from pytest_plugin_eval.engine.grader_results import result_of
from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.grading.grade import apply
from pytest_plugin_eval.grading.grader import from_python
from pytest_plugin_eval.grading.judge.evidence import Evidence
from pytest_plugin_eval.grading.judge.majority import Judge
from pytest_plugin_eval.grading.judge.ratings import read_rating
from pytest_plugin_eval.grading.python.functions import load_graders
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.results.document import CaseResult, GraderResult, RunResult
from pytest_plugin_eval.results.scoring import Bar, conclude

SOURCE = """\
import json, numpy
from pytest_plugin_eval import assert_llm, grader, llm_score

WEIGHTS = dict(total=0.7, sum=0.3)

def _clear(run):
    return llm_score(run, "It is clear.")

@grader
def check(run):
{body}
"""
repeatable = settings(derandomize=True, deadline=None, database=None)


def load(tmp_path, body):
    path = tmp_path / "checks.py"
    path.write_text(SOURCE.format(body=textwrap.indent(body, "    ")))
    return from_python(*load_graders(path))


def graded(tmp_path, body, answers=()):
    def ask(request):
        if answers[request.vote] is None:
            raise NotMeasuredError(Ending.JUDGE_ERROR, "529 overloaded")
        return answers[request.vote]

    return result_of(apply(load(tmp_path, body), Run.sample("It is 41."), ask))


@pytest.mark.parametrize(
    ("body", "credit"),
    [
        ('return "41" in run.last_message', 1),
        ('return "42" in run.last_message', 0),
        ("return 0.25", 0.25),
        ("return 0.99999", 0.99999),
        ("return numpy.float32(0.7)", 0.7),
        ("return numpy.array(0.5)", 0.5),
        ("return numpy.float32(1.0000001)", 1),
        ("return numpy.float64(0.5) > 0.9", 0),
        ("assert run.skills\nreturn 0.5", 0),
        ('return run.error and "41" in run.error', 0),
        ('return run.prompt and "41" in run.prompt', 0),
        ("return run.skills and all(run.skills)", 0),
        ("score = 0\nif run.skills:\n    score += 0.5\nreturn score", 0),
        ("return max(0, 1 - 1.5 * run.turns)", 0),
        ("return min(1, len(run.last_message) / 3)", 1),
        ("return sum(weight for word, weight in WEIGHTS.items() if word in run.last_message)", 0),
        ("hits = 1\nhits /= 4\nreturn hits", 0.25),
        ("match run.turns:\n    case 1:\n        return 0.5\n    case _:\n        return 0.0", 0.5),
        ("for skill in run.skills:\n    return 1.0\nelse:\n    return 0.5", 0.5),
        ("try:\n    json.loads(run.last_message)\n    return 1.0\nexcept ValueError:\n    return 0.1", 0.1),
    ],
)
def test_a_bool_or_a_float_is_the_score_and_only_one_passes(tmp_path, body, credit):
    result = graded(tmp_path, body)
    assert (result.error, result.credit, result.passed) == (None, credit, credit == 1)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return run.turns", "an int"),
        ("return numpy.int64(1)", "an int"),
        ("return run.turns * 1.5", "from 0 to 1"),
        ("return numpy.nan", "from 0 to 1"),
        ("return numpy.array([0.5])", "a bool or a float"),
        ("assert run.turns\nif run.turns:\n    return numpy.mean([0, 1])", "on every path"),
        ('return run.last_message or "41" in run.prompt', "on every path"),
        ("limit = 0.5\nassert limit\nreturn max(0, run.turns)", "an int"),
        ('return llm_score(run, "Clear.", scale=1)', "scale must be"),
    ],
)
def test_any_other_value_breaks_the_grader(tmp_path, body, cause):
    result = graded(tmp_path, body)
    assert result.error == "broken"
    assert cause in result.explanation


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return 1", "an int"),
        ("return 0.5 if run.skills else 0", "an int"),
        ("return len(run.skills)", "an int"),
        ('return run.exec(["true"]).returncode', "an int"),
        ("hits = 0\nfor _ in run.skills:\n    hits += 1\nreturn hits", "an int"),
        ("return 85.0", "from 0 to 1"),
        ("if run.skills:\n    return run.turns / 4", "on every path"),
        ("if run.skills:\n    return _clear(run)", "on every path"),
        ('if run.skills:\n    return 0.5\nassert run.turns\nreturn "fine"', "on every path"),
        ('llm_score(run, "Clear.")', "nothing uses this rating"),
    ],
)
def test_what_the_source_makes_plain_is_an_error_before_any_run(tmp_path, body, cause):
    with pytest.raises(LoadError, match=rf"checks.py:\d+: .*{cause}"):
        load(tmp_path, body)


@pytest.mark.parametrize(
    ("answer", "rating"),
    [
        *(
            (text, 4)
            for text in ["4", " **4**\nGood.", "4/5", "**4**/5", "Rating: 4", "4 out of 5", "4: fine", "4."]
        ),
        *((text, None) for text in ["", "0", "6", "4.5", "3-4", "3 - 4", "3 or 4", "4/10", "1. It", "PASS"]),
    ],
)
def test_reading_a_rating(answer, rating):
    assert read_rating(answer, 5) == rating


@repeatable
@given(st.lists(st.integers(1, 7), min_size=3, max_size=3))
def test_the_rating_is_the_median_of_three_and_the_third_is_asked_only_when_it_matters(ratings):
    judge = Judge(grader="g", ask=lambda request: str(ratings[request.vote]))
    assert judge.rate("Clear.", [Evidence(title="t", text="x")], 7) == statistics.median(ratings)
    assert len(judge.records[0].answers) == 2 + (ratings[0] != ratings[1])


def test_the_ratings_and_a_reason_explain_the_score(tmp_path):
    result = graded(tmp_path, "return _clear(run)", ["5", "2\nVague.", "4\nA little long."])
    assert (result.score, result.judge_ratings) == (0.75, [[5, 2, 4]])
    assert result.explanation == "scored 0.75\njudge ratings out of 5: 5 2 4: A little long."


@pytest.mark.parametrize(
    ("body", "answers", "error"),
    [
        ("return _clear(run)", ["5", "2", None], "outage"),
        ("return _clear(run)", ["PASS", "7"], "broken"),
        ("try:\n    return _clear(run)\nexcept Exception:\n    return 0.0", [None, None], "outage"),
        ("try:\n    s = _clear(run)\nexcept Exception:\n    s = 0.0\nassert s", [None, None], "outage"),
    ],
)
def test_no_median_is_no_score(tmp_path, body, answers, error):
    assert graded(tmp_path, body, answers).error == error


@repeatable
@given(st.integers(2, 100), st.data())
def test_scores_whose_true_mean_is_the_threshold_reach_it(steps, data):
    step = data.draw(st.integers(1, steps - 1))
    runs = []
    for score in (step / steps, 1 - step / steps):
        verdict = GraderResult(name="g", passed=False, score=score, weight=1, explanation="")
        runs.append(RunResult(score=score, graders=[verdict]))
    case = CaseResult(name="c", dir=".", source="python", arms={"with": runs})
    assert conclude(case, Bar(threshold=0.5)).status == "passed"
    assert conclude(case, Bar(threshold=0.500001)).status == "failed"
    assert conclude(case, Bar(threshold=0.5, required=("g",))).status == "failed"


CASES = """\
import pytest
from pytest_plugin_eval import llm_score

@pytest.mark.parametrize("topic", ["model", "hook"])
@pytest.mark.eval_case(prompt="Greet me.", runs=1, threshold=0.7)
def test_warm(run, topic):
    return llm_score(run, f"Warm, says the {topic}.")
"""
HOOK = (
    "def pytest_eval_judge(request):\n    return request.scale - 3 if 'hook' in request.criteria else None\n"
)


def test_a_rating_is_planned_paid_for_once_and_shown_everywhere(project, model):
    project.write("evals/test_warm.py", CASES)
    project.write("evals/conftest.py", HOOK)
    model.judge = "4\nA little stiff."
    project.one_arm("--collect-only").expect(0, "4 to 6 judge calls")

    first = project.one_arm(*JUDGE, "-n", "2", "--eval-summary", "summary.md")

    first.expect(1, "0.75 test_warm", "score 0.25 is below the threshold 0.7", "below full marks in 1 of 1")
    [run] = first.case("test_warm[model]")["arms"]["with"]
    assert (run["score"], run["passed"], run["graders"][0]["score"]) == (0.75, False, 0.75)
    assert run["judgeCostUsd"] > 0
    assert "judge ratings out of 5: 4 4: A little stiff." in (project.root / "summary.md").read_text()
    assert 'aria-label="scored 0.75">0.75<' in (first.folder / "report.html").read_text()

    project.write("evals/conftest.py", HOOK.replace("- 3", "- 1"))
    project.one_arm(*JUDGE, "--eval-regrade").expect(
        0, "test_warm 0.25 → 0.75 in with-1", "1 verdict changed"
    )
    assert len(model.judge_requests) == 2
