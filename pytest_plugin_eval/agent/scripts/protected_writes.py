"""Finds what a run's commands may have tried to write, where the sandbox would have refused it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence

from pytest_plugin_eval.agent.scripts.shell_syntax import Command
from pytest_plugin_eval.agent.scripts.started import Script
from pytest_plugin_eval.grading.sandbox_paths import paths_named
from pytest_plugin_eval.model.doubt import Doubt

_WRITE_EACH_ARGUMENT = ("mkdir", "tee", "touch", "chmod", "rm", "mv")
_WRITE_LAST_ARGUMENT = ("cp", "ln", "install", "rsync")
# They write nothing but what their arguments name, and start nothing that is not read as a script.
_PLAIN = frozenset(
    ": . [ [[ } awk basename bash case cat cd cmp command cut date diff dirname done du echo egrep esac "  # noqa: SIM905
    "exit export false fi file find for grep head jq local ls printf pwd read realpath return rg sed set sh "
    "shift sleep sort source stat tail test tr tree true type uniq wc which".split()
)
_GIT_THAT_WRITES_PROTECTED_PATHS = (
    "submodule",
    "lfs",
    "apply",
    "clone",
    "restore",
    "checkout",
    "merge",
    "pull",
)
_CODE_WRITES = re.compile(r"""write_?(text|bytes|File)|appendFile|mkdir|makedirs|open\(.*["'][wax]b?["']""")
_QUOTED_FILE = re.compile(r"""["'`/]([\w-]*(?:\.[\w-]+)+)["'`]""")
_MAX_NAMES = 200
_LONGEST_LINE = 1000
_CODE_CATCHES = re.compile(r"\b(except|catch|suppress)\b")
# The sandbox keeps these read-only too. No grader sees them, but a script may depend on them.
_OUTSIDE_THE_WORKSPACE = re.compile(r"CLAUDE_PLUGIN_DATA|config/plugins/data|(~|HOME\}?)/\.claude/")


def doubts_about_writes(scripts: Iterable[Script], read_only: Sequence[str]) -> list[Doubt]:
    """`read_only` are the files that are protected in this run besides the usual paths."""
    doubts = []
    program = None
    for script in scripts:
        if script.language == "other":
            program = program or script.name
            doubts += _doubts_in_code(script, read_only)
        for command in script.commands:
            if not _is_plain(command):
                program = program or command.program
            for target in _targets(command):
                target = script.expanded(target)
                paths = paths_named(target, read_only)
                doubts += [Doubt("named_path", path) for path in paths]
                if _OUTSIDE_THE_WORKSPACE.search(target):
                    paths = [target[:200]]
                if script.hides_errors_of(command):
                    doubts += [Doubt("hidden_write", path) for path in paths]
    if program:
        doubts.append(Doubt("ran_program", program[:200]))
    return list(dict.fromkeys(doubts))


def files_named(scripts: Iterable[Script]) -> list[str]:
    """The base names of the files that these scripts may write, as far as they spell them out."""
    paths = []
    for script in scripts:
        if script.language == "other" and _CODE_WRITES.search(script.text):
            paths += _QUOTED_FILE.findall(script.text)
        for command in script.commands:
            paths += [script.expanded(target) for target in _targets(command) if target != "/dev/null"]
    names = [name for name in map(os.path.basename, paths) if re.fullmatch(r"[\w.-]*[A-Za-z][\w.-]*", name)]
    return list(dict.fromkeys(names))[:_MAX_NAMES]


def _doubts_in_code(script: Script, read_only: Sequence[str]) -> list[Doubt]:
    if not (_CODE_CATCHES.search(script.text) or script.hides_errors_of(None)):
        return []
    doubts = []
    for line in script.text.splitlines():
        if len(line) < _LONGEST_LINE and _CODE_WRITES.search(line):
            doubts += [Doubt("hidden_write", path) for path in paths_named(line, read_only)]
    return doubts


def _is_plain(command: Command) -> bool:
    """Whether the command writes only paths that its own words spell out."""
    name = os.path.basename(command.program)
    if "xargs" in command.prefix or any(re.search(r"[$*]", target) for target in _targets(command)):
        return False
    if name == "git":
        return not any(word in _GIT_THAT_WRITES_PROTECTED_PATHS for word in command.call)
    if name in _WRITE_LAST_ARGUMENT:  # a folder that is copied may hold anything
        return not any(re.fullmatch(r"-\w*[rRa]\w*", word) for word in command.call)
    if name == "find":
        return not any(word.startswith(("-exec", "-delete")) for word in command.call)
    return not name or name in _PLAIN or name in _WRITE_EACH_ARGUMENT


def _targets(command: Command) -> list[str]:
    """The words that name what the command writes."""
    targets = [target for operator, target in command.redirects if ">" in operator]
    name = os.path.basename(command.program)
    arguments = [word for word in command.call[1:] if not word.startswith("-")]
    if name in _WRITE_EACH_ARGUMENT:
        targets += arguments
    elif name == "sed" and any(word.startswith("-i") for word in command.call):
        targets += arguments[1:]
    elif name in _WRITE_LAST_ARGUMENT and arguments:
        targets.append(arguments[-1])
        for source in arguments[:-1]:  # the last may be a folder
            targets.append(f"{arguments[-1].rstrip('/')}/{os.path.basename(source)}")
    return targets
