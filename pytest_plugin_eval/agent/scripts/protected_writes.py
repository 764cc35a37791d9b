"""Finds what a run's commands may have tried to write, where the sandbox would have refused it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_plugin_eval.agent.scripts.shell_syntax import Command
from pytest_plugin_eval.agent.scripts.started import Script, without_comment_lines
from pytest_plugin_eval.grading.sandbox_paths import paths_named
from pytest_plugin_eval.host.links import is_within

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
_SETS_UP = frozenset({"install", "init", "setup", "add", "config", "enable", "prepare", "husky"})
_CODE_WRITES = re.compile(r"""write_?(text|bytes|File)|appendFile|mkdir|makedirs|open\(.*["'][wax]b?["']""")
_QUOTED_FILE = re.compile(r"""["'`/]([\w-]*(?:\.[\w-]+)+)["'`]""")
_ARGUMENTS = r"\((?:[^()\n]|\((?:[^()\n]|\(\))*\))*\)"  # as in (join(cwd(), "a"))
_CODE_READS = re.compile(
    rf"\b(?:readFileSync|existsSync|require|import|exists|isfile){_ARGUMENTS}"
    rf"|{_ARGUMENTS}\.(?:read_text|read_bytes|exists|is_file)\("
    r"""|\bopen\(["'][^"'\n]*["'](?:, *["']rb?["'])?\)|\bfrom ["'][^"'\n]*["']"""
)
_OWN_FOLDER = r'[^\n;]*dirname[ "-]+\$\{?(0|BASH_SOURCE)'
_ENDS_IN_A_VARIABLE = re.compile(r".*\$(\w+|\{[^{}]*\}|\(\))/?")
_BACKGROUND = re.compile(r"(?<![&>|])&(?![&>])")
_MAX_NAMES = 200
_LONGEST_LINE = 1000
_CODE_CATCHES = re.compile(r"\b(except|catch|suppress)\b")
# The sandbox keeps these read-only too. No grader sees them, but a script may depend on them.
_OUTSIDE_THE_WORKSPACE = re.compile(r"CLAUDE_PLUGIN_DATA|config/plugins/data|(~|HOME\}?)/\.claude/")


def program_that_may_write(scripts: Iterable[Script]) -> str | None:
    """A program that may have tried any path, or passed one over since a placeholder stood there."""
    for script in scripts:
        if script.language == "other":
            return script.name[:200]
        for command in script.commands:
            if not _is_plain(command):
                return command.program[:200] or script.name
    return None


def hidden_writes(scripts: Iterable[Script], read_only: Sequence[str], roots: Sequence[Path]) -> list[str]:
    """The protected paths that scripts write with their errors hidden, for a sandbox that reports no writes.

    `read_only` are the files that this run protects besides the usual paths, and `roots` its plugins.
    """
    paths = []
    for script in scripts:
        if script.language == "other":
            paths += _written_by_code(script, read_only)
        for command in filter(script.hides_errors_of, script.commands):
            for word in _targets(command):
                target = script.expanded(word)
                if _OUTSIDE_THE_WORKSPACE.search(target):
                    paths.append(target[:200])
                elif _is_beside_a_plugins_script(word, command.line, script, roots):
                    paths.append(f"{os.path.basename(target)[:200]} beside {script.name}")
                else:
                    paths += paths_named(target, read_only) or _may_be_computed(target, script, read_only)
    return list(dict.fromkeys(paths))


def silenced_installer(scripts: Iterable[Script]) -> str | None:
    """A call such as `husky init` whose errors were hidden. It may write paths that nothing names."""
    for script in scripts:
        for command in filter(script.hides_errors_of, script.commands):
            is_shown = command.redirects == [("2>&", "1")]
            sets_up = not _SETS_UP.isdisjoint(command.call[:4])
            if sets_up and not (is_shown or _is_plain(command) or command.program.startswith("pip")):
                return " ".join(command.call[:4])[:200]
    return None


def _may_be_computed(target: str, script: Script, read_only: Sequence[str]) -> list[str]:
    """A target that ends in a variable may be any protected path that the script or its callers name."""
    if not _ENDS_IN_A_VARIABLE.fullmatch(target):
        return []
    return _named_anywhere(script, read_only)


def _named_anywhere(script: Script, read_only: Sequence[str]) -> list[str]:
    return paths_named("\n".join(without_comment_lines(each.text) for each in script.lineage), read_only)


def _is_beside_a_plugins_script(target: str, line: int, script: Script, roots: Sequence[Path]) -> bool:
    if script.file is None or not is_within(script.file, roots) or not target.startswith("$"):
        return False
    variable = re.match(r"\$\{?(\w+)", target)
    if variable:
        return bool(re.search(rf"\b{variable[1]}={_OWN_FOLDER}", script.text))
    return bool(re.search(f">{_OWN_FOLDER}", "".join(script.text.split("\n")[line - 1 : line])))


def files_named(scripts: Iterable[Script]) -> list[str]:
    """The base names of the files that these scripts may write, as far as they spell them out."""
    paths = []
    for script in scripts:
        if script.language == "other" and _CODE_WRITES.search(script.text):
            paths += _QUOTED_FILE.findall(_CODE_READS.sub("", script.text))
        for command in script.commands:
            paths += [script.expanded(target) for target in _targets(command) if target != "/dev/null"]
    names = [name for name in map(os.path.basename, paths) if re.fullmatch(r"[\w.-]*[A-Za-z][\w.-]*", name)]
    return list(dict.fromkeys(names))[:_MAX_NAMES]


def files_named_in_background(scripts: Iterable[Script]) -> list[str]:
    """As `files_named`, for only the lines that a shell does not wait for, and what they start."""
    parts = []
    for script in scripts:
        if any(map(_was_started_in_background, script.lineage)):
            parts.append(script)
        elif script.language != "other":
            parts.append(replace(script, text="\n".join(filter(_BACKGROUND.search, script.text.split("\n")))))
    return files_named(parts)


def _was_started_in_background(script: Script) -> bool:
    if script.parent is None or script.starter is None:
        return False
    number = script.starter.line
    return any(map(_BACKGROUND.search, script.parent.text.split("\n")[number - 1 : number]))


def _written_by_code(script: Script, read_only: Sequence[str]) -> list[str]:
    if not (_CODE_CATCHES.search(script.text) or script.hides_errors_of(None)):
        return []
    if not any(len(line) < _LONGEST_LINE and _CODE_WRITES.search(line) for line in script.text.splitlines()):
        return []
    return _named_anywhere(script, read_only)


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
