"""However a session ends, finished runs are on disk and no process lives on."""

import os
import signal
from pathlib import Path

import psutil
import pytest
from fault_suites import (
    NEGATIVE,
    REPORTS,
    Sleepers,
    add,
    all_runs,
    by_case,
    case_of,
    html_entries,
    junit_entries,
    only_run,
    still_running,
    stored_endings,
)
from harness import HANG, llm, wait_until

ONE_ARM = ("evals", "--eval-ablation", "none")


def name_of(value):
    return getattr(value, "name", getattr(value, "__name__", None))


@pytest.mark.parametrize(
    ("number", "send", "workers", "code"),
    [
        (signal.SIGINT, os.killpg, 0, 130),
        (signal.SIGHUP, os.kill, 0, 143),
        (signal.SIGKILL, os.killpg, 0, -9),
        (signal.SIGINT, os.killpg, 2, 130),
        (signal.SIGTERM, os.kill, 2, 143),
        (signal.SIGTERM, os.killpg, 2, 143),
        (signal.SIGKILL, os.kill, 2, -9),
        (signal.SIGKILL, os.killpg, 2, -9),
    ],
    ids=name_of,
)
def test_a_signal_loses_nothing_and_leaves_nothing(project, model, number, send, workers, code):
    sleepers = Sleepers()
    project.hook("UserPromptSubmit", sleepers.background)
    add(project, "a", graders=NEGATIVE)
    add(project, "b", graders=NEGATIVE, runs=4)
    model.agent = by_case(b=HANG)
    in_flight = workers or 1

    with project.running(*ONE_ARM, f"-n{workers}") as process:
        wait_until(lambda: len(model.runs) == 1 + in_flight, 90)
        tree = psutil.Process(process.pid).children(recursive=True)
        folders = {Path(each.cwd()) for each in sleepers.alive()}
        assert len(folders) == in_flight
        send(process.pid, number)
        outcome = project.finish(process)

    assert outcome.code == code, outcome.output
    wait_until(lambda: not still_running(tree) and not any(folder.exists() for folder in folders))
    assert len(model.runs) == 1 + in_flight
    if number == signal.SIGKILL:
        assert stored_endings(project).count("finished") == 1
        if not workers:
            model.agent = "hello"
            model.forget()
            project.one_arm("--eval-reuse", "all").expect(0)
            assert list(map(case_of, model.runs)) == ["b"] * 4
        return
    outcome.expect(code, "Partial, because it was interrupted", "--eval-reuse all")
    assert stored_endings(project) == ["finished"] + ["interrupted"] * in_flight
    assert [run["score"] for run in all_runs(outcome)] == [1, None, None, None, None]
    assert (outcome.json["partialReason"], outcome.json["aggregates"]["casesTotal"]) == ("interrupted", 2)


def test_a_signal_ends_a_scaffold_and_lists_what_did_not_run(project, model):
    sleepers = Sleepers()
    add(project, "a", yaml={"context": {"scaffold_script": "setup.sh"}})
    add(project, "b")
    project.write("evals/a/setup.sh", f"{sleepers.background}\n{sleepers.foreground}\n")

    with project.running("evals", "--eval-scaffold") as process:
        wait_until(lambda: len(sleepers.alive()) == 3, 90)
        process.terminate()
        outcome = project.finish(process).expect(143)

    assert not sleepers.alive()
    assert not model.runs
    assert [case["status"] for case in outcome.json["cases"]] == ["not_run", "not_run"]


def test_a_run_that_waits_for_its_judge_is_already_stored(project, model):
    project.env |= {"ANTHROPIC_API_KEY": None, "CLAUDE_CODE_OAUTH_TOKEN": "dummy-login-token"}
    add(project, "a", graders={"tone": llm()})
    model.judge = HANG

    with project.running(*ONE_ARM, "--eval-judge-model", "claude-haiku-4-5") as process:
        wait_until(lambda: len(model.judge_requests) == 2, 90)
        tree = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        outcome = project.finish(process).expect(143)

    wait_until(lambda: not still_running(tree))
    assert (only_run(outcome)["ending"], only_run(outcome)["score"]) == ("interrupted", None)
    assert stored_endings(project) == ["finished"]


SLOW_DISK = """
import os, signal, time
from pytest_plugin_eval.engine.archive import Archive

begin_run = Archive.begin_run

def slowly(self, slot):
    os.killpg(0, signal.SIGINT)
    time.sleep(4)
    begin_run(self, slot)

Archive.begin_run = slowly
"""


@pytest.mark.parametrize(("workers", "by_fixture"), [(0, False), (1, False), (0, True)])
def test_a_signal_waits_for_a_finished_run_to_be_stored(project, workers, by_fixture):
    if by_fixture:
        project.write("evals/test_a.py", "def test_a(plugin_eval):\n    plugin_eval.run('Hello.')\n")
    else:
        add(project, "a")
    project.write("conftest.py", SLOW_DISK)

    project.one_arm(f"-n{workers}").expect(130)

    assert stored_endings(project) == ["finished"]


def test_a_signal_does_not_wait_for_a_python_grader(project):
    add(project, "a")
    project.write(
        "evals/a/graders/checks.py",
        "import os, signal, time\nfrom pytest_plugin_eval import grader\n\n"
        "@grader(timeout_seconds=600)\ndef stuck(run):\n"
        "    os.kill(os.getpid(), signal.SIGTERM)\n    time.sleep(600)\n",
    )

    outcome = project.one_arm().expect(143)

    assert only_run(outcome)["score"] is None
    assert stored_endings(project) == ["finished"]


CRASHES_IN_A_VERDICT = """
import os, pathlib

def pytest_eval_prepare_workspace(case):
    pathlib.Path(case.name + ".pid").write_text(str(os.getpid()))

def pytest_runtest_setup(item):
    if item.name == "c" and not os.path.exists("crashed"):
        os.mkdir("crashed")
        os._exit(1)
"""


def test_a_crashed_worker_costs_one_run_and_reports_show_each_case_once(project, model):
    sleepers = Sleepers()
    project.hook("UserPromptSubmit", sleepers.background)
    for name in "abc":
        add(project, name)
    project.write("conftest.py", CRASHES_IN_A_VERDICT)

    def crash(request):
        os.kill(int((project.root / "b.pid").read_text()), signal.SIGKILL)
        return HANG

    model.agent = by_case(b=crash)

    outcome = project.one_arm("-n2", *REPORTS).expect(2, "2 passed, 1 error", "ended during this run")

    wait_until(lambda: not sleepers.alive())
    assert sorted(map(case_of, model.runs)) == ["a", "b", "c"]
    assert stored_endings(project) == ["finished"] * 2
    assert junit_entries(project) == [("a", "passed"), ("b", "error"), ("c", "passed")]
    assert html_entries(project) == [("a", "Passed"), ("b", "Error"), ("c", "Passed")]
    assert [case["status"] for case in outcome.json["cases"]] == ["passed", "error", "passed"]
    assert "2 of 3 cases passed, 1 error" in outcome.stdout
    assert outcome.json["costUnknown"]
    assert "The full cost is unknown, since a run was lost before it reported its cost\n" in outcome.stdout
    assert "ERROR at setup" not in outcome.stdout  # the footer has given the cause
    assert (project.root / "crashed").exists()
