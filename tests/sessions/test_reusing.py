"""Nothing is paid for twice, and no stale run passes for a fresh one."""

import json
import shlex
import shutil

import pytest
from harness import JUDGE, has_plugin, llm, needs_sandbox, regex

from pytest_plugin_eval import Run, call
from pytest_plugin_eval.scripted.api import Failure


def reused(outcome, arm, name=None):
    return ["reusedFrom" in run for run in outcome.case(name)["arms"][arm]]


@pytest.mark.usefixtures("asking_anew")
def test_by_default_only_the_baseline_is_reused_each_run_once_and_on_the_same_day(project, model):
    project.case("greet", runs=2)
    first = project.evals().expect(0)
    model.forget()
    project.write("skills/greet/notes.md", "An edit.")
    project.evals("--collect-only", "--eval-runs", "3").expect(
        0, "6 runs, 2 can be reused, 0 judge calls", "cost $0.02"
    )
    second = project.evals("--eval-runs", "3", "-n", "2").expect(0, "reused from")
    assert (reused(second, "with"), reused(second, "without")) == ([False] * 3, [True, True, False])
    assert sorted(map(has_plugin, model.runs)) == [False, True, True, True]
    assert second.json["costUsd"] == first.json["costUsd"]  # four new runs each
    assert "reused" in (second.folder / "report.html").read_text()

    for index in project.root.glob("evals/results/*/stored-runs.jsonl"):
        lines = [
            {**json.loads(line), "started_at": "2020-01-01T00:00:00.000Z"}
            for line in index.read_text().splitlines()
        ]
        index.write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert reused(project.evals("--eval-runs", "1").expect(0), "without") == [False]


def test_a_run_that_could_reach_the_network_or_was_scripted_does_not_stand_in(project):
    project.case("greet")
    project.write(
        "evals/greet/script.yaml", {arm: {"turns": [{"say": "hello"}]} for arm in ("with", "without")}
    )
    assert project.evals("--eval-scripted").expect(0, "SCRIPTED").json["scripted"]
    project.evals("--collect-only", "--eval-reuse", "all").expect(0, "0 can be reused", "cost unknown")
    project.evals("--eval-allow-tools", "WebSearch").expect(0)
    assert reused(project.evals("--eval-allow-tools", "WebSearch").expect(0), "without") == [False]


def test_the_printed_command_resumes_after_an_outage(project, model):
    project.case("greet", runs=2)
    project.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    model.agent = lambda request: "hello" if len(model.runs) != 3 else Failure(status=500)
    stopped = project.evals("--eval-reuse=none").expect(2)
    command = shlex.split(stopped.stdout.partition("To run only what is missing: pytest ")[2].splitlines()[0])
    del project.env["CLAUDE_CODE_MAX_RETRIES"]
    resumed = project.pytest(*command).expect(0)
    assert len(model.runs) == 5
    assert (reused(resumed, "with"), reused(resumed, "without")) == ([True, False], [True, True])


def test_regrade_starts_no_agent_and_asks_the_judge_only_what_is_new(project, model, tmp_path):
    graders = {
        "greets": regex("hello"),
        "file": regex("CARD", target={"source": "file", "path": "a.txt"}),
        "tone": llm(),
    }
    project.case("greet", graders=graders)
    model.agent = [call("Write", file_path="a.txt", content="CARD"), "hello"]
    flags = ("--eval-allow-tools", "Write", *JUDGE)
    first = project.evals(*flags, "--junitxml=junit.xml").expect(0)

    shutil.move(project.root, moved := tmp_path / "another-checkout")
    project.root = moved
    model.forget()
    key = project.env["ANTHROPIC_API_KEY"]
    project.env["ANTHROPIC_API_KEY"] = None
    project.markdown("evals/greet/graders/greets.md", regex("goodbye"))
    second = project.evals(*flags, "--eval-regrade").expect(1)
    assert not model.agent_requests + model.judge_requests
    changed = {
        each["name"]: each.get("previouslyPassed") for each in second.case()["arms"]["with"][0]["graders"]
    }
    assert changed == {"greets": True, "file": None, "tone": None}
    assert second.json["costUsd"] == 0
    assert "changed" in second.stdout

    shutil.rmtree(moved / "evals/results" / first.folder.name)  # each result stands alone
    project.env["ANTHROPIC_API_KEY"] = key
    project.evals(
        "--eval-allow-tools", "Write", "--eval-judge-model", "claude-sonnet-4-6", "--eval-regrade"
    ).expect(1)
    assert (len(model.agent_requests), len(model.judge_requests)) == (0, 4)

    project.write("skills/greet/notes.md", "An edit.")
    project.evals(*flags, "--eval-regrade").expect(1, "no stored run to grade: the plugin changed")
    assert not model.agent_requests


