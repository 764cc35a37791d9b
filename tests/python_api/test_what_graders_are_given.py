"""A grader's verdict is about the run, and not about the copy or the machine that it is given."""

import os

from harness import needs_sandbox
from inner_tests import verdicts, write_python

from pytest_plugin_eval import call
from pytest_plugin_eval.agent.workspace import ages_and_modes
from pytest_plugin_eval.model.files import Files, FileState

GRADERS = """
    @grader
    def folders(run):
        assert sorted(os.listdir(run.workspace)) == [".git", "logs"]

    @grader
    def repository(run):
        assert run.exec(["git", "status"]).returncode == 0

    @grader
    def program_in_home(run):
        assert run.exec(["my-linter"]).stdout == "clean\\n"

    @grader
    def missing_program(run):
        assert run.exec(["no-such-program"]).returncode == 0

    @grader
    def missing_tool(run):
        assert run.exec(["python", "-m", "pycodestyle", "."])

    @grader
    def unwritten_module(run):
        assert run.exec(["python", "-m", "wordcount"])

    @grader
    def missing_in_a_shell(run):
        assert run.exec(["bash", "-c", "cd logs && no-such-linter ."])

    @grader
    def own_test_fails(run):
        (run.workspace / "logs/check.sh").symlink_to(__file__.replace("checks.py", "fails.sh"))
        assert run.exec(["sh", "-c", "for file in logs/*.sh; do ! test -f $file || . $file; done"])

    @grader
    def own_script_lacks_a_library(run):
        (run.workspace / "check.py").write_text("import pdfplumber")
        assert run.exec(["python", run.workspace / "check.py"])

    @grader
    def own_script_is_malformed(run):
        (run.workspace / "check.py").write_text("if True:")
        assert run.exec(["python", "check.py"])

    @grader
    def own_script_has_a_typo(run):
        (run.workspace / "check.py").write_text("total = 42\\nassert totl == 42")
        assert run.exec(["python", "check.py"])

    @grader
    def own_file_is_hidden(run):
        assert run.exec(["grep", "grader", __file__])

    @grader
    def in_threads(run):
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor() as pool:
            assert list(pool.map(lambda word: run.exec(["printf", word]).stdout, "ab")) == ["a", "b"]
    """


PLACED = """
    import subprocess
    from pytest_plugin_eval import grader

    def both_ways(run, *command):
        sandboxed = run.exec(list(command)).stdout
        direct = subprocess.run(command, cwd=run.workspace, capture_output=True, text=True).stdout
        assert sandboxed == direct == run.exec(list(command)).stdout
        return direct

    @grader
    def worktree(run):
        assert both_ways(run, "git", "-C", "trees/fix", "status", "--short") == "?? new.txt\\n"
        assert "[fix]" in run.exec(["git", "worktree", "list"]).stdout

    @grader
    def no_placeholders_or_protected_paths(run):
        assert run.exec(["grep", "-rl", "^Secret", "."]).stdout == "./a.env\\n"
        assert run.exec(["grep", "-rq", "no such words", "."]).returncode == 1
        assert run.exec(["cp", "a.env", ".git/hooks/pre-commit"])

    @grader
    def modes_and_ages(run):
        assert both_ways(run, "ls", "-t", "a.env", "b.txt", "c.txt").split() == ["b.txt", "a.env", "c.txt"]
        assert (run.workspace / "a.env").stat().st_mode & 0o777 == 0o600

    @grader
    def repository(run):
        assert run.exec(["git", "diff-index", "--quiet", "HEAD"])
        assert "refs/heads/main" in both_ways(run, "git", "ls-remote", "origin")

    @grader
    def venv(run):
        assert both_ways(run, "env/bin/tool") == "True\\n"
    """
SET_UP = """
git init -q && touch kept && git add kept && git commit -qm First
git init -q --bare remote.git && git remote add origin "file://$PWD/remote.git"
git push -q origin HEAD:main
python3 -m venv --without-pip env
printf '#!%s/env/bin/python\\nimport sys; print(sys.prefix != sys.base_prefix)' "$PWD" > env/bin/tool
chmod +x env/bin/tool
echo Secret > a.env; chmod 600 a.env; touch -t 202001010000 a.env; touch -t 201001010000 c.txt; touch b.txt
"""


@needs_sandbox
def test_a_graders_copy_works_as_the_workspace_did(project, model):
    model.agent = [
        call("Bash", command="git worktree add trees/fix -b fix; touch trees/fix/new.txt"),
        "Done.",
    ]
    project.case("placed", graders={}, allowed_tools=["Bash"], yaml={"context": {"scaffold_script": "up.sh"}})
    project.write("evals/placed/up.sh", SET_UP)
    write_python(project, "evals/placed/graders/checks.py", PLACED)

    project.one_arm("--eval-allow-tools=Bash", "--eval-scaffold").expect(0)
    project.one_arm("--eval-allow-tools=Bash", "--eval-regrade", "-k", "placed").expect(0, "reused")


@needs_sandbox
def test_empty_folders_are_kept_and_a_missing_program_is_no_score(project, model):
    linter = project.write(f"{os.environ['HOME']}/.local/bin/my-linter", "#!/bin/sh\necho clean\n")
    linter.chmod(0o755)
    project.env["PATH"] = f"{linter.parent}:{project.environment()['PATH']}"
    model.agent = [call("Bash", command="mkdir logs"), "Done."]
    project.case("layout", graders={}, allowed_tools=["Bash"])
    write_python(project, "evals/layout/graders/checks.py", GRADERS)
    project.write("evals/layout/graders/fails.sh", "exit 3")
    hook = "def pytest_eval_prepare_workspace(workspace):\n    os.system(f'git init -q {workspace}')"
    write_python(project, "evals/conftest.py", hook)

    outcome = project.one_arm("--eval-allow-tools=Bash")

    outcome.expect(1, "no program no-such-linter", "no module pdfplumber", "copy it into run.workspace")
    found = {name: each.get("error", each["passed"]) for name, each in verdicts(outcome.case()).items()}
    assert found == {
        "folders": True,
        "repository": True,
        "program_in_home": True,
        "missing_program": "broken",
        "missing_tool": "broken",
        "unwritten_module": False,
        "missing_in_a_shell": "broken",
        "own_test_fails": False,
        "own_script_lacks_a_library": "broken",
        "own_script_is_malformed": "broken",
        "own_script_has_a_typo": "broken",
        "own_file_is_hidden": "broken",
        "in_threads": True,
    }

    stored = project.root / "evals/layout/graders/checks.py"
    stored.write_text(stored.read_text().partition("@grader\ndef program_in_home")[0])
    project.one_arm("--eval-allow-tools=Bash", "--eval-regrade").expect(0)


def test_a_large_workspace_keeps_every_age_and_mode(tmp_path):
    names = [f"{number}.c" for number in range(1200)]
    for age, name in enumerate(names):
        (tmp_path / name).touch(mode=0o600)
        os.utime(tmp_path / name, (age, age))
    after = dict.fromkeys(names, FileState("file", ""))
    by_age, modes = ages_and_modes(tmp_path, after)

    Files(after=after, by_age=by_age, modes=modes, contents=lambda _: b"").write_to(tmp_path / "copy")

    copies = [(tmp_path / "copy" / name).stat() for name in names]
    assert len({copy.st_mtime_ns for copy in copies}) == len(names)
    assert copies == sorted(copies, key=lambda copy: copy.st_mtime_ns)
    assert {copy.st_mode & 0o777 for copy in copies} == {0o600}
