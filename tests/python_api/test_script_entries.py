"""An entry of `script.yaml` that names no case is an error, whatever was selected."""

PART = {"with": {"turns": [{"say": "hello"}]}}
ROWS = """
import pytest

@pytest.mark.parametrize("item", ["shoes", "hat"])
@pytest.mark.eval_case("What of {item}?")
def test_amount(run, item):
    assert run.last_message
"""
CHECK = ("--eval-scripted", "--eval-ablation=none", "--collect-only")


def test_only_entries_for_no_case_are_refused(project):
    project.write("evals/test_rows.py", ROWS)
    project.write("evals/test_other.py", ROWS.replace("test_amount", "test_other"))
    right = ["test_amount", "test_amount[hat]", "test_other[hat]"]
    project.write("evals/script.yaml", {**PART, "cases": dict.fromkeys(right, PART)})

    project.pytest("evals/test_rows.py::test_amount[shoes]", *CHECK).expect(0)

    wrong = ["test_amuont", "test_amount[shoez]"]
    project.write("evals/script.yaml", {**PART, "cases": dict.fromkeys(right + wrong, PART)})
    project.case("greet")
    project.write("evals/greet/script.yaml", {**PART, "cases": {"gret": PART}})

    outcome = project.evals(*CHECK).expect(
        1,
        "named 'test_amuont'; did you mean 'test_amount'?",
        "named 'test_amount[shoez]'; did you mean 'test_amount[shoes]'?",
        "named 'gret'; did you mean 'greet'?",
    )
    assert outcome.output.count("no case in this folder") == 3
