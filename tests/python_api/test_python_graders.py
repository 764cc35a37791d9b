import pytest
from harness import JUDGE, regex
from inner_tests import expect_tests, run_tests, verdicts, with_and_without_workers, write_python

from pytest_plugin_eval import Run, call
from pytest_plugin_eval.engine.grader_results import result_of
from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.grading.grade import grade
from pytest_plugin_eval.grading.grader import from_python
from pytest_plugin_eval.grading.python.functions import load_graders


def case_with(project, name, source, **settings):
    project.case(name, **{"graders": {}, **settings})
    return write_python(project, f"evals/{name}/graders/checks.py", source)


@with_and_without_workers
def test_graders_are_scored_and_explained(project, model, workers):
    model.agent = [call("Write", file_path="out.json", content='{"total": 41}'), "hello"]
    model.judge = "FAIL\nToo curt."
    case_with(
        project,
        "sum",
        """
        from ._shared import wrote

        @grader(weight=2)
        def total(run):
            assert json.loads(run.read_text("out.json"))["total"] == 42

        @grader(arm="with-only")
        def indicator(run):
            assert [1, 2] == [1, 3]

        @grader
        def missing(run):
            run.read_text("absent.txt")

        @grader
        def polite(run):
            assert_llm(run, "It is polite.")

        @grader
        def raises(run):
            with pytest.raises(KeyError):
                pass
        """,
        graders={"greets": regex("hello")},
    )
    write_python(
        project, "evals/sum/graders/_shared.py", "@grader\ndef wrote(run):\n  assert run.created_files"
    )
    project.write("evals/sum/graders/tool.py", "raise SystemExit('a script of the suite, not a grader')")
    case_with(project, "broken", "@grader\ndef lookup(run):\n    undefined_name")
    case_with(
        project,
        "required",
        "@grader(required=True, weight=0.1)\ndef must(run):\n    assert run.turns == 0",
        graders={"greets": regex("hello")},
        yaml={"pytest": {"threshold": 0.5}},
    )

    outcome, tests = run_tests(project, "evals", workers, *JUDGE, "--eval-allow-tools=Write", "--color=yes")

    outcome.expect(1, "assert 41 == 42")
    expect_tests(
        tests,
        {
            "sum": ["failure", "assert 41 == 42"],
            "broken": ["error", "evals/broken/graders/checks.py:4: NameError: name 'undefined_name'"],
            "required": ["failure", "must", "assert 2 == 0"],
        },
    )
    case = outcome.case("sum")
    found = verdicts(case)
    assert {name for name, each in found.items() if each["passed"]} == {"greets", "wrote"}
    assert case["aggregates"]["score"] == pytest.approx(2 / 7)
    assert found["total"]["explanation"].startswith("assert 41 == 42")
    assert "At index 1 diff: 2 != 3" in found["indicator"]["explanation"]
    assert "indicator" not in verdicts(case, "without")
    assert "no file absent.txt (it created out.json)" in found["missing"]["explanation"]
    assert "Too curt." in found["polite"]["explanation"]
    assert found["polite"]["judgeVotes"] == [False, False]
    assert "DID NOT RAISE" in found["raises"]["explanation"]
    assert outcome.case("broken")["aggregates"]["score"] is None
    assert "assert 41 == 42" in (outcome.folder / "report.html").read_text()


def graded(project, source, run=None):
    graders = list(map(from_python, load_graders(case_with(project, "one", source))))
    results = grade(run or Run.sample(), graders, None)
    return {each.grader.name: result_of(each) for each in results}


def test_a_timeout_a_returned_value_or_a_missing_file_of_its_own_breaks_a_grader(project):
    results = graded(
        project,
        """
        @grader(timeout_seconds=0.05)
        def slow(run):
            for _ in range(3):
                try:
                    time.sleep(5)
                except Exception:
                    pass

        @grader
        def returns(run):
            return run.turns

        @grader
        def exits(run):
            sys.exit(0)

        @grader
        def own_file(run):
            open("no-such-fixture.json")

        @grader
        def runs_file(run):
            (run.workspace / "absent.txt").read_text()

        @grader
        def tidies(run):
            (run.workspace / "a.txt").unlink()

        @grader
        def still_sees_it(run):
            return (run.workspace / "a.txt").read_text()
        """,
        Run.sample(files={"a.txt": "kept"}),
    )
    assert {name: (each.error, each.passed) for name, each in results.items()} == {
        **dict.fromkeys(["slow", "returns", "exits", "own_file"], ("broken", False)),
        "runs_file": (None, False),
        "tidies": (None, True),
        "still_sees_it": (None, True),
    }
    assert "checks.py:6: it timed out after 0.05s" in results["slow"].explanation
    assert "it returned 1: an int is usually a count" in results["returns"].explanation
    assert results["still_sees_it"].explanation == "kept"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def parses(run):\n  assert 0", ":2: parses would never be called; put @grader above it"),
        ("@grader\ndef a(run): pass\n@grader\ndef a(run): pass", ":5: two graders are named 'a'"),
        ("@grader(2)\ndef a(run): pass", ":2: @grader goes on a function"),
        ("@grader(weight=0)\ndef a(run): pass", ":2: weight must be a number above 0"),
        ("@grader(arm='with')\ndef a(run): pass", ":2: arm must be 'with-only' or 'both'"),
        ("@grader\ndef a(run, tmp_path): pass", ":2: a must take one argument"),
        ("@grader\nasync def a(run): pass", ":2: a must be a plain function"),
        ("def a(:", ":2: SyntaxError"),
        ("import _shared", "write `from ._shared import ...`"),
        ("pytest.importorskip('no_such_module')", ":2: Skipped: could not import"),
    ],
)
def test_a_mistake_is_found_before_any_run(project, source, message):
    project.write("evals/one/graders/_shared.py", "")
    with pytest.raises(LoadError) as raised:
        graded(project, source)
    assert message in str(raised.value)


def test_a_file_that_never_imported_the_decorator_is_not_passed_over(project):
    with pytest.raises(LoadError, match="parses would never be called"):
        load_graders(project.write("evals/one/graders/checks.py", "def parses(run):\n    assert False\n"))


def test_a_helper_needs_no_underscore_once_it_is_used(project):
    source = "def reply(run): return run.last_message\n@grader\ndef says(run): assert reply(run) == ''"
    assert list(graded(project, source)) == ["says"]
