"""The workflow in the manual works as it is written."""

import re
import sys
from pathlib import Path

import yaml
from harness import REPOSITORY, llm

from pytest_plugin_eval.scripted.api import DUMMY_KEY

WORKFLOW = re.search(r"```yaml\n(.*?)```", (REPOSITORY / "docs/ci.md").read_text(), re.DOTALL)[1]
JOB = yaml.safe_load(WORKFLOW)["jobs"]["evals"]


def run_step(project, name, base_ref=""):
    """As GitHub does on a job's first attempt. Only a pull request has a `base_ref`."""
    [step] = [step for step in JOB["steps"] if step.get("name", "").startswith(name)]
    for variable, value in {**JOB["env"], **step.get("env", {})}.items():
        value = value.replace("${{ secrets.ANTHROPIC_API_KEY }}", DUMMY_KEY)
        for_pull_requests = re.search(r"\$\{\{ github.base_ref && format\('(.*?)'.*?\}\}", value)
        if for_pull_requests:
            value = value.replace(for_pull_requests[0], base_ref and for_pull_requests[1].format(base_ref))
        project.env[variable] = re.sub(r"\$\{\{ github.run_attempt .*?\}\}", "unchanged", value)
    command = f'PATH="{Path(sys.executable).parent}:$PATH"\n{step["run"].replace("-n 6", "-n 2")}'
    return project.finish(project.start("bash", "-e", "-c", command))


def test_the_check_plans_what_the_run_does_and_the_outputs_are_written(project, model, tmp_path):
    (temp := tmp_path / "_temp").mkdir()
    (summary := temp / "step_summary").touch()
    project.env |= {"RUNNER_TEMP": str(temp), "GITHUB_STEP_SUMMARY": str(summary)}
    project.case("a", graders={"polite": llm()})
    run_step(project, "Prune").expect(0)
    run_step(project, "Run it").expect(0, f"rootdir: {project.root}\n", "model: claude-sonnet-5-6")
    assert "Δ" in summary.read_text()
    assert {file.name for file in (temp / "evals").iterdir()} == {"report.html", "result.json"}
    model.forget()
    run_step(project, "Check the suite").expect(0, "1 to 2 can be reused")
    assert not model.everything_seen

    project.git("init", "-q")
    project.git("add", ".claude-plugin", "skills")
    project.git("commit", "-qm", "first")
    project.git("update-ref", "refs/remotes/origin/main", "HEAD")
    project.write("skills/greet/style.md", "Be warm.")
    model.judge = "FAIL"
    run_step(project, "Run it", base_ref="main").expect(0, "AGAINST", "no regression detected")
