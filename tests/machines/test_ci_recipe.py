"""The action works with the workflow that the manual gives."""

import re
from pathlib import Path

from harness import REPOSITORY, has_plugin, llm
from local_runner import ACTION, STEPS, Job, inputs_in

MANUAL = (REPOSITORY / "docs/ci.md").read_text()
INPUTS = inputs_in(re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])
PRUNE = "Prune to the five newest results"


def test_a_push_is_checked_run_and_reported_and_a_pull_request_meets_the_gate(project, model, tmp_path):
    project.case("a", graders={"polite": llm()})
    inputs = INPUTS | {"args": "-n 0 -k 'a or b'"}
    push = Job(project, tmp_path / "push", inputs).play()
    push.outcomes["Check the suite"].expect(0, "plan: 2 runs")
    push.outcomes["Run the suite"].expect(0, f"rootdir: {project.root}\n", "model: claude-sonnet-5-6")
    assert {request.body["model"] for request in model.judge_requests} == {"claude-haiku-5-5"}
    assert push.output("exit-code") == "0"
    assert "Δ" in (push.temp / "summary").read_text()
    assert {file.name for file in Path(push.output("folder")).iterdir()} == {"report.html", "result.json"}
    calls = (push.temp / "calls").read_text()
    assert f"pip <install><-q><{REPOSITORY}[claude]><{INPUTS['packages']}>\n" in calls
    assert "<bubblewrap><socat>" in calls

    project.git("init", "-q")
    project.git("add", ".claude-plugin", "skills")
    project.git("commit", "-qm", "first")
    project.git("update-ref", "refs/remotes/origin/main", "HEAD")
    project.write("skills/greet/style.md", "Be warm.")
    project.case("a", graders={"polite": llm("It is warm.")})
    model.judge = "FAIL"
    pull_request = Job(project, tmp_path / "pull", INPUTS | {"args": "-n 2"}, base_branch="main")
    pull_request.step("Run the suite").expect(0, "AGAINST", "no regression detected")


def test_a_pull_request_that_adds_the_plugin_is_compared_with_no_plugin(project, model, tmp_path):
    project.case("a", min_delta=0.5)
    model.agent = lambda request: "hello" if has_plugin(request) else "hi"
    project.git("init", "-q")
    project.git("commit", "-qm", "first", "--allow-empty")
    project.git("update-ref", "refs/remotes/origin/main", "HEAD")
    job = Job(project, tmp_path / "job", INPUTS | {"args": "-n 0"}, base_branch="main").play()
    job.outcomes["Check the suite"].expect(0, "plan: 2 runs")
    run = job.outcomes["Run the suite"].expect(0, "demo is new since origin/main", "1 passed, 1 skipped")
    assert run.case()["aggregates"]["delta"] == 1
    assert "AGAINST" not in run.output
    assert "origin/main" not in (job.temp / "summary").read_text()


def test_a_mistake_in_the_suite_stops_the_job_before_anything_is_spent(project, model, tmp_path):
    project.case("a", max_turn=5)
    job = Job(project, tmp_path / "job", INPUTS).play()
    job.outcomes["Check the suite"].expect(1, "max_turn")
    assert list(job.outcomes)[-2:] == ["Check the suite", PRUNE]
    assert job.output("exit-code") == "1"
    assert not model.everything_seen


def test_inputs_stay_text_and_a_second_attempt_resumes(project, tmp_path):
    odd = "$(touch ran) 'x\" ; *"
    inputs = {
        "path": odd,
        "model": odd,
        "args": "--eval-allow-tools='Bash(gh *)'\n`id`",
        "packages": "a>=1\n*",
    }
    job = Job(project, tmp_path / "job", inputs, base_branch=odd, restored_key="plugin-eval/eval-report/7-1")
    (job.temp / "bin/pytest").symlink_to("pip")  # to see the arguments
    job.play()
    calls = (job.temp / "calls").read_text()
    assert "[claude]><a>=1><*>\n" in calls
    assert f"pytest <{odd}><--eval-trust-plugin><--eval-threshold=0><--eval-model={odd}>" in calls
    assert f"<--eval-fail-on-regression><--eval-against=origin/{odd}><--eval-reuse=all>" in calls
    assert calls.endswith("<--eval-allow-tools=Bash(gh *)><`id`>\n")
    assert not (project.root / "ran").exists()
    assert [step["name"] for step in STEPS if "${{" in step.get("run", "")] == []

    of_another_job = Job(project, tmp_path / "other", {}, restored_key="plugin-eval/7-a/71-1")
    (of_another_job.temp / "bin/pytest").symlink_to("pip")
    assert "<--eval-reuse=unchanged>" in (of_another_job.play().temp / "calls").read_text()

    unclosed = Job(project, tmp_path / "unclosed", {"args": "-k 'a"})
    unclosed.step("Check the suite").expect(4, "`args`", "No closing quotation")


def test_pruning_keeps_the_five_newest_results_and_what_is_no_result(project, tmp_path):
    names = [f"2027-01-0{day}" for day in range(1, 8)] + ["mine"]
    for name in names:
        project.write(f"my evals/results/{name}/file", "")
    Job(project, tmp_path / "job", {"path": "my evals"}).step(PRUNE).expect(0)
    assert sorted(folder.name for folder in (project.root / "my evals/results").iterdir()) == names[2:]


def test_the_manual_names_every_input_and_output():
    first_cells = "".join(re.findall(r"^\| (`.*?) \|", MANUAL, re.MULTILINE))
    assert set(re.findall(r"`(.*?)`", first_cells)) == {*ACTION["inputs"], *ACTION["outputs"]}
