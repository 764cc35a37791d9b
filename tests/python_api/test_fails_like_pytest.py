"""Whatever would fail a pytest test fails the run, and every output says so."""

import json

from harness import regex, slowly
from inner_tests import expect_tests, run_tests, verdicts, with_and_without_workers, write_python

ONE_ARM = "--eval-ablation=none"
BODIES = """
    import unittest, warnings

    pytestmark = pytest.mark.eval_case(prompt="Greet me.", runs=1)

    @pytest.fixture
    def problems():
        found = []
        yield found
        assert found == ["none"]

    def test_subtests(run, subtests):
        for word in ("hello", "bye"):
            with subtests.test(word):
                print("looking for", word.upper())
                assert word in run.last_message

    def test_subtests_that_pass(run, subtests, problems):
        problems.append("none")
        with subtests.test():
            assert run.last_message
        with subtests.test():
            pytest.skip("only this part")

    def test_broken_subtest(run, subtests):
        with subtests.test():
            run.last_mesage

    def test_late_assert(run, problems):
        problems.append("too curt")

    @pytest.fixture
    def notes():
        kept = {}
        yield kept
        del kept["greeting"]

    def test_untidy_fixture(run, notes):
        notes["greting"] = run.last_message

    def test_fixture_upset_by_a_failure(run, notes):
        assert run.last_message == "bye"
        notes["greeting"] = run.last_message

    def test_soft_check_then_skip(run, check):
        check.equal(run.last_message, "bye")
        pytest.skip("cannot tell the rest")

    @pytest.mark.xfail(strict=True)
    def test_expected_soft_failure(run, check):
        check.equal(run.last_message, "bye")

    @pytest.mark.xfail(strict=True)
    def test_unexpected_pass(run):
        assert run.last_message

    @pytest.mark.filterwarnings("error")
    def test_warning(run):
        warnings.warn("too short")

    @pytest.mark.filterwarnings("error")
    def test_unraisable(run):
        class Late:
            def __del__(self):
                assert run.last_message == "bye"
        Late()

    def test_unittest_skip(run):
        raise unittest.SkipTest("not here")

    class TestOldStyle(unittest.TestCase):
        def test_method(self, run=None):
            self.assertEqual(run.last_message, "bye")
    """
GRADERS = """
    import threading, unittest
    from pytest_check import check

    @grader
    def soft(run):
        check.is_in("bye", run.last_message)

    @grader
    def sound(run):
        print("a clue".upper())
        check.is_in("hello", run.last_message)

    @grader
    def in_a_thread(run):
        thread = threading.Thread(target=lambda: unittest.TestCase().assertIn("bye", run.last_message))
        thread.start()
        thread.join()

    @grader
    def grouped(run):
        raise BaseExceptionGroup("both", [pytest.fail.Exception("too curt"), KeyError(run.last_message)])
    """
SHARED = """
    @pytest.fixture(scope="module")
    def server():
        yield
        assert not "a shared leak"

    @pytest.mark.eval_case("Greet me.", runs=1)
    def test_shared(run, server):
        assert run.turns
    """
GUARD = """
    @pytest.fixture(autouse=True)
    def guard():
        yield
        {statement}
    """


