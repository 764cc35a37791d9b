"""A pytest run that leaves the cases out loads only what it takes to find them."""

import subprocess
import sys

PROGRAM = """
import sys, pytest
assert pytest.main(["-q"]) == 0
print(*sorted(sys.modules))
"""


def test_a_bare_run_beside_evals_loads_neither_cases_nor_their_parsers(project):
    project.case("greets")
    project.write("tests/test_it.py", "def test_it(): pass")

    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=project.root, capture_output=True, text=True, check=True
    )

    assert "eval cases were left out" in done.stdout
    loaded = set(done.stdout.splitlines()[-1].split())
    assert not loaded & {"pytest_plugin_eval.model.case", "pydantic", "yaml"}
