"""`compare` tells an edit of a Python case from a regression."""

import runpy
import sys

import pytest
from harness import llm
from inner_tests import write_python

from pytest_plugin_eval.grading.python.functions import PythonGrader
from pytest_plugin_eval.grading.python.inputs import hash_python_inputs

TESTS = """
    from pathlib import Path

    import helpers

    pytestmark = pytest.mark.eval_case(prompt="Greet me.", runs=1)
    HERE = Path(__file__).parent
    WORDS = {"hello", "hi", "hey", "CONSTANT"}

    @pytest.fixture
    def wanted():
        return "FIXTURE"

    @pytest.mark.parametrize("word", ["hello", "ROW"], ids=["kept", "edited"])
    def test_row(run, word):
        assert word in run.last_message

    def test_constant(run):
        assert run.last_message in WORDS

    def test_helper(run):
        assert helpers.normal(run.last_message)

    def test_fixture(run, wanted):
        assert wanted != run.last_message

    @pytest.mark.parametrize("name", ["expected"])
    def test_data(run, name):
        assert (HERE / f"{name}.txt").read_text()

    @pytest.mark.parametrize("name", ["edited", "kept"])
    def test_prefixed(run, name):
        assert (HERE / f"want_{name}.txt").read_text()

    def test_untouched(run, tmp_path):
        # COMMENT
        assert helpers.other(run.last_message) and HERE.exists()
    """
HELPERS = """
def normal(text):
    return text + "HELPER"

def other(text):
    return text in {"hello", "a", "b"}
"""
GRADER = """
    from pathlib import Path

    @grader
    def same(run):
        assert (Path(__file__).parent.parent / "golden.json").read_text()
    """


def test_only_the_cases_that_an_edit_reaches_are_listed_as_changed(project):
    def evaluate(edit):
        tests, helpers = TESTS, HELPERS
        for word in ("CONSTANT", "FIXTURE", "ROW", "HELPER", "COMMENT"):
            tests, helpers = tests.replace(word, word + edit), helpers.replace(word, word + edit)
        write_python(project, "evals/test_table.py", tests)
        project.write("evals/helpers.py", helpers)
        project.write("evals/expected.txt", f"hello{edit}")
        project.write("evals/want_edited.txt", f"hello{edit}")
        project.write("evals/want_kept.txt", "hello")
        project.write("evals/judged/conftest.py", f"def pytest_eval_judge():\n    return 'PASS: {edit}'")
        project.write("evals/golden/golden.json", f'"hello{edit}"')
        return project.one_arm().folder

    project.case("golden", graders={})
    project.case("judged", graders={"tone": llm()})
    write_python(project, "evals/golden/graders/checks.py", GRADER)
    before = evaluate("")
    project.root = project.root.rename(project.root.with_name("another-checkout"))
    before = project.root / "evals/results" / before.name

    compared = project.command("compare", before, evaluate("_2")).expect(0, "· 3 cases ·")

    same, changed = compared.stdout.split("Changed, so not compared")
    assert "test_row[kept]" in same
    assert "test_untouched" in same
    for name in ("test_row[edited]", "test_constant", "test_helper", "test_fixture", "test_data", "golden"):
        assert name in changed
    assert ("test_prefixed[edited]" in changed, "test_prefixed[kept]" in same, "judged" in changed) == (
        True,
    ) * 3


@pytest.mark.parametrize(
    "code",
    [
        "import wants.more\ndef check(run):\n    assert wants.more.want()",
        "def check(run):\n    import wants.more",
        "def check(run):\n    from wants.more import want",
        "def check(run):\n    from wants import more",
        "def check(run):\n    from wants.relay import want",
    ],
)
def test_a_helper_counts_however_it_is_imported(tmp_path, monkeypatch, code):
    def hashed(checkout, wanted, unused):
        root = tmp_path / checkout
        (root / "lib/wants").mkdir(parents=True)
        (root / "lib/wants/more.py").write_text(f"def want():\n    return {wanted}")
        (root / "lib/wants/relay.py").write_text("from .more import want")
        (root / "lib/wants/unused.py").write_text(f"VALUE = {unused}")
        (root / "evals").mkdir()
        (root / "evals/checks.py").write_text(code)
        with monkeypatch.context() as patch:
            patch.syspath_prepend(root / "lib")
            check = runpy.run_path(str(root / "evals/checks.py"))["check"]
            found = hash_python_inputs(PythonGrader(name="check", function=check), root / "evals")
        for name in ("wants", "wants.more"):
            sys.modules.pop(name, None)
        return found

    assert hashed("first", 1, 1) == hashed("same", 1, 2) != hashed("edited", 2, 1)


def test_a_checkout_with_crlf_holds_the_same_case(project):
    project.case("a", "Greet me.\nBe brief.")
    before = project.one_arm().case()["contentHash"]
    prompt = project.root / "evals/a/prompt.md"
    prompt.write_bytes(prompt.read_bytes().replace(b"\n", b"\r\n"))

    assert project.one_arm().case()["contentHash"] == before
