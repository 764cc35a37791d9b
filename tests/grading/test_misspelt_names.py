"""A grader that looks up a misspelling of what the case asks for is broken, and wrong work still fails."""

import textwrap

import pytest
from harness import needs_sandbox, play

from pytest_plugin_eval import Run, call, say
from pytest_plugin_eval.engine.plan import Planner
from pytest_plugin_eval.grading.grade import apply
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.plugin.finding import read_plugin
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.loading import entries_in

PROMPT = "Put the total of the trip, with a script and its maxAge, in report.json."
RIGHT = '{"total": 42, "trip": 1, "script": "", "maxAge": 1}'
READ = 'json.loads(run.read_text("report.json"))'


def write_grader(project, body):
    source = "import json, sqlite3\nfrom pytest_plugin_eval import grader\n@grader\ndef check(run):\n"
    project.write("evals/a/graders/checks.py", source + textwrap.indent(body, "    "))


def graded(project, body, report=RIGHT):
    project.case("a", PROMPT)
    write_grader(project, body)
    suite = Suite(root=project.root, eval_dir=project.root / "evals", plugin=read_plugin(project.root))
    [entry] = entries_in(suite.eval_dir / "a/prompt.md", suite)
    [grader] = [each for each in Planner(Settings()).graders(entry.load()) if each.python]
    return apply(grader, Run.sample("Done.", files={"report.json": report}), ask=None)


@pytest.mark.parametrize(
    ("body", "name", "meant"),
    [
        (f'assert {READ}["totl"] == 42', "totl", "total"),
        (f'assert {READ}["toatl"] == 42', "toatl", "total"),
        ('run.read_text("reprot.json")', "reprot", "report"),
        ('(run.workspace / "report.jsn").read_text()', "jsn", "json"),
        (
            f'db = sqlite3.connect(":memory:")\ndb.execute("create table t(%s)" % ",".join({READ}))\n'
            'try:\n    db.execute("select totl from t")\nfinally:\n    db.close()',
            "totl",
            "total",
        ),
    ],
)
def test_a_name_that_no_run_could_know_breaks_the_grader(project, body, name, meant):
    result = graded(project, body)

    assert result.verdict is None
    assert "checks.py:" in result.failure.message
    assert f"it looks for {name!r}, but the case asks for {meant!r}" in result.failure.message


@pytest.mark.parametrize(
    ("body", "report"),
    [
        (f'assert {READ}["total"] == 42', '{"totl": 42}'),
        (f'assert {READ}["totl"] == 42', '{"sum": 42}'),
        (f'assert {READ}["amount"] == 42', RIGHT),
        (f'assert {READ}["scripts"]', RIGHT),
        (f'assert {READ}["max_age"]', RIGHT),
        (f'assert {READ}["trip"].strip()', RIGHT),
        (f'assert "totl" in {READ}', RIGHT),
    ],
)
def test_what_may_be_wrong_work_fails_the_run(project, body, report):
    assert graded(project, body, report).verdict.score == 0


def test_a_name_that_the_plugin_teaches_is_no_misspelling(project):
    project.write("skills/greet/references/format.md", "Shorten the key to `totl`.")

    assert graded(project, f'assert {READ}["totl"] == 42').verdict.score == 0


@needs_sandbox
def test_a_slip_in_a_hidden_test_gives_no_score_until_it_is_mended(project, model):
    body = 'assert run.exec(["python", "-c", "from calc import total; assert total() == 42"])'
    project.case("a", "Write calc.py with a function total.", runs=1)
    write_grader(project, body.replace("total", "totl"))
    written = call("Write", file_path="calc.py", content="def total():\n    return 42\n")
    model.agent = lambda request: play(request, written, say("hello"))

    outcome = project.one_arm("--eval-allow-tools", "Write").expect(1, "it looks for 'totl'")
    assert (outcome.case()["status"], outcome.case()["aggregates"]["score"]) == ("error", None)

    write_grader(project, body)
    project.one_arm("--eval-allow-tools", "Write", "--eval-regrade").expect(0)