@with_and_without_workers
def test_what_would_fail_a_test_fails_the_run(project, model, workers):
    write_python(project, "evals/test_bodies.py", BODIES)
    project.case("files", graders={})
    write_python(project, "evals/files/graders/checks.py", GRADERS)
    for name, wanted in (("skip-and-miss", "bye"), ("skip-and-hit", "hello")):
        project.case(name, graders={"says": regex(wanted)})
        source = "@grader\ndef opens(run):\n    assert pytest.importorskip('no_such_package').opens(run)"
        write_python(project, f"evals/{name}/graders/checks.py", source)
    for name, statement in (("guarded", "assert not 'a leak'"), ("untidy", "raise RuntimeError('dirty')")):
        project.case(f"{name}-group/{name}")
        write_python(project, f"evals/{name}-group/conftest.py", GUARD.format(statement=statement))
    write_python(project, "evals/test_shared.py", SHARED)

    outcome = project.evals(workers, ONE_ARM, "--rootdir=.")

    outcome.expect(1, "A CLUE", "looking for BYE", "a shared leak")
    found = {case["name"]: (case["status"], case["aggregates"]["score"]) for case in outcome.json["cases"]}
    failed, error = ("failed", 0), ("error", None)
    assert found == {
        "test_subtests": failed,
        "test_subtests_that_pass": ("passed", 1),
        "test_broken_subtest": error,
        "test_late_assert": failed,
        "test_untidy_fixture": error,
        "test_fixture_upset_by_a_failure": failed,
        "test_soft_check_then_skip": failed,
        "test_expected_soft_failure": failed,
        "test_unexpected_pass": ("failed", 1),
        "test_warning": failed,
        "test_unraisable": failed,
        "test_unittest_skip": ("skipped", None),
        "test_method": error,
        "files": ("failed", 0.25),
        "skip-and-miss": ("failed", None),
        "skip-and-hit": ("skipped", None),
        "guarded": failed,
        "untidy": error,
        "test_shared": error,
    }, outcome.output
    assert "2 skipped, 1 xfailed" in outcome.output
    assert "in the subtest [bye]" in verdicts(outcome.case("test_subtests"))["test_subtests"]["explanation"]
    assert [name for name, each in verdicts(outcome.case("files")).items() if each["passed"]] == ["sound"]
    assert "otherFailures" not in outcome.json
    assert len(model.runs) == 18


def test_a_unit_tests_limit_and_warning_filter_reach_no_run(project, model):
    """The worker that ends its unit tests first makes the runs that are queued on the other."""
    model.agent = slowly("hello", 2)
    write_python(
        project,
        "evals/test_a_case.py",
        """
        import signal, warnings

        @pytest.mark.eval_case("Greet me.", runs=4)
        def test_case(run):
            warnings.warn("harmless")
            assert signal.getitimer(signal.ITIMER_REAL)[0] > 100
        """,
    )
    units = """
        @pytest.mark.filterwarnings("error")
        @pytest.mark.parametrize("n", range(60))
        def test_unit(n): ...
        """
    write_python(project, "evals/test_units.py", units)

    outcome = project.one_arm("-n2", "--timeout=2").expect(0, "61 passed")

    assert outcome.case()["aggregates"]["score"] == 1
    assert len(model.runs) == 4


def test_every_output_agrees_with_a_failure_outside_the_cases(project, model):
    project.case("group/greets")
    gate = """
        def pytest_eval_result(result, config):
            assert (config.rootpath.parent / "result.json").exists()
            pytest.fail("too few cases")
        """
    conftest = write_python(project, "evals/group/conftest.py", gate)
    summary, document = project.root.parent / "summary.md", project.root.parent / "result.json"
    summary.write_text("An earlier step\n")
    arguments = ("evals", ONE_ARM, "--rootdir=.", f"--eval-summary={summary}", f"--eval-json={document}")

    outcome = project.pytest(*arguments, "-n1").expect(1, "FAILED · 1 of 1 case passed", "too few cases")

    assert outcome.json["status"] == json.loads(document.read_text())["status"] == "failed"
    assert summary.read_text().startswith("An earlier step\n\n## ❌ Plugin evals failed")
    assert summary.read_text().count("Plugin evals") == 1
    assert "too few cases" in (outcome.folder / "report.html").read_text()

    conftest.unlink()
    write_python(project, "evals/test_unit.py", "def test_unit():\n    assert 1 == 2")
    outcome, tests = run_tests(project, *arguments)

    expect_tests(tests, {"greets": ["passed"], "test_unit": ["failure"]})
    assert (outcome.code, outcome.json["status"]) == (1, "failed")
    assert outcome.json["otherFailures"] == ["evals/test_unit.py::test_unit"]


@with_and_without_workers
def test_every_output_agrees_with_an_exit_code_that_a_conftest_sets(project, workers):
    project.case("greets")
    write_python(project, "conftest.py", "def pytest_sessionfinish(session):\n    session.exitstatus = 1")

    outcome = project.one_arm(workers, "--eval-json=-").expect(1, "FAILED · 1 of 1 case passed")

    assert outcome.json["status"] == json.loads(outcome.stdout)["status"] == "failed"
