"""Decides whether a script's call of a program that is not installed was part of the script's plan."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence

from pytest_plugin_eval.agent.scripts.shell_syntax import ASSIGNMENT, BUILT_IN, Command, commands_in
from pytest_plugin_eval.agent.scripts.started import Script

# They reach only the user's desktop, and most exist on one system only.
DESKTOP_PROGRAMS = (
    *("osascript", "afplay", "say", "terminal-notifier", "open", "pbcopy", "powershell.exe"),
    *("notify-send", "paplay", "aplay", "spd-say", "xdg-open", "xclip", "wl-copy"),
    *("xsel", "zenity", "kdialog", "dunstify", "ffplay", "mpv", "mpg123", "pw-play", "espeak"),
    *("canberra-gtk-play", "gnome-terminal", "konsole", "xterm", "clip.exe"),
)
PLAIN_NAME = re.compile(r"(/[\w./+-]+/)?[A-Za-z][\w.+-]*")
PROBES = (["--version"], ["-v"], ["-V"], ["version"], ["--help"], ["-h"])
_ONLY_IMPORTS = re.compile(r"\s*(import [\w., ]+|require(\.resolve)?\([^()]+\));?\s*")
_INTERPRETER = re.compile(r"#! ?(?:/usr/bin/env +(?:-S +)?)?(\S+)")
_SCRIPT_NAME = re.compile(r"[\w${}/.-]*/[\w.-]+\.(sh|py|[cm]?js)")
_LIST = re.compile(r"\bfor +\w+ +in +([^;\n]+)|\w=\(([^()]+)\)")
LOOKS_UP = r"(?:command +-[vV]|which|type(?: +-\w+)?|hash|-[xfe]) +[\"']?"


def has_plan_without(name: str, text: str, path: str, line: int | None = None) -> bool:
    """Whether each call of the program in this shell text only probes for it, or has a fallback.

    With `line`, only the calls nearest to it count. `|| true` is no fallback, since nothing does the work.
    """
    if os.path.basename(name) in DESKTOP_PROGRAMS:
        return True
    if _is_one_of_several_tried(name, text, path):
        return True
    script = Script(name="", text=text, language="sh")
    calls = [command for command in script.commands if script.program_of(command) == name]
    if line is not None and calls:
        nearest = min(abs(command.line - line) for command in calls)
        calls = [command for command in calls if abs(command.line - line) == nearest]
    return bool(calls) and all(_is_planned(command, script.commands, path) for command in calls)


def has_plan_without_module(name: str, scripts: Iterable[Script], path: str) -> bool:
    """Whether a script tests for this module, or has a fallback for a Python or Node that fails."""
    for script in scripts:
        if _ONLY_IMPORTS.fullmatch(script.text) and script.file is None and name in script.text:
            return True
        for command in script.commands:
            is_interpreter = os.path.basename(script.program_of(command)).startswith(("python", "node"))
            if is_interpreter and _is_planned(command, script.commands, path):
                return True
    return False


def is_called_in(name: str, text: str) -> bool:
    return any(command.program == name for command in commands_in(text))


def unseen_missing_call(scripts: Sequence[Script], path: str, *, bash_tells: bool) -> str | None:
    """Name a call that would fail unseen: its program is absent, its errors hidden, and nothing tests for it.

    `scripts` are those of one hook. With `bash_tells`, Bash reports the programs that it does not find, so
    its plain calls are left out.
    """
    for script in scripts:
        name = _missing_interpreter(script, path)
        if name and not _is_provided_for(name, scripts):
            return f"{script.name} needs {name}, which is not installed, and the error is hidden"
        for name in called_unseen(script, scripts, path, bash_tells=bash_tells):
            return f"{script.name} calls {name}, which is not installed, and hides the error"
    return None


def called_unseen(script: Script, scripts: Sequence[Script], path: str, *, bash_tells: bool) -> Iterator[str]:
    """The programs of such calls in one of the scripts."""
    for command in script.commands:
        name = script.program_of(command)
        if name in BUILT_IN or not PLAIN_NAME.fullmatch(name) or not script.hides_errors_of(command):
            continue
        is_plain = "/" not in name and all(map(ASSIGNMENT.match, command.prefix))
        if bash_tells and script.language == "bash" and is_plain:
            continue
        if name in DESKTOP_PROGRAMS or shutil.which(name, path=path):
            continue
        if not (_is_planned(command, script.commands, path) or _is_provided_for(name, scripts)):
            yield name


def scripts_started_unseen(script: Script, path: str) -> list[str]:
    """The paths of the scripts that this one starts with errors hidden, and with no test or fallback."""
    words = []
    for command in script.commands:
        if not script.hides_errors_of(command) or _is_planned(command, script.commands, path):
            continue
        has_interpreter = command.program in ("sh", "bash", "python", "python3", "node")
        for word in command.call[1:2] if has_interpreter else command.call[:1]:
            if _SCRIPT_NAME.fullmatch(word) and not re.search(LOOKS_UP + re.escape(word), script.text):
                words.append(word)
    return words


def _missing_interpreter(script: Script, path: str) -> str | None:
    """The program in the `#!` line of a script that is started by that line, with its errors hidden."""
    first_line = _INTERPRETER.match(script.text)
    if not (first_line and script.parent and script.starter and script.hides_errors_of(None)):
        return None
    if os.path.basename(script.starter.program) != script.name or shutil.which(first_line[1], path=path):
        return None
    if _is_planned(script.starter, script.parent.commands, path):
        return None
    return first_line[1]


def _is_one_of_several_tried(name: str, text: str, path: str) -> bool:
    """Whether a loop tries programs until one works, and one of them is installed."""
    if not re.search(r"\b(break|continue|exec|return)\b", text):
        return False
    for programs in lists_in(text):
        if name in programs and any(does_work(program, path) for program in programs):
            return True
    return False


def lists_in(text: str) -> list[list[str]]:
    """The words of each `for` loop and array."""
    return [re.findall(r"[\w./+-]+", in_loop or in_array) for in_loop, in_array in _LIST.findall(text)]


def _is_provided_for(name: str, scripts: Iterable[Script]) -> bool:
    """Whether a script tests for the program, defines it, or adds folders to PATH that may have it."""
    word = rf"{re.escape(name)}(?![\w.-])"
    direct = re.compile(
        rf"{LOOKS_UP}{word}|(?<![\w-]){word} *\(\)|function +{word}|(?<!\w)PATH=|bin/activate"
    )
    for script in scripts:
        if direct.search(script.text):
            return True
        looks_up_a_variable = re.search(rf"{LOOKS_UP}\$", script.text)
        for command in script.commands:
            is_probe = command.program == name and command.call[1:] in PROBES
            is_given = any(name in (each, each.partition("=")[2]) for each in command.words[1:])
            is_assigned = any(each.endswith(f"={name}") for each in command.words)
            if is_probe or (looks_up_a_variable and command.program != name and (is_given or is_assigned)):
                return True
    return False


def _is_planned(command: Command, commands: Iterable[Command], path: str) -> bool:
    if command.call[1:] in PROBES:
        return True
    for other in commands:
        is_alternative = other.statement == command.statement and other.alternative > command.alternative
        if is_alternative and does_work(other.program, path):
            return True
    return False


def does_work(program: str, path: str) -> bool:
    return program not in BUILT_IN and shutil.which(program, path=path) is not None
