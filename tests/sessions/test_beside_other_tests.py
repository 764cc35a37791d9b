"""`--eval-all` in a repository whose own tests do not import."""

ARGUMENTS = ("--eval-all", "--eval-ablation", "none", "--eval-runs", "1")


def test_the_suites_run_and_the_errors_still_fail_the_session(project, model):
    project.case("greet")
    project.write("scripts/test_tool.py", "import a_missing_library")
    project.write("scripts/more/conftest.py", "import a_missing_library")
    project.write("scripts/test_fine.py", "def test_fine(): assert 1 + 1 == 2")
    outcome = project.pytest(*ARGUMENTS)
    assert outcome.code == 1, outcome.output
    assert "No module named 'a_missing_library'" in outcome.stdout
    assert "2 passed, 2 errors" in outcome.stdout
    assert len(model.runs) == 1


def test_an_error_in_a_suite_stops_the_session_before_anything_is_spent(project, model):
    project.case("greet")
    project.write("evals/test_gate.py", "import a_missing_library  # for eval_results")
    project.write("scripts/test_tool.py", "import a_missing_library")
    outcome = project.pytest(*ARGUMENTS)
    assert outcome.code == 1, outcome.output
    assert "Interrupted: 2 errors during collection" in outcome.stdout
    assert "AttributeError" not in outcome.output
    assert not model.runs
