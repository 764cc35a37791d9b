"""Which error of a command is a mistake in the script that the grader brought."""

import pytest

from pytest_plugin_eval import Run, call
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.python.own_scripts import check_own_script, holds_the_runs_code


@pytest.mark.parametrize(
    ("script", "name", "is_broken"),
    [
        ("import calc\ndef test_sum():\n    assert calcc.add(1, 2) == 3", "calcc", True),
        ("assert [math.sqrt(number) for number in (1, 4)] == [1, 2]", "math", True),
        ("assert add(1, 2) == 3", "add", False),
        ("from calc import *\nassert math.pi", "math", False),
        ("exec(open('calc.py').read())\nassert math.pi", "math", False),
        ("import math\nassert math.pi", "math", False),
        ("import calc\nassert calc.root(4) == 2", "math", False),
    ],
)
def test_only_a_name_that_no_run_could_define_breaks_the_grader(script, name, is_broken):
    try:
        check_own_script("test_calc.py", script, f"E   NameError: name '{name}' is not defined")
        message = None
    except UserError as error:
        message = str(error)
    expected = f"the grader's own test_calc.py uses {name}, but does not define or import it"
    assert message == (expected if is_broken else None)


@pytest.mark.parametrize(
    ("script", "is_the_runs"),
    [
        ('def root(x) return "é"\nassert root(4) == 2', True),
        ("print(math.sqrt(4))", True),
        ("(", True),
        ("import calc\nassert calc.root(4) == 2", False),
    ],
)
def test_a_script_with_a_line_from_the_run_is_not_the_graders_alone(script, is_the_runs):
    written = call("Write", file_path="a.py", content="import calc\nprint(math.sqrt(4))")
    run = Run.sample('```python\ndef root(x) return "é"\n```', tool_calls=[written])

    assert holds_the_runs_code(script, run.trace) is is_the_runs
