"""Finds skills whose text a `history_file` holds in an earlier version."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any

from pytest_plugin_eval.model.suite import Plugin
from pytest_plugin_eval.plugin.components import body_of, command_files, skill_files
from pytest_plugin_eval.reading.loose_json import as_object, listed

_BASE_DIRECTORY = re.compile(r"Base directory for this skill: (.+)")
_TYPED_COMMAND = re.compile(r"<command-name>/?([^<]+)</command-name>")
# What Claude Code fills in as it loads a skill.
_FILLED_IN = re.compile(r"\$ARGUMENTS(?:\[\d+\])?|\\?\$\w+|\$\{[^}\n]+\}|!`[^`\n]+`|```![^`]*```")


def outdated_skills(turns: Sequence[dict[str, Any]], plugins: Sequence[Plugin]) -> dict[str, Path]:
    """The name and file of each skill or command whose last text in these turns is not today's."""
    files: dict[str, Path] = {}
    for plugin in plugins:
        files |= command_files(plugin) | skill_files(plugin)
    outdated = {}
    for called, text in dict(_loaded_texts(turns)).items():
        for name, file in files.items():
            if called in (name, name.partition(":")[2]) and not _is_made_from(text, body_of(file)):
                outdated[name] = file
    return outdated


def _loaded_texts(turns: Sequence[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    """Each skill's name, and the text that Claude Code gave the model for it."""
    calls: dict[str, str] = {}  # the skill that each Skill call asked for, by the call's id
    typed = None  # the /command of the turn before
    for turn in turns:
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
            yield name, text
        command = _TYPED_COMMAND.search(text)
        typed = command[1] if command else None


def _is_made_from(text: str, body: str) -> bool:
    """Whether filling in this body can give this text. Arguments may have been added at its end."""
    text = " ".join(text.rsplit("\nARGUMENTS: ", 1)[0].split())
    first, *others = (" ".join(part.split()) for part in _FILLED_IN.split(body))
    if not others:
        return text == first
    if not text.startswith(first):
        return False
    position = len(first)
    for part in others:
        position = text.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return text.endswith(others[-1])
