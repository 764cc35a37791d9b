"""Finds skills, and files of theirs, whose text a `history_file` holds in an earlier version."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from pytest_plugin_eval.model.gaps import fits_with_gaps
from pytest_plugin_eval.model.suite import Plugin
from pytest_plugin_eval.model.trace import parse_event
from pytest_plugin_eval.plugin.components import body_of, command_files, skill_files, skill_folders
from pytest_plugin_eval.reading.loose_json import as_object, listed

_BASE_DIRECTORY = re.compile(r"Base directory for this skill: (.+)")
_ARGUMENTS = "\nARGUMENTS: "
_TYPED_COMMAND = re.compile(r"<command-name>/?([^<]+)</command-name>")
# What Claude Code fills in as it loads a skill.
_FILLED_IN = re.compile(r"\$ARGUMENTS(?:\[\d+\])?|\\?\$\w+|\$\{[^}\n]+\}|!`[^`\n]+`|```![^`]*```")
_NUMBERED_LINE = re.compile(r"^ *(\d+)[\t→](.*)$", re.MULTILINE)  # in the result of a Read
_LONG_RESULT_CHARACTERS = 50_000  # such a Read may have been cut short


def outdated_skills(turns: Sequence[dict[str, Any]], plugins: Sequence[Plugin]) -> dict[str, Path]:
    """The name and path of each skill, command or skill's file whose last text here is not today's."""
    outdated = {name: file for name, file, _ in _outdated(turns, plugins)}
    return outdated | {read.name: read.file for read in _outdated_reads(turns, plugins)}


def can_be_brought_up_to_date(file: Path) -> bool:
    """False if Claude Code fills in parts of the skill as it loads it, such as its arguments."""
    return _is_reference(file) or not _FILLED_IN.search(body_of(file))


def with_todays_skills(history: bytes, plugins: Sequence[Plugin]) -> bytes:
    """The transcript with today's text in place of each outdated one. Its other lines stay as they are."""
    lines = history.split(b"\n")
    turns = [parse_event(line) or {} for line in lines]
    for _, file, loaded in _outdated(turns, plugins):
        if can_be_brought_up_to_date(file):
            text = loaded.heading + body_of(file).lstrip("\n")
            if _ARGUMENTS in loaded.text:
                text += f"\n{_ARGUMENTS}{loaded.text.rpartition(_ARGUMENTS)[2]}"
            turn = turns[loaded.turn]
            turn["message"]["content"] = [{"type": "text", "text": text}]
            lines[loaded.turn] = json.dumps(turn, separators=(",", ":")).encode()
    for read in _outdated_reads(turns, plugins):
        read.result["content"] = "\n".join(f"{number}\t{line}" for number, line in read.today.items())
        turns[read.turn].pop("toolUseResult", None)  # a second copy of the old text
        lines[read.turn] = json.dumps(turns[read.turn], separators=(",", ":")).encode()
    return b"\n".join(lines)


class _Loaded(NamedTuple):
    """The text that Claude Code gave the model for a skill."""

    turn: int
    heading: str
    text: str


class _Read(NamedTuple):
    """The result of a Read of a skill's file, and the lines that it would give today, by their numbers."""

    turn: int
    result: dict[str, Any]
    name: str
    file: Path
    today: dict[int, str]


def _outdated(
    turns: Sequence[dict[str, Any]], plugins: Sequence[Plugin]
) -> Iterator[tuple[str, Path, _Loaded]]:
    files: dict[str, Path] = {}
    for plugin in plugins:
        files |= command_files(plugin) | skill_files(plugin)
    for called, loaded in dict(_loaded_texts(turns)).items():
        for name, file in files.items():
            if called in (name, name.partition(":")[2]) and not _is_made_from(loaded.text, body_of(file)):
                yield name, file, loaded


def _loaded_texts(turns: Sequence[dict[str, Any]]) -> Iterator[tuple[str, _Loaded]]:
    """Each skill's name, and the text that Claude Code gave the model for it."""
    calls: dict[str, str] = {}  # the skill that each Skill call asked for, by the call's id
    typed = None  # the /command of the turn before
    for number, turn in enumerate(turns):
        if turn.get("type") not in ("user", "assistant"):
            continue
        text = ""
        for block in listed(as_object(turn.get("message")).get("content")):
            if isinstance(block, str):
                text += block
                continue
            fields = as_object(block)
            text += str(fields.get("text", ""))
            if fields.get("name") == "Skill":
                calls[str(fields.get("id"))] = str(as_object(fields.get("input")).get("skill"))
        name = calls.get(str(turn.get("sourceToolUseID")))
        if turn.get("isMeta"):
            name = name or typed
        heading = _BASE_DIRECTORY.match(text)
        if heading:
            name = name or PurePath(heading[1].strip()).name
            text = text[heading.end() :]
        if name and text and turn["type"] == "user":
            yield name, _Loaded(number, f"{heading[0]}\n\n" if heading else "", text)
        command = _TYPED_COMMAND.search(text)
        typed = command[1] if command else None


