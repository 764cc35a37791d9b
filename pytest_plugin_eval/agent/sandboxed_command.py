"""Runs a command that an agent may have written, as a scripted Bash call in Claude Code's sandbox."""

from __future__ import annotations

import contextlib
import errno
import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.model_source import ScriptedModel
from pytest_plugin_eval.agent.runner import Prepared, Runner
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.host.binary import find_claude
from pytest_plugin_eval.host.operating_system import sandbox_advice
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.grants import Grants, Rule
from pytest_plugin_eval.model.run import ExecResult, Run
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.scripted.script import Script, call, say

MAX_EXEC_SECONDS = 540  # Claude Code's Bash tool allows ten minutes
_TIMED_OUT = 124
_START_UP_SECONDS = 30
_OUTPUT_KEPT_BYTES = 1 << 20
# Any other module that `python -m` does not find may be one that the agent was to write.
_PYTHON_TOOLS = (
    *("pytest", "coverage", "flake8", "pyflakes", "pycodestyle", "pylint", "ruff", "black", "isort"),
    *("mypy", "pyright", "bandit", "pip", "build", "yamllint", "jsonschema"),
)
# Inside the sandbox. Python, since `timeout` is not on every system.
_LAUNCHER = f"""
import subprocess, sys
out, seconds, *command = sys.argv[1:]
with open(out + "/stdout", "wb") as stdout, open(out + "/stderr", "wb") as stderr:
    streams = dict(stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
    try:
        code = subprocess.run(command, timeout=float(seconds), **streams).returncode
    except subprocess.TimeoutExpired:
        code = {_TIMED_OUT}
    except OSError as error:
        stderr.write(str(error).encode())
        code = 127
with open(out + "/code", "w") as file:
    file.write(str(code))
"""


def execute(
    runner: Runner, hidden: Sequence[Path], run: Run, command: Sequence[str], timeout_seconds: float
) -> ExecResult:
    """Run a grader's command on a copy of the run's workspace.

    A program that this machine lacks is no fault of the run, so that raises `UserError`.
    """
    result = _execute(runner, hidden, run, command, timeout_seconds)
    is_missing = result.returncode == 127 and result.stderr.startswith(f"[Errno {errno.ENOENT}]")
    if is_missing and os.sep not in command[0]:
        raise UserError(f"run.exec found no program {command[0]}; install it, or put it on PATH")
    for tool in _PYTHON_TOOLS:
        if list(command[1:3]) == ["-m", tool] and result.stderr.rstrip().endswith(
            f": No module named {tool}"
        ):
            raise UserError(f"run.exec found no module {tool}; install it beside pytest")
    return result


def _execute(
    runner: Runner, hidden: Sequence[Path], run: Run, command: Sequence[str], timeout_seconds: float
) -> ExecResult:
    if not 0 < timeout_seconds <= MAX_EXEC_SECONDS:
        raise UserError(f"run.exec: timeout_seconds must be above 0 and at most {MAX_EXEC_SECONDS}")
    out = runner.folder.tmp
    limit = int(timeout_seconds) + _START_UP_SECONDS
    path = f"{Path(sys.executable).parent}:{os.environ.get('PATH', os.defpath)}"  # `python` is the tests' own
    python = ["env", f"PATH={path}", sys.executable, "-I", "-c", _LAUNCHER]
    launch = shlex.join([*python, str(out), str(timeout_seconds), *command])
    case = Case(
        name="exec",
        suite=Suite(root=Path.cwd(), eval_dir=out, plugin=None),
        file=out,
        source="python",
        prompt="Run the command.",
        timeout_seconds=limit,
    )
    script = Script(turns=[call("Bash", command=f"sh {out}/launch", timeout=limit * 1000), say("Done.")])
    job = Job(
        case=case, grants=Grants(allowed=(Rule("Bash"),)), hidden=tuple(hidden), source=ScriptedModel(script)
    )
    with_python = replace(job, case=replace(case, add_dirs=_python_folders()))

    def prepare() -> Prepared:
        # Added afterwards: preparing hashes every readable folder, which for Python's takes seconds.
        prepared = replace(runner.prepare(job), job=with_python)
        run.files.write_to(runner.folder.workspace)
        (out / "launch").write_text(f"exec {launch}\n")
        return prepared

    attempt = runner.play(prepare)
    if attempt.failure and attempt.failure.ending.partial_reason:
        raise attempt.failure
    code = _read(out / "code")
    if not code.lstrip("-").isdecimal():
        cause = attempt.run.error or " ".join(call.result or "" for call in attempt.run.tool_calls)
        raise UserError(
            f"Claude Code's sandbox does not work here, so no command is run: {cause}\n"
            + sandbox_advice(cause)
        )
    return ExecResult(returncode=int(code), stdout=_read(out / "stdout"), stderr=_read(out / "stderr"))


def execute_alone(run: Run, command: Sequence[str], timeout_seconds: float) -> ExecResult:
    """Run a command with a runner of its own, for a sample run or one that was loaded by hand."""
    with contextlib.closing(Runner(find_claude(None))) as runner:
        return _execute(runner, (), run, command, timeout_seconds)


def check_sandbox(runner: Runner) -> None:
    """Raises `UserError` unless a sandboxed command can run."""
    execute(runner, (), Run(trace=""), ["true"], 10)


def _python_folders() -> tuple[Path, ...]:
    """The folders of Python and of each link on the way to it. The sandbox may hide them otherwise."""
    folders = [Path(sys.prefix), Path(sys.base_prefix)]
    link = Path(sys.executable)
    while link.is_symlink():
        link = Path(os.path.normpath(link.parent.resolve() / link.readlink()))
        if not any(map(link.is_relative_to, folders)):
            folders.append(link.parent)
    return tuple(dict.fromkeys(folders))


def _read(path: Path) -> str:
    """Read the end of a file that the command wrote. Empty if there is none."""
    if path.is_symlink() or not path.is_file():  # the command could have swapped it
        return ""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _OUTPUT_KEPT_BYTES))
        return file.read().decode(errors="replace")
