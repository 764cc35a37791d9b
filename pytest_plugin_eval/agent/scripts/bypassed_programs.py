"""Notices a call that went past a program's stand-in, by a full path or with a PATH of its own."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable

from pytest_plugin_eval.agent.scripts.shell_syntax import ASSIGNMENT, Command
from pytest_plugin_eval.agent.scripts.started import Script

# A stand-in's own path, as `which` gives it, is in the run's folder.
_REAL_FOLDER = r"/(?![\w.@+/-]{0,300}/run/)(?:[\w.@+-]+/){0,20}s?bin/"
_OLD_PATH = re.compile(r"\$\{?\w*PATH\b", re.IGNORECASE)
_LOGIN_OPTION = re.compile(r"-[a-z]*l[a-z]*|--login")
# In Python or JavaScript: PATH is given a text, or a process is given only the variables that are listed.
_CODE_SETS_PATH = re.compile(r"""\bPATH["']?\]?\s*[:=]\s*f?["'`](/[^"'`]*)["'`](\s*\+)?""")
_CODE_CLEARS_VARIABLES = re.compile(r"\benv\s*[=:]\s*\{(?![^}]*(?:PATH|\*\*|\.\.\.))[^}]{0,500}\}\s*[,)}]")


def program_bypassed(names: Collection[str], scripts: Iterable[Script]) -> str | None:
    """Say how one of these programs was first called past its stand-in."""
    for script in scripts:
        for name in sorted(names):
            if name not in script.text:
                continue
            how = _by_full_path(name, script) or _with_own_path(name, script)
            if how:
                return f"{script.name} calls {how}"
    return None


def _by_full_path(name: str, script: Script) -> str | None:
    full_path = rf"{_REAL_FOLDER}{re.escape(name)}"
    asks_path = re.search(rf"""(command -v|which)\W+{re.escape(name)}\b""", script.text)
    found = []
    if script.language == "other":
        found = re.findall(
            rf"""(?:[(\[=,:]|\bor|^)[ \t]{{0,40}}f?["'`]({full_path})["'` ]""", script.text, re.MULTILINE
        )
        if asks_path:  # the full path is for a machine that does not have the program on PATH
            found = []
    for command in script.commands:
        program = script.expanded(script.program_of(command))
        if re.fullmatch(full_path, program) and not (asks_path and program != command.program):
            found.append(program)
        elif command.program == "for" and not asks_path:  # a list of places to try
            found += [word for word in command.call if re.fullmatch(full_path, word) and os.path.exists(word)]
        elif "-exec" in command.call:
            found += [word for word in command.call[2:] if re.fullmatch(full_path, word)]
    if found:
        return f"{found[0]} by its full path"
    return None


def _with_own_path(name: str, script: Script) -> str | None:
    if script.language == "other":
        is_called = re.search(rf"""[(\[]\s*f?["'`]{re.escape(name)}["'` ]""", script.text)
        if is_called and _has_own_path(name, script, None):
            return f"{name} with a PATH of its own"
    for command in script.commands:
        if script.program_of(command) == name and _has_own_path(name, script, command):
            return f"{name} with a PATH of its own"
    return None


def _has_own_path(name: str, script: Script, call: Command | None) -> bool:
    """Whether the stand-in is off PATH, or behind the real program, when the script makes this call."""
    if script.language == "other":
        for value, is_extended in _CODE_SETS_PATH.findall(script.text):
            is_extended = is_extended or "PATH" in value
            if not is_extended or _has_program(value, name):
                return True
        if _CODE_CLEARS_VARIABLES.search(script.text):
            return True
    for command in script.commands:
        if command is call:
            if _clears_path(command) or _sets_path(command.prefix, name):
                return True
            break
        if command.program in ("", "export") and _sets_path(command.words, name):
            return True
    return script.parent is not None and _has_own_path(name, script.parent, script.starter)


def _clears_path(command: Command) -> bool:
    prefix = f" {' '.join(command.prefix)} "
    if re.search(r"env( -i| -| --ignore-environment| -u PATH) | command -p | sudo ", prefix):
        return not _OLD_PATH.search(prefix)
    is_shell = os.path.basename(command.program) in ("sh", "bash", "zsh")
    return is_shell and any(map(_LOGIN_OPTION.fullmatch, command.call[1:2]))


def _sets_path(words: Iterable[str], name: str) -> bool:
    for word in filter(ASSIGNMENT.match, words):
        if word.startswith("PATH="):
            ahead, *rest = _OLD_PATH.split(word.removeprefix("PATH="), maxsplit=1)
            if not rest or _has_program(ahead, name):
                return True
    return False


def _has_program(folders: str, name: str) -> bool:
    for folder in folders.split(":"):
        if folder.startswith("/") and "/run/" not in folder and os.path.isfile(os.path.join(folder, name)):
            return True
    return False