def _is_reference(file: Path) -> bool:
    """Whether the file lies in a skill's folder, and is only ever read as it is."""
    for folder in file.parents:
        if folder.name == "commands":
            return False
        if (folder / "SKILL.md").exists():
            return file.name != "SKILL.md"
    return False


def _outdated_reads(turns: Sequence[dict[str, Any]], plugins: Sequence[Plugin]) -> list[_Read]:
    """The last Read of each part of a skill's file, if its result is not today's."""
    places = _skill_places(turns, plugins)
    calls: dict[str, dict[str, Any]] = {}  # the input of each Read, by the call's id
    last: dict[tuple[Path, int, str], _Read] = {}
    for number, turn in enumerate(turns):
        for block in map(as_object, listed(as_object(turn.get("message")).get("content"))):
            if block.get("name") == "Read":
                calls[str(block.get("id"))] = as_object(block.get("input"))
            call = calls.get(str(block.get("tool_use_id")), {})
            found = _skills_file(str(call.get("file_path", "")), places)
            recorded = _numbered_lines(block)
            if found and recorded:
                name, file = found
                today = _todays_lines(file, recorded, call.get("limit"))
                last[file, min(recorded), str(call.get("limit"))] = _Read(number, block, name, file, today)
    return [
        read for read in last.values() if _compared(read.today) != _compared(_numbered_lines(read.result))
    ]


def _skill_places(turns: Sequence[dict[str, Any]], plugins: Sequence[Plugin]) -> dict[str, tuple[str, Path]]:
    """Each skill's name and folder, by the ways in which a history from any machine may give that folder."""
    headings = {called: loaded.heading for called, loaded in _loaded_texts(turns)}
    places = {}
    for plugin in plugins:
        for name, folder in skill_folders(plugin).items():
            places[f"/skills/{folder.name}/"] = places[f"{folder}/"] = (name, folder)
            for called in (name, name.partition(":")[2]):
                for recorded in _BASE_DIRECTORY.findall(headings.get(called, "")):
                    places[f"{recorded.strip()}/"] = (name, folder)
    return places


def _skills_file(path: str, places: dict[str, tuple[str, Path]]) -> tuple[str, Path] | None:
    """What to call the skill's file that was read at this path, and where it is today."""
    for place, (skill, folder) in places.items():
        _, found, rest = path.rpartition(place)
        if found and ".." not in PurePath(rest).parts and os.path.isfile(f"{folder}/{rest}"):
            return f"{skill}'s {rest}", Path(f"{folder}/{rest}")
    return None


def _numbered_lines(result: dict[str, Any]) -> dict[int, str]:
    lines = {}
    for block in listed(result.get("content")):
        text = block if isinstance(block, str) else str(as_object(block).get("text", ""))
        for number, line in _NUMBERED_LINE.findall(text):
            lines[int(number)] = line
    return lines


def _todays_lines(file: Path, recorded: dict[int, str], limit: object) -> dict[int, str]:
    """What the Read that gave `recorded` would give today. That is `recorded` if the file cannot be read."""
    try:
        lines = file.read_bytes().decode("utf-8-sig", "replace").replace("\r\n", "\n").split("\n")
    except OSError:
        return recorded
    first = max(min(recorded), 1)
    lines = lines[first - 1 :]
    if isinstance(limit, int):
        lines = lines[:limit]
    elif sum(map(len, recorded.values())) > _LONG_RESULT_CHARACTERS:
        lines = lines[: len(recorded)]
    return dict(enumerate(lines, first))


def _compared(lines: dict[int, str]) -> list[str]:
    return [line.rstrip() for line in lines.values() if line.strip()]


def _is_made_from(text: str, body: str) -> bool:
    """Whether filling in this body can give this text. Arguments may have been added at its end."""
    text = " ".join(text.rsplit(_ARGUMENTS, 1)[0].split())
    return fits_with_gaps([" ".join(part.split()) for part in _FILLED_IN.split(body)], text)
