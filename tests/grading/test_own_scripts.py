"""Which `NameError` of a command is a mistake in the script that the grader brought."""

import pytest

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.python.own_scripts import check_own_script

OUTPUT = "E   NameError: name 'add' is not defined\ntest_calc.py:2: NameError"


@pytest.mark.parametrize(
    ("script", "is_broken"),
    [
        ("import calc\ndef test_sum():\n    assert add(1, 2) == 3", True),
        ("assert [add(number, 1) for number in (1, 2)] == [2, 3]", True),
        ("from calc import *\nassert add(1, 2) == 3", False),
        ("exec(open('calc.py').read())\nassert add(1, 2) == 3", False),
        ("from calc import add\nassert add(1, 2) == 3", False),
        ("import calc\nassert calc.add(1, 2) == 3", False),
        ("def test_sum(add):\n    assert add(1, 2) == 3", False),
    ],
)
def test_only_a_name_that_no_run_could_define_breaks_the_grader(script, is_broken):
    try:
        check_own_script("test_calc.py", script, OUTPUT)
        message = None
    except UserError as error:
        message = str(error)
    expected = "the grader's own test_calc.py uses add, but does not define or import it"
    assert message == (expected if is_broken else None)
