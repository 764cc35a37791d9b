"""Results have somewhere to go before anything is spent, and harm nobody once there."""

import re
import shutil
import threading
from pathlib import Path

import pytest
from fault_suites import add, all_runs, stored_endings
from harness import wait_until

from pytest_plugin_eval import call


@pytest.mark.parametrize(
    "arguments",
    [
        ("--eval-output-dir", "file/out"),
        ("--eval-output-dir", "file/out", "-n2"),
        ("--eval-json", "file/a.json"),
    ],
    ids=" ".join,
)
def test_a_place_that_cannot_be_written_is_found_first(project, model, arguments):
    add(project, "a")
    project.write("file", "")

    project.evals(*arguments).expect(4, "cannot write to")

    assert not model.runs


FULL_DISK = """
import errno
from pytest_plugin_eval.store import folder as store

def full(*arguments):
    raise OSError(errno.ENOSPC, "No space left on device")
"""


def test_a_disk_that_is_already_full_is_found_first(project, model):
    add(project, "a")
    project.write("conftest.py", FULL_DISK + "store.write_whole = full")

    project.one_arm().expect(4, "No space left on device")

    assert not model.runs


def test_a_full_disk_stops_the_spending(project, model):
    add(project, "a", runs=3)
    project.write("conftest.py", FULL_DISK + "store.Store.new_run_folder = full")

    outcome = project.one_arm().expect(1, "No space left on device")

    assert len(model.runs) == 1
    assert [run["score"] for run in all_runs(outcome)] == [None] * 3


def test_a_result_that_cannot_be_written_fails_the_session(project):
    add(project, "a")
    (project.root / "full.json").symlink_to("/dev/full")

    project.one_arm("--eval-json", "full.json").expect(1, "full.json: No space left")


def test_two_invocations_do_not_disturb_each_other(project, model):
    add(project, "a")
    released = threading.Event()
    model.agent = lambda request: released.wait(100) and "hello"
    one_arm = ("evals", "--eval-ablation", "none")

    processes = [project.start_pytest(*one_arm, *more) for more in (["--eval-output-dir=out"], [], [])]
    try:
        wait_until(lambda: len(model.runs) == 3, 90)
        refused = project.one_arm("--eval-output-dir=out")
    finally:
        released.set()
        codes = [project.finish(process).code for process in processes]

    refused.expect(4, "another pytest is writing to")
    assert codes == [0, 0, 0]
    assert stored_endings(project) == ["finished"] * 3
    assert len(list(project.root.rglob("aggregate-result.json"))) == 3


def test_what_an_agent_wrote_is_never_imported(project, model, tmp_path):
    add(project, "a", allowed_tools=["Write"])
    project.write("tests/test_own.py", "def test_own():\n    pass\n")
    code = f"open({str(tmp_path / 'imported')!r}, 'w').close()\ndef test_planted():\n    pass\n"
    names = ("conftest.py", "test_planted.py", "test_planted.txt", "evals/b/prompt.md")
    model.agent = [*(call("Write", file_path=name, content=code) for name in names), "hello"]

    outcome = project.one_arm("--eval-allow-tools", "Write", "--eval-output-dir", "tests/out").expect(0)

    assert code in [path.read_text() for path in (outcome.folder / "files").iterdir()]
    project.pytest("-p", "no:plugin_eval", "-p", "no:plugin-eval", trust=False).expect(0, "collected 1 item")
    assert not (tmp_path / "imported").exists()


def test_every_kept_folder_is_named(project):
    add(project, "a", runs=6)
    add(project, "b", yaml={"context": {"scaffold_script": "setup.sh"}})
    project.write("evals/b/setup.sh", "touch half-done; exit 1")

    outcome = project.one_arm("--eval-keep-temp", "--eval-scaffold", "-q")

    kept = dict(re.findall(r"^Kept (\S+): (\S+)$", outcome.stdout, re.MULTILINE))
    try:
        assert list(kept) == [*(f"a[with-{number}]" for number in range(1, 7)), "b[with-1]"], outcome.output
        assert all(Path(folder, "home", "cwd").is_dir() for folder in kept.values())
        assert Path(kept["b[with-1]"], "home", "cwd", "half-done").exists()
    finally:
        for folder in kept.values():
            shutil.rmtree(folder)
