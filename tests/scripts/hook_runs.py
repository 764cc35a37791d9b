"""Runs a hook's command as Claude Code does, under the watchers of a run."""

import os
import shlex
import subprocess
import sys
from types import SimpleNamespace

from pytest_plugin_eval import Run
from pytest_plugin_eval.agent.confinement import hook_tracing, watched_hooks
from pytest_plugin_eval.agent.stream.hook_outcomes import HookOutcomes
from pytest_plugin_eval.host.processor_waits import ProcessorWaits
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.plugin.finding import read_plugin

BASH, SH, NODE = 'bash "$ROOT/hook"', 'sh "$ROOT/hook"', 'node "$ROOT/hook"'
PYTHON = f'"{sys.executable}" "$ROOT/hook"'


def job_of(project):
    job = SimpleNamespace(plugins=[read_plugin(project.root)], loads_project=False, projects=(), mocks=None)
    job.case = SimpleNamespace(prompt="Write app.py.", replies=(), env={})
    return job


def outcomes_of(project, folder, event, command, **handler):
    project.hook(event, command, **handler)
    folder.reset()
    return HookOutcomes(job_of(project), folder, ProcessorWaits())


def run_hook(project, folder, command):
    env = {"PATH": os.environ["PATH"], "ROOT": str(project.root), "CLAUDE_PROJECT_DIR": str(folder.workspace)}
    env |= watched_hooks.variables(job_of(project), folder, env["PATH"])
    if hook_tracing.PREFIX in env:
        command = shlex.join([env[hook_tracing.PREFIX], command])
    return subprocess.run(
        command,
        shell=True,
        env=env,
        cwd=folder.workspace,
        input="",
        capture_output=True,
        text=True,
        timeout=60,
    )


def after_hook(project, tmp_path, command, script):
    """Run a hook, and report its end."""
    folder = RunFolder(tmp_path / "run")
    outcomes = outcomes_of(project, folder, "Stop", command)
    project.write("hook", script).chmod(0o755)
    (folder.workspace / "build.sh").write_text("absent 2>/dev/null")
    done = run_hook(project, folder, command)
    outcomes.see({"type": "system", "subtype": "hook_started", "hook_name": "Stop"})
    end = {"hook_name": "Stop", "exit_code": done.returncode, "stderr": done.stderr}
    end["outcome"] = "error" if done.returncode else "success"
    outcomes.see({"type": "system", "subtype": "hook_response", **end})
    return outcomes


def hindrances(outcomes, **how):
    return "\n".join(doubt.subject for doubt in outcomes.doubts(Run.sample(""), **how))
