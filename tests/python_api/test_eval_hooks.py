from harness import JUDGE, llm, regex
from inner_tests import expect_tests, run_tests, verdicts, with_and_without_workers, write_python


@with_and_without_workers
def test_hooks_reach_only_the_cases_below_their_conftest(project, model, workers):
    graders = {"seeded": regex("seed", target={"source": "file", "path": "seed.txt"}), "tone": llm()}
    for name in ("hooked/one", "plain/two", "raising/three", "unclear/four"):
        project.case(name, graders=graders)
    write_python(
        project,
        "evals/hooked/conftest.py",
        """
        def pytest_eval_prepare_workspace(workspace, case):
            (workspace / "seed.txt").write_text(f"seed of {case.name}")

        def pytest_eval_judge(request):
            return f"FAIL\\n{request.grader}: {request.criteria} {request.evidence}"
        """,
    )
    write_python(project, "evals/raising/conftest.py", "def pytest_eval_prepare_workspace():\n    1 / 0")
    write_python(project, "evals/unclear/four/conftest.py", "def pytest_eval_judge():\n    return True")
    write_python(
        project,
        "evals/conftest.py",
        """
        def pytest_eval_result(result, config):
            with open(config.rootpath.parent / "received.txt", "a") as file:
                print(*sorted(case.name for case in result.cases), file=file)
            raise OSError("no route to the dashboard")
        """,
    )

    outcome, tests = run_tests(
        project, "evals", workers, *JUDGE, "--eval-ablation=none", "--rootdir=.", "--eval-allow-tools=Write"
    )

    outcome.expect(1, "pytest_eval_result failed: evals/conftest.py:5: OSError: no route")
    expect_tests(
        tests,
        {
            "one": ["failure", "tone: It is polite. hello"],
            "two": ["failure", "seed.txt"],
            "three": ["error", "prepare_workspace failed: evals/raising/conftest.py:3: ZeroDivisionError"],
            "four": ["error", "pytest_eval_judge returned True"],
        },
    )
    assert verdicts(outcome.case("one"))["seeded"]["passed"]
    assert verdicts(outcome.case("two"))["tone"]["passed"]
    assert (len(model.runs), len(model.judge_requests)) == (3, 2)
    assert (project.root.parent / "received.txt").read_text() == "four one three two\n"
