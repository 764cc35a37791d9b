"""Finds the plugin's skills and files whose text a `history_file` holds in an earlier version."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from pytest_plugin_eval.model.gaps import fits_with_gaps
from pytest_plugin_eval.model.suite import Plugin
from pytest_plugin_eval.model.trace import parse_event
from pytest_plugin_eval.plugin.components import body_of, command_files, skill_files
from pytest_plugin_eval.reading.loose_json import as_object, listed
from pytest_plugin_eval.suite.lint.history_reads import outdated_reads

_BASE_DIRECTORY = re.compile(r"Base directory for this skill: (.+)")
_ARGUMENTS = "\nARGUMENTS: "
_TYPED_COMMAND = re.compile(r"<command-name>/?([^<]+)</command-name>")
# What Claude Code fills in as it loads a skill.
_FILLED_IN = re.compile(r"\$ARGUMENTS(?:\[\d+\])?|\\?\$\w+|\$\{[^}\n]+\}|!`[^`\n]+`|```![^`]*```")


class Outdated(NamedTuple):
    """A file of the plugin whose last text in a history is not today's."""

    file: Path
    can_be_replaced: bool


def outdated_skills(turns: Sequence[dict[str, Any]], plugins: Sequence[Plugin]) -> dict[str, Outdated]:
    """Each such skill, command or other file, by the name that a message gives it."""
    outdated = {
        name: Outdated(file, _is_loaded_as_it_is(file)) for name, file, _ in _outdated(turns, plugins)
    }
    for read in outdated_reads(turns, plugins, _recorded_folders(turns)):
        outdated[read.name] = Outdated(read.file, read.today is not None)
    return outdated


def _is_loaded_as_it_is(file: Path) -> bool:
    """False if Claude Code fills in parts of the skill as it loads it, such as its arguments."""
    return not _FILLED_IN.search(body_of(file))


def _recorded_folders(turns: Sequence[dict[str, Any]]) -> dict[str, str]:
    """Where each skill was when the history was recorded, by the name that it was called by."""
    folders = {}
    for called, loaded in _loaded_texts(turns):
        for folder in _BASE_DIRECTORY.findall(loaded.heading):
            folders[called] = folder.strip()
    return folders


def with_todays_skills(history: bytes, plugins: Sequence[Plugin]) -> bytes:
    """The transcript with today's text in place of each outdated one. Its other lines stay as they are."""
    lines = history.split(b"\n")
    turns = [parse_event(line) or {} for line in lines]
    for _, file, loaded in _outdated(turns, plugins):
        if _is_loaded_as_it_is(file):
            text = loaded.heading + body_of(file).lstrip("\n")
            if _ARGUMENTS in loaded.text:
                text += f"\n{_ARGUMENTS}{loaded.text.rpartition(_ARGUMENTS)[2]}"
            turn = turns[loaded.turn]
            turn["message"]["content"] = [{"type": "text", "text": text}]
            lines[loaded.turn] = json.dumps(turn, separators=(",", ":")).encode()
    for read in outdated_reads(turns, plugins, _recorded_folders(turns)):
        if read.today is None:
            continue
        read.result["content"] = read.today
        turns[read.turn].pop("toolUseResult", None)  # a second copy of the old text
        lines[read.turn] = json.dumps(turns[read.turn], separators=(",", ":")).encode()
    return b"\n".join(lines)


class _Loaded(NamedTuple):
    """The text that Claude Code gave the model for a skill."""

    turn: int
    heading: str
    text: str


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


def _is_made_from(text: str, body: str) -> bool:
    """Whether filling in this body can give this text. Arguments may have been added at its end."""
    text = " ".join(text.rsplit(_ARGUMENTS, 1)[0].split())
    return fits_with_gaps([" ".join(part.split()) for part in _FILLED_IN.split(body)], text)
