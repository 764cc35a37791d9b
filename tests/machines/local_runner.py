"""Plays a workflow's use of action.yml on this machine, by GitHub's rules for the little that it needs."""

import os
import re
import sys
from pathlib import Path

import yaml
from harness import REPOSITORY

from pytest_plugin_eval.scripted.api import DUMMY_KEY

ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text())
STEPS = ACTION["runs"]["steps"]
EXPRESSION = re.compile(r"\$\{\{ (.*?) \}\}")
# They would change this machine, so they only note how they were called.
STAND_IN = '#!/bin/sh\necho "$(basename "$0") $(printf "<%s>" "$@")" >> "$RUNNER_TEMP/calls"\n'


def inputs_in(workflow):
    """What the text of a workflow gives the action."""
    [job] = yaml.safe_load(workflow.replace("${{ secrets.ANTHROPIC_API_KEY }}", DUMMY_KEY))["jobs"].values()
    return job["steps"][-1]["with"]


class Job:
    """One job on the project. It plays the `run` steps, and passes over those that use other actions."""

    def __init__(self, project, temp, inputs, *, base_branch="", restored_key=""):
        assert inputs.keys() <= ACTION["inputs"].keys()
        self.project = project
        self.temp = temp
        self.outcomes = {}  # by the name of each step that ran
        self.context = {"runner.temp": str(temp), "env.ANTHROPIC_API_KEY": ""}
        self.context["steps.restore.outputs.cache-matched-key"] = restored_key
        for name, declared in ACTION["inputs"].items():
            self.context[f"inputs.{name}"] = inputs.get(name, declared.get("default", ""))

        (temp / "bin").mkdir(parents=True)
        for program in ("pip", "sudo"):
            (temp / "bin" / program).write_text(STAND_IN)
            (temp / "bin" / program).chmod(0o755)
        folders = [temp / "bin", Path(sys.executable).parent, project.environment()["PATH"]]
        self.env = {
            "PATH": os.pathsep.join(map(str, folders)),
            "ANTHROPIC_API_KEY": None,
            "RUNNER_TEMP": str(temp),
            "GITHUB_ACTION_PATH": str(REPOSITORY),
            "GITHUB_BASE_REF": base_branch,
            "GITHUB_RUN_ID": "7",
            "GITHUB_OUTPUT": str(temp / "outputs"),
            "GITHUB_STEP_SUMMARY": str(temp / "summary"),
        }

    def play(self):
        """Run the steps in order. After one fails, only those with `if: always()` run."""
        for step in STEPS:
            has_failed = any(outcome.code for outcome in self.outcomes.values())
            if "run" in step and (not has_failed or step.get("if") == "always()"):
                self.step(step["name"])
        return self

    def step(self, name):
        [step] = [step for step in STEPS if step.get("name") == name]
        own_env = {variable: self._fill(value) for variable, value in step.get("env", {}).items()}
        outputs = self.temp / "outputs"
        outputs.write_text("")

        project_env = self.project.env
        self.project.env = project_env | self.env | own_env
        process = self.project.start("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"])
        self.project.env = project_env
        self.outcomes[name] = self.project.finish(process)

        for line in outputs.read_text().splitlines():
            key, value = line.split("=", 1)
            self.context[f"steps.{step['id']}.outputs.{key}"] = value
        return self.outcomes[name]

    def output(self, name):
        return self._fill(ACTION["outputs"][name]["value"])

    def _fill(self, text):
        return EXPRESSION.sub(self._evaluate, text)

    def _evaluate(self, expression):
        for name in expression[1].split(" || "):
            if name.startswith("steps.") and name not in self.context:
                continue  # the step has not run
            if self.context[name]:
                return self.context[name]
        return ""
