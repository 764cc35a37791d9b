"""Runs a command that an agent may have written, as a scripted Bash call in Claude Code's sandbox."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import shlex
import shutil
import stat
import sys
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.model_source import ScriptedModel
from pytest_plugin_eval.agent.runner import Prepared, Runner
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.python.absent_tools import absent_modules, absent_programs
from pytest_plugin_eval.grading.python.own_scripts import check_own_script, holds_the_runs_code
from pytest_plugin_eval.host.binary import find_claude
from pytest_plugin_eval.host.links import links_out_of, real
from pytest_plugin_eval.host.operating_system import sandbox_advice
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.files import Files
from pytest_plugin_eval.model.grants import Grants, Rule
from pytest_plugin_eval.model.run import ExecResult, Run
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.reading.documents import text_or_nothing
from pytest_plugin_eval.scripted.script import Script, call, say

MAX_EXEC_SECONDS = 540  # Claude Code's Bash tool allows ten minutes
_TIMED_OUT = 124
_START_UP_SECONDS = 30
_OUTPUT_KEPT_BYTES = 1 << 20
_ONE_AT_A_TIME = threading.Lock()  # a runner has one folder, and a grader may use threads
# Until its index is refreshed, commands such as `git diff-index` take each copied file for a changed one.
_REFRESH_GIT = "[ -d .git ] && git update-index -q --refresh >/dev/null 2>&1"
# Inside the sandbox. Python, since `timeout` is not on every system.
_LAUNCHER = f"""
import os, subprocess, sys
out, seconds, *command = sys.argv[1:]
paths = [word.partition("::")[0].rpartition("=")[2] for word in command]
unseen = [path for path in paths if os.path.isabs(path) and not os.access(path, os.R_OK)]
with open(out + "/stdout", "wb") as stdout, open(out + "/stderr", "wb") as stderr:
    streams = dict(stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
    try:
        code = subprocess.run(command, timeout=float(seconds), **streams).returncode
    except subprocess.TimeoutExpired:
        code = {_TIMED_OUT}
    except OSError as error:
        stderr.write(str(error).encode())
        code = 127
with open(out + "/unseen", "wb") as file:
    file.write(b"\\0".join(map(os.fsencode, unseen)))
with open(out + "/code", "w") as file:
    file.write(str(code))
"""


def execute(
    runner: Runner, hidden: Sequence[Path], run: Run, command: Sequence[str], timeout_seconds: float
) -> ExecResult:
    """Run a grader's command on a copy of the run's workspace.

    A program that this machine lacks is no fault of the run, so that raises `UserError`.
    """
    with _ONE_AT_A_TIME:
        result = _execute(runner, hidden, run, command, timeout_seconds)
    if not result:
        _check_installed(run, command, result)
        _check_own_scripts(run, result)
    return result


def _check_installed(run: Run, command: Sequence[str], result: ExecResult) -> None:
    is_missing = result.returncode == 127 and result.stderr.startswith(f"[Errno {errno.ENOENT}]")
    if is_missing and os.sep not in command[0]:
        raise UserError(f"run.exec found no program {command[0]}; install it, or put it on PATH")
    path = os.path.normpath(command[0])
    if is_missing and path in run.files.after and run.files.names_its_place(path):
        raise UserError(f"run.exec cannot reach the Python behind {command[0]}; install it, or use `python`")
    output = result.stdout + result.stderr
    if os.path.basename(command[0]) in ("sh", "bash", "zsh"):
        for program in absent_programs("\n".join(command[2:3])):
            if f"{program}: command not found" in output or f"{program}: not found" in output:
                raise UserError(f"run.exec found no program {program}; install it, or put it on PATH")
    for module in absent_modules([" ".join(command), *command, *_scripts_of_the_grader(run).values()]):
        if re.search(rf"No module named '?{module}(?![\w.])", output):
            raise UserError(f"run.exec found no module {module}; install it beside pytest")
    refused = re.search(r"pytest.*: error: unrecognized arguments: (\S+)", result.stderr)
    if refused and refused[1] in command:
        raise UserError(f"run.exec: pytest has no option {refused[1]}; correct it, or install its plugin")


def _check_own_scripts(run: Run, result: ExecResult) -> None:
    output = result.stdout + result.stderr
    for name, text in _scripts_of_the_grader(run).items():
        if name in output and not holds_the_runs_code(text, run.trace):
            check_own_script(name, text, output)


def _scripts_of_the_grader(run: Run) -> dict[str, str]:
    """The texts of the Python files that the grader has added to its copy of the workspace, by path."""
    copy = _graders_copy(run)
    if copy is None:
        return {}
    files = {str(file.relative_to(copy)): file for file in copy.rglob("*.py")}
    return {name: text_or_nothing(file) for name, file in files.items() if name not in run.files.after}


def _copy_with_linked_files(source: Path, target: Path, files: Files) -> None:
    """The sandbox would hide the targets of the grader's own links, so those are copied."""
    shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
    for file in (target / path for path in filter(files.names_its_place, files.after)):
        if file.is_file() and real(file) == real(target) / file.relative_to(target):
            content = file.read_bytes()
            if os.fsencode(source) in content:
                file.chmod(file.stat().st_mode | stat.S_IWUSR)
                file.write_bytes(content.replace(os.fsencode(source), os.fsencode(target)))
    for link in filter(Path.exists, links_out_of(source)):
        name = str(link.relative_to(source))
        if name in files.after and files.names_its_place(name):  # the Python of a venv
            continue
        copied = target / name
        copied.unlink()
        if link.is_dir():
            shutil.copytree(link, copied, symlinks=True)
        else:
            shutil.copy(link, copied)


def _graders_copy(run: Run) -> Path | None:
    """`run.workspace`, if the grader has asked for it, and so may have put its own files there."""
    return run.workspace if "workspace" in vars(run) else None


def _execute(
    runner: Runner, hidden: Sequence[Path], run: Run, command: Sequence[str], timeout_seconds: float
) -> ExecResult:
    if not 0 < timeout_seconds <= MAX_EXEC_SECONDS:
        raise UserError(f"run.exec: timeout_seconds must be above 0 and at most {MAX_EXEC_SECONDS}")
    out = runner.folder.tmp
    # In Claude Code's own workspace the sandbox would add placeholder files, and protect some paths.
    workspace = out / "workspace"
    copy = _graders_copy(run)
    if copy:
        command = [word.replace(str(copy), str(workspace)) for word in command]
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
        workspace.mkdir()
        if copy:
            _copy_with_linked_files(copy, workspace, run.files)
        else:
            run.files.write_to(workspace)
        (out / "launch").write_text(f"cd {shlex.quote(str(workspace))}\n{_REFRESH_GIT}\nexec {launch}\n")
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
    for unseen in _read(out / "unseen").split("\0"):
        if int(code) and os.path.exists(unseen):
            raise UserError(
                f"run.exec cannot read {unseen}, which the sandbox hides; "
                "copy it into run.workspace first, and name it there"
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
