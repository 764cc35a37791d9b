"""Tells a hook that could not run on this machine from one that ran and failed.

Claude Code reports only an exit code and what was printed. So this reads the messages with which shells and
interpreters say that something is missing. Those about the agent's own work in the workspace do not count.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.host.links import real
from pytest_plugin_eval.plugin.declared_hooks import commands_of
from pytest_plugin_eval.plugin.project.layout import FOLDER, read_project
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
_SHELLS = ("sh", "bash", "dash", "zsh")


class HookNeeds:
    """Reads the ends of one run's hooks for a program, interpreter, library or script that is not there."""

    def __init__(self, job: Job, workspace: Path) -> None:
        self._job = job
        self._workspace = workspace

    def lacking(self, code: int | None, stderr: str) -> str | None:
        """The line that tells what the hook lacked. None if it ran, however it ended."""
        if code == 1 and stderr.startswith(_CLAUDE_CODE_SAYS):
            return stderr.strip()
        lines = [line.strip() for line in stderr.splitlines() if 0 < len(line.strip()) < _LONGEST_LINE]
        is_about_the_agents_work = False
        for line in lines:
            shell = _SHELL_SAYS.fullmatch(line)
            if shell and (self._is_the_agents(shell["script"]) or self._is_the_agents(shell["name"])):
                is_about_the_agents_work = True
            elif shell and self._is_missing_program(shell, code):
                return line
            if code and self._is_missing_script(line):
                return line
            if code == 1 and _NO_LIBRARY.fullmatch(line) and not self._names_the_agents_file(stderr):
                return line
        if code in _CANNOT_RUN and not is_about_the_agents_work:
            return next(reversed(lines), f"exit {code}")
        return None

    def _is_missing_script(self, line: str) -> bool:
        said = _NO_SCRIPT.fullmatch(line)
        return said is not None and not self._is_the_agents("".join(said.groups("")))

    def _is_missing_program(self, said: re.Match[str], code: int | None) -> bool:
        """Whether a shell did not find a program, and the hook has no plan for that.

        A script often goes on without it and exits 0, as one that reads its input with `jq` does.
        """
        if not said["cause"].endswith("not found"):
            return False
        if code in _CANNOT_RUN:
            return True
        if os.path.basename(said["script"]) in _SHELLS:
            texts = self._declared_commands()
        elif said["line"] and (self._workspace / said["script"]).is_file():
            number = int(said["line"])
            texts = text_or_nothing(self._workspace / said["script"]).split("\n")[number - 1 : number]
        else:
            return False
        name = re.escape(os.path.basename(said["name"]))
        calls = [text for text in texts if re.search(rf"(?<![\w-]){name}(?![\w-])", text)]
        has_fallback = re.compile(rf"{name}.*\|\||\b(if|elif) +(! +)?{name}\b")
        return any(not has_fallback.search(text) for text in calls)

    def _declared_commands(self) -> list[str]:
        commands = []
        for plugin in self._job.plugins:
            commands += commands_of(plugin)
        if self._job.loads_project:
            commands += commands_of(read_project(self._workspace))
        return commands

    def _is_the_agents(self, path: str) -> bool:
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
        return any(self._is_the_agents("".join(groups)) for groups in paths)