def test_a_scaffolds_files_are_stored_once_and_its_git_clock_does_not_count(project, model):
    commit = "git init -q; git add .; git commit -qm First; sleep 1"
    project.write("evals/greet/setup.sh", f"seq 100000 > big.txt; cp $(dirname $0)/data.txt .; {commit}")
    project.write("evals/greet/data.txt", "one")
    project.case("greet", yaml={"context": {"scaffold_script": "setup.sh"}})
    first = project.evals("--eval-scaffold").expect(0)
    assert sum(file.stat().st_size > 500_000 for file in first.folder.rglob("*")) == 1
    second = project.evals("--eval-scaffold", "--eval-reuse", "all", "-n", "2").expect(0)
    assert len(model.runs) == 2
    assert Run.load(second.case()["arms"]["with"][0]["tracePath"]).read_text("data.txt") == "one"
    project.write("evals/greet/data.txt", "two")
    assert reused(project.evals("--eval-scaffold").expect(0), "without") == [False]


def test_damaged_evidence_is_passed_over(project):
    project.case("greet", runs=2)
    first = project.evals().expect(0)
    (first.folder / "runs/greet/without-1/run.json").write_text("{")
    trace = first.folder / "runs/greet/without-2/trace.jsonl"
    trace.write_bytes(trace.read_bytes()[:100])
    with (first.folder / "stored-runs.jsonl").open("a") as index:
        index.write('{"format": 1, "id')
    assert reused(project.evals().expect(0), "without") == [False, False]


@needs_sandbox
def test_repeat_runs_on_a_worker_send_identical_first_requests(project, model):
    project.case("greet", runs=2, allowed_tools=["Read"])
    project.one_arm("--eval-allow-tools", "Bash").expect(0)
    first, second = ({**request.body, "metadata": None} for request in model.runs)
    assert first == second


def test_resuming_takes_no_run_that_the_stopped_session_had_passed_over(project, model):
    project.case("greet", runs=2)
    project.one_arm().expect(0)
    model.agent = "hi"
    project.one_arm("--eval-max-cost-usd", "0.001").expect(2)
    resumed = project.one_arm("--eval-reuse", "all").expect(1)
    assert (reused(resumed, "with"), resumed.case()["aggregates"]["score"]) == ([True, False], 0)


def test_regrade_never_pairs_arms_from_two_set_ups(project, model):
    project.case("greet")
    model.agent = "hi"
    project.evals().expect(1)
    model.agent, project.env["MAX_THINKING_TOKENS"] = "hello", "2000"
    project.one_arm().expect(0)
    assert project.evals("--eval-regrade").expect(1).case()["aggregates"]["delta"] == 0


def test_a_run_during_which_the_plugin_changed_is_not_reused(project, model):
    project.case("greet")
    notes = project.write("skills/greet/notes.md", "Old.")
    model.agent = lambda request: notes.write_text("New.") and "hello"
    project.one_arm().expect(0, "changed during this run")
    notes.write_text("Old.")
    project.one_arm("--eval-regrade").expect(1, "no stored run")


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_case_has_no_score_of_two_versions(project, model, workers):
    project.case("greet", runs=2)
    notes = project.write("skills/greet/notes.md", "Old.")
    model.agent = lambda request: notes.write_text("New.") and "hello"

    outcome = project.one_arm("-n", workers).expect(2, "edited while this case ran")

    assert outcome.case()["status"] == "error"
    model.agent = "hello"
    project.one_arm("--eval-reuse", "all").expect(0)


def test_data_that_a_hook_keeps_in_its_plugin_is_no_edit(project):
    project.case("greet", runs=2)
    project.hook("SessionStart", 'echo seen >> "$CLAUDE_PLUGIN_ROOT/hooks/state.json"')

    assert project.one_arm().expect(0).case()["aggregates"]["score"] == 1


def test_each_vote_is_paid_once_but_a_hook_is_always_asked(project, model):
    project.case("greet", graders={"tone": llm()})
    project.write(
        "evals/test_own.py",
        "from pytest_plugin_eval import assert_llm\n"
        "def test_own(plugin_eval): assert_llm(plugin_eval.run('Hi.'), 'It is short.')\n",
    )
    project.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    votes = iter(["PASS", "FAIL", Failure(status=529)])
    model.judge = lambda request: next(votes, "PASS")
    project.one_arm(*JUDGE).expect(2)
    assert len(model.judge_requests) == 5
    for _ in range(2):
        project.one_arm(*JUDGE, "--eval-regrade", "--eval-output-dir", "build").expect(0)
        assert len(model.judge_requests) == 6

    project.write("evals/conftest.py", "def pytest_eval_judge(): return open('evals/vote.txt').read()\n")
    for vote, code in (("FAIL", 1), ("PASS", 0)):
        project.write("evals/vote.txt", vote)
        project.one_arm("--eval-regrade").expect(code)


def test_a_case_does_not_borrow_from_its_twin_but_keeps_its_runs_when_moved(project, model):
    for name in "ab":
        project.case(name)
        project.pytest(f"evals/{name}").expect(0)
    assert len(model.runs) == 4
    (project.root / "evals/b").rename(project.root / "evals/c")
    project.evals("--eval-regrade").expect(0, "2 passed")
