"""Finds the results of Read and of commands such as `cat` that hold an earlier text of a plugin's file."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from pytest_plugin_eval.model.suite import Plugin
from pytest_plugin_eval.plugin.components import skill_folders
from pytest_plugin_eval.reading.loose_json import as_object, listed

_NUMBERED_LINE = re.compile(r"^ *(\d+)[\t→](.*)$", re.MULTILINE)  # in the result of a Read
_LONG_RESULT_CHARACTERS = 50_000  # such a Read may have been cut short
_WORD = r"""(?:'[^']*'|"[^"]*"|[^\s'"|;&<>]+)"""
# A command that prints lines of one file, and nothing else.
_SHOWS_A_FILE = re.compile(
    rf"(?P<how>cat|cat -n|(?:head|tail)(?: -n ?| -)?\+?\d*|sed -n '?[\d,$]+p'?"
    rf"|grep(?: -[inEFwABC\d]+)* {_WORD}) +(?P<path>{_WORD})(?: 2>/dev/null)?"
)
_LINE_NUMBER = re.compile(r"^\d+([\t:-]|$)")
_ADDED_TO_OUTPUT = re.compile(r"^(<system-reminder>|Shell cwd was reset to )", re.MULTILINE)
_NOT_THE_WHOLE_OUTPUT = re.compile(
    r"\A\s*(\Z|\(.*no output\)|No matches found|<persisted-output>)|truncated\] \.{3}", re.I
)

_Places = list[tuple[re.Pattern[str], str, Path]]  # how a path may start, its owner's name, and its folder


class Read(NamedTuple):
    """A tool's result, and what that call would give today. That is None if it cannot be told."""

    turn: int
    result: dict[str, Any]
    name: str
    file: Path
    today: str | None


def outdated_reads(
    turns: Sequence[dict[str, Any]], plugins: Sequence[Plugin], recorded_folders: Mapping[str, str]
) -> list[Read]:
    """The last reading of each part of a plugin's file, if its result is not today's."""
    places = _places(plugins, recorded_folders)
    calls: dict[str, dict[str, Any]] = {}  # the input of each, by the call's id
    last: dict[object, Read | None] = {}
    for number, turn in enumerate(turns):
        for block in map(as_object, listed(as_object(turn.get("message")).get("content"))):
            if block.get("name") in ("Read", "Bash"):
                calls[str(block.get("id"))] = as_object(block.get("input"))
            call = calls.get(str(block.get("tool_use_id")), {})
            command = _SHOWS_A_FILE.fullmatch(str(call.get("command", "")).strip())
            found = _plugins_file(command["path"].strip("'\"") if command else call.get("file_path"), places)
            if found is None or block.get("is_error"):
                continue
            read = Read(number, block, *found, today=None)
            if command:
                last[read.file, command["how"]] = _outdated_output(read, command["how"])
            else:
                last[read.file, str(call.get("offset")), str(call.get("limit"))] = _outdated_read(read, call)
    return list(filter(None, last.values()))


def _places(plugins: Sequence[Plugin], recorded_folders: Mapping[str, str]) -> _Places:
    """The ways in which a history from any machine may give each skill's folder, and then each plugin's."""
    of_skills: _Places = []
    of_plugins: _Places = []
    for plugin in plugins:
        # An installed plugin lies in a folder that is named for its version.
        installed = (
            rf".*/\.claude/plugins/(?:[^/]+/){{0,3}}{re.escape(plugin.name)}(?:/[\d.]+|/[\da-f]{{7,}})?"
        )
        roots = [re.escape(str(plugin.path)), installed]
        for name, folder in skill_folders(plugin).items():
            starts = [re.escape(str(folder)), rf".*/skills/{re.escape(folder.name)}"]
            for called in {name, name.partition(":")[2]} & recorded_folders.keys():
                starts.append(re.escape(recorded_folders[called]))
                roots.append(re.escape(recorded_folders[called].removesuffix(f"/skills/{folder.name}")))
            of_skills.append((re.compile(f"(?:{'|'.join(starts)})/"), name, folder))
        if not plugin.is_project:  # its other files are the task's
            of_plugins.append((re.compile(f"(?:{'|'.join(roots)})/"), plugin.name, plugin.path))
    return [*of_skills, *of_plugins]


def _plugins_file(path: object, places: _Places) -> tuple[str, Path] | None:
    """What to call the file that was read at this path, and where it is today."""
    for start, owner, folder in places if isinstance(path, str) else ():
        found = start.match(str(path))
        rest = str(path)[found.end() :] if found else ""
        if rest and {"..", "evals"}.isdisjoint(PurePath(rest).parts) and os.path.isfile(f"{folder}/{rest}"):
            return f"{owner}'s {rest}", Path(f"{folder}/{rest}")
    return None


def _outdated_read(read: Read, call: Mapping[str, Any]) -> Read | None:
    recorded = {int(number): line for number, line in _NUMBERED_LINE.findall(_text_of(read.result))}
    lines = _lines_of(read.file)
    if not recorded or lines is None:
        return None
    first = max(min(recorded), 1)
    lines = lines[first - 1 :]
    if isinstance(call.get("limit"), int):
        lines = lines[: call["limit"]]
    elif sum(map(len, recorded.values())) > _LONG_RESULT_CHARACTERS:
        lines = lines[: len(recorded)]
    if _compared(lines) == _compared(list(recorded.values())):
        return None
    return read._replace(today="\n".join(f"{number}\t{line}" for number, line in enumerate(lines, first)))


def _outdated_output(read: Read, command: str) -> Read | None:
    recorded = _ADDED_TO_OUTPUT.split(_text_of(read.result))[0].replace("\ufeff", "")
    lines = _lines_of(read.file)
    if lines is None or _NOT_THE_WHOLE_OUTPUT.search(recorded):
        return None
    if command == "cat":
        is_same = _compared("\n".join(lines).strip().split("\n")) == _compared(recorded.strip().split("\n"))
        return None if is_same else read._replace(today="\n".join(lines).rstrip())
    today = {"", "--", *map(str.strip, lines)}
    for line in map(str.strip, recorded.split("\n")):
        if line not in today and _LINE_NUMBER.sub("", line).strip() not in today:
            return read
    return None


def _text_of(result: dict[str, Any]) -> str:
    blocks = listed(result.get("content"))
    return "\n".join(
        each if isinstance(each, str) else str(as_object(each).get("text", "")) for each in blocks
    )


def _lines_of(file: Path) -> list[str] | None:
    try:
        return file.read_bytes().decode("utf-8-sig", "replace").replace("\r\n", "\n").split("\n")
    except OSError:
        return None


def _compared(lines: Sequence[str]) -> list[str]:
    return [line.rstrip() for line in lines if line.strip()]
