"""Tells a hook that could not run on this machine from one that ran and failed.

Claude Code reports only an exit code and what was printed. So this reads the messages with which shells and
interpreters say that something is missing. Those about the agent's own work in the workspace do not count.
"""

from __future__ import annotations

import functools
import os
import re

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.scripts.missing_programs import has_plan_without, is_called_in
from pytest_plugin_eval.agent.scripts.of_run import hooks_of_job
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.links import real
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.mocks.programs.places import Places
from pytest_plugin_eval.plugin.declared_hooks import CommandHook
from pytest_plugin_eval.plugin.project.layout import FOLDER
from pytest_plugin_eval.reading.documents import text_or_nothing

_CANNOT_RUN = (126, 127)  # as exit codes
_LONGEST_LINE = 1000
_CLAUDE_CODE_SAYS = ("Failed to run: ", "Error occurred while executing hook command: ")
# As in `/bin/sh: 1: jq: not found` and `/plugin/check.sh: line 3: jq: command not found`.
_SHELL_SAYS = re.compile(
    r"(?P<script>[^:]+): (?:(?:line )?(?P<line>\d+): )?(?:exec: )?(?P<name>[^:]+): "
    r"(?P<cause>(?:command )?not found|No such file or directory|Permission denied)"
)
_NO_SCRIPT = re.compile(
    r"\S+: can't open file '(.+)': \[Errno 2\].*|\S*sh: 0: (?:cannot|Can't) open (.+?)(?:: No such file)?"
    r"|Error: Cannot find module '(/.+)'"
)
_NO_LIBRARY = re.compile(
    r"ModuleNotFoundError: No module named .+|\S*python[\d.]*: No module named .+"
    r"|Error(?: \[ERR_MODULE_NOT_FOUND\])?: Cannot find (?:module|package) '[^./].*"
)
_NO_DOWNLOAD = re.compile(  # by uv or npx
    r"(?:error|cause|Caused by): Failed to fetch: `?http.*|(?:.|error:) Failed to download .*"
    r"|npm (?:error|ERR!) (?:(?:network )?request to http.* failed.*|npx canceled due to missing packages.*)"
)
_PYTHON_MODULE = re.compile(r"No module named '?(\w+)")
_SHELLS = ("sh", "bash", "dash", "zsh")


class HookNeeds:
    """Reads the ends of one run's hooks for a program, interpreter, library or script that is not there."""

    def __init__(self, job: Job, folder: RunFolder) -> None:
        self._job = job
        self._folder = folder
        self._workspace = folder.workspace

    @functools.cached_property
    def hooks(self) -> list[CommandHook]:
        return hooks_of_job(self._job, self._workspace)

    @functools.cached_property
    def path(self) -> str:
        """Where hooks find programs."""
        stand_ins = Places.of(self._folder, for_hooks=True).bin
        own = [str(plugin.path / "bin") for plugin in self._job.plugins]
        return os.pathsep.join([str(stand_ins), *own, environment.inherited().get("PATH", os.defpath)])

    def lacking(self, code: int | None, stderr: str) -> str | None:
        """The line that tells what the hook lacked. None if it ran, however it ended."""
        if code == 1 and stderr.startswith(_CLAUDE_CODE_SAYS):
            return stderr.strip()
        lines = [line.strip() for line in stderr.splitlines() if 0 < len(line.strip()) < _LONGEST_LINE]
        is_about_the_agents_work = False
        for line in lines:
            shell = _SHELL_SAYS.fullmatch(line)
            if shell and (self.is_the_agents(shell["script"]) or self.is_the_agents(shell["name"])):
                is_about_the_agents_work = True
            elif shell and self._is_missing_program(shell, code):
                return line
            if code and (self._is_missing_script(line) or _NO_DOWNLOAD.fullmatch(line)):
                return line
            if code == 1 and self._is_missing_library(line, stderr):
                return line
        if code in _CANNOT_RUN and not is_about_the_agents_work:
            return next(reversed(lines), f"exit {code}")
        return None

    def _is_missing_script(self, line: str) -> bool:
        said = _NO_SCRIPT.fullmatch(line)
        return said is not None and not self.is_the_agents("".join(said.groups("")))

    def _is_missing_program(self, said: re.Match[str], code: int | None) -> bool:
        """Whether a shell did not find a program, and the hook has no plan for that.

        A script often goes on without it and exits 0, as one that reads its input with `jq` does.
        """
        if not said["cause"].endswith("not found"):
            return False
        if code in _CANNOT_RUN:
            return True
        name = said["name"]
        if os.path.basename(said["script"]) in _SHELLS:
            texts = [hook.command for hook in self.hooks if is_called_in(name, hook.command)]
            return any(not has_plan_without(name, text, self.path) for text in texts)
        if said["line"] and (self._workspace / said["script"]).is_file():
            text = text_or_nothing(self._workspace / said["script"])
            return is_called_in(name, text) and not has_plan_without(name, text, self.path, int(said["line"]))
        return False

    def _is_missing_library(self, line: str, stderr: str) -> bool:
        if not _NO_LIBRARY.fullmatch(line) or self._names_the_agents_file(stderr):
            return False
        module = _PYTHON_MODULE.search(line)
        return module is None or not self._is_the_agents_module(module[1])

    def _is_the_agents_module(self, name: str) -> bool:
        """Whether the workspace has a module or package of this name, or the case asks for one."""
        for pattern in (f"{name}.py", f"{name}/**/*.py", f"*/{name}.py", f"*/{name}/__init__.py"):
            if any(self.is_the_agents(str(file)) for file in self._workspace.glob(pattern)):
                return True
        as_code = rf"\b{name}(\.py\b|/|`? (module|package)\b)|\b(module|package)( called| named)? `?{name}\b"
        return bool(re.search(as_code, self._job.case.prompt))

    def is_the_agents(self, path: str) -> bool:
        """Whether it is a file of the workspace, and no part of a project or of a fixture's `.claude/`."""
        if "/" not in path and "." not in path:  # a program on PATH
            return False
        file = real(self._workspace / path.replace("\0", ""))
        if not file.is_relative_to(real(self._workspace)):
            return False
        name = file.relative_to(real(self._workspace))
        if self._job.loads_project and FOLDER in name.parts:
            return False
        if "/" not in path and not os.path.exists(file) and not name.suffix[1:].isalpha():  # `python3.12`
            return False
        for project in self._job.projects:
            was_left_out = os.path.exists(project.root / name) and not os.path.exists(file)
            if was_left_out or str(name) in project.names:
                return False
        return True

    def _names_the_agents_file(self, stderr: str) -> bool:
        """Whether a traceback goes through the workspace, as when a hook runs the agent's code."""
        paths = re.findall(r'File "([^"<]+)"|^- (/.+)$|imported from (/.+)$', stderr, re.MULTILINE)
        return any(self.is_the_agents("".join(groups)) for groups in paths)
