"""A pytest session that has no cases, or makes no runs, is not disturbed."""

import re

import pytest

from pytest_plugin_eval.adapter.protocol import rootdir

PRINT_STATE = """
import gc, signal, sys
import pytest

@pytest.mark.parametrize("name", ["with-1"])
def test_state(name, pytestconfig):
    handlers = [getattr(signal.getsignal(number), "__name__", None) for number in (2, 15)]
    finders = [getattr(finder, "__name__", type(finder).__name__) for finder in sys.meta_path]
    is_frozen = not any(each is pytestconfig for each in gc.get_objects())
    print("STATE", handlers, is_frozen, finders)
"""


def test_another_tools_evals_in_a_plugin_run_as_if_we_were_not_installed(project, tmp_path):
    project.write("evals/test_state.py", PRINT_STATE)
    project.write("evals/results/test_more.py", "def test_more():\n    pass\n")
    project.write(
        "evals/results/conftest.py",
        "import pytest\ndef pytest_runtest_call():\n    pytest.exit('stopped')\n",
    )

    def observe(*arguments):
        page = tmp_path / "page.html"
        outcome = project.pytest(
            "evals/test_state.py", "evals/results", "-s", f"--html={page}", *arguments, trust=False
        )
        columns = re.findall(r"<th\b[^>]*>(.*?)</th>", page.read_text())
        return outcome.code, re.findall("STATE.*|^plugin-eval", outcome.output, re.MULTILINE), columns

    code, state, columns = observe("-p", "no:plugin_eval")
    assert (code, len(state), "Result" in columns) == (2, 1, True)
    assert observe() == (code, state, columns)


def test_an_ordinary_test_beside_cases_is_left_alone(project):
    project.case("a")
    project.write("evals/test_state.py", PRINT_STATE)
    outcome = project.pytest("evals/test_state.py::test_state[with-1]", "-s", trust=False)
    outcome.expect(0, "STATE ['default_int_handler', None] ", "1 passed")
    assert "plugin-eval: Claude Code" not in outcome.output


def test_help_works_in_a_plugins_root(project):
    project.case("a")
    outcome = project.pytest("--help", trust=False)
    assert (outcome.code, "--eval-runs" in outcome.stdout) == (0, True), outcome.output


def test_without_unix_modules_cases_are_checked_and_a_run_says_what_it_needs(project, model, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import signal, sys\nsys.modules['fcntl'] = sys.modules['resource'] = None\n"
        "del signal.SIGHUP, signal.SIGALRM, signal.SIGKILL\n"
    )
    project.env["PYTHONPATH"] = str(tmp_path)
    project.case("greets")
    project.write("evals/test_free.py", "def test_free():\n    pass\ndef test_hook(plugin_eval):\n    pass\n")
    project.evals("--collect-only", "-q").expect(0, "::greets", "plan: 2 runs")
    project.evals().expect(1, "inside WSL", "1 passed, 2 errors")
    assert not model.everything_seen


def test_the_value_of_an_option_does_not_move_the_rootdir(project, tmp_path):
    project.case("a")
    (summary := tmp_path / "summary.md").touch()
    project.evals("--collect-only", "--eval-summary", summary).expect(0, f"rootdir: {project.root}\n")


def test_configuration_that_an_options_value_hid_is_not_ignored(project, tmp_path):
    project.case("a")
    project.write("pytest.ini", "[pytest]\neval_max_cost_usd = 0\n")
    (summary := tmp_path / "summary.md").touch()
    project.pytest("--eval-all", "--eval-summary", summary).expect(4, f"write --eval-summary={summary}")


@pytest.mark.parametrize(
    ("name", "text", "counts"),
    [
        ("pytest.ini", "", True),
        ("pyproject.toml", "[tool.pytest.ini_options]\n", True),
        ("pyproject.toml", "[tool.pytest]\n", True),
        ("pyproject.toml", "[tool.ruff]\n[tool.pytest-watcher]\n", False),
        ("setup.cfg", "[tool:pytest]\r\n", True),
        ("tox.ini", "[tox]\n", False),
    ],
)
def test_which_files_configure_pytest(tmp_path, name, text, counts):
    (tmp_path / name).write_text(text)
    assert (rootdir._configuration_above(tmp_path / "evals") == tmp_path / name) == counts
