"""A regrade and `compare` go by the files that a workspace is made from, and by no others."""

import runpy

import pytest

from pytest_plugin_eval.agent.inputs.workspace_recipe import workspace_data
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.discovery import Discovery
from pytest_plugin_eval.suite.loading import entries_in

HERE = 'HERE="$(cd "$(dirname "$0")" && pwd)"\n'


def case_with(project, scaffold):
    project.write("evals/c/setup.sh", scaffold)
    project.write("evals/lib.sh", 'seed() { cp -r "$(dirname "${BASH_SOURCE[0]}")/fx/." .; }')
    project.case("c", yaml={"context": {"scaffold_script": "setup.sh"}})
    file = project.root / "evals/c/prompt.md"
    return entries_in(file, Discovery(Settings(scaffold=True), project.root).suite_at(file))[0].load()


def hook_of(project, code):
    return runpy.run_path(str(project.write("evals/conftest.py", code)))["fill"]


def is_a_source(project, edited, scaffold="true", hook=None):
    case = case_with(project, scaffold)
    hooks = [hook_of(project, hook)] if hook else []
    project.write(edited, "one")
    before = workspace_data(case, hooks)
    project.write(edited, "another")
    return workspace_data(case, hooks) != before


@pytest.mark.parametrize(
    ("edited", "scaffold"),
    [
        ("evals/c/data.txt", 'cp "$(dirname "$0")"/data.txt .'),
        ("evals/c/a.csv", HERE + 'cp "$HERE"/*.csv .'),
        ("evals/c/data.txt", HERE + 'for name in data.txt; do cp "$HERE/$name" .; done'),
        ("evals/c/data.txt", 'out=$PWD; cd "$(dirname "$0")"; cp data.txt "$out"'),
        ("evals/c/data.sql", HERE + 'sqlite3 app.db < "$HERE/data.sql"'),
        ("evals/c/My Report.txt", HERE + 'cp "$HERE/My Report.txt" .'),
        ("evals/c/data.txt", HERE + 'find "$HERE" -name "*.txt" | xargs cp -t .'),
        ("evals/fx/a.txt", HERE + 'source "$HERE/../lib.sh"; seed'),
        ("tests/fixtures/app/a.txt", HERE + 'cp -r "$HERE/../../tests/fixtures/app/." .'),
    ],
)
def test_what_a_scaffold_copies_is_a_source(project, edited, scaffold):
    assert is_a_source(project, edited, scaffold)


@pytest.mark.parametrize(
    ("edited", "scaffold"),
    [
        ("evals/README.md", HERE + "echo Demo > README.md; git add README.md"),
        ("evals/__pycache__/conftest.pyc", "cat > .gitignore <<END\n__pycache__/\nEND"),
        ("evals/README.md", "touch a.md; cp a.md README.md"),
        ("evals/test_a.py", "touch app.py; git add *.py"),
        ("tests/fixtures/a.txt", "mkdir -p tests/fixtures"),
        ("examples/a.md", HERE + 'cp -r "$HERE/examples/." .'),
        ("scripts/init.sh", HERE + 'bash "$HERE/../../scripts/init.sh"'),
    ],
)
def test_what_a_scaffold_writes_or_is_under_test_is_no_source(project, edited, scaffold):
    assert not is_a_source(project, edited, scaffold)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('(workspace / "README.md").write_text("Demo")', False),
        ('shutil.copy(Path(__file__).parent / "README.md", workspace)', True),
    ],
)
def test_a_hook_reads_a_file_unless_it_names_it_in_the_workspace(project, line, expected):
    assert is_a_source(project, "evals/README.md", hook=f"def fill(workspace):\n    {line}") is expected


def test_a_hooks_temporary_folder_is_no_source(project, tmp_path):
    case = case_with(project, "true")
    code = "from pathlib import Path\nCACHE = Path({!r})\ndef fill(workspace):\n    print(CACHE)"
    hooks = [hook_of(project, code.format(str(tmp_path / name))) for name in ("one", "another")]

    assert workspace_data(case, hooks[:1]) == workspace_data(case, hooks[1:])


@pytest.mark.parametrize("line", ["seeding.seed(workspace)", "seed(workspace)"])
def test_a_regrade_notices_an_edit_to_a_hooks_helper(project, line):
    imports = "import seeding\nfrom seeding import seed\n"
    project.write("evals/conftest.py", f"{imports}def pytest_eval_prepare_workspace(workspace):\n    {line}")
    helper = "def seed(folder):\n    (folder / 'a.txt').write_text({!r})"
    project.write("evals/seeding.py", helper.format("one"))
    project.case("greet")
    project.one_arm().expect(0)

    project.write("evals/seeding.py", helper.format("another"))

    project.one_arm("--eval-regrade").expect(1, "pytest_eval_prepare_workspace")
