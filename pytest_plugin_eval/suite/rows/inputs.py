"""What a row of an eval file gives the agent: its prompt, and the files in its workspace."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from pytest_plugin_eval.errors import Problem
from pytest_plugin_eval.model.replies import SetReply
from pytest_plugin_eval.model.reply_rules import MOST_REPLIES
from pytest_plugin_eval.reading.documents import Document
from pytest_plugin_eval.reading.folders import names_in
from pytest_plugin_eval.suite.draft import path_in
from pytest_plugin_eval.suite.rows.dialects import PROMPT_KEYS, WrittenRow
from pytest_plugin_eval.suite.rows.turns import REPLY_KEYS, TURN_KEYS, replies_under

_FILE_KEYS = ("files", "input_files", "fixtures", "fixture")
_CONTEXT_KEYS = ("context", "input", "inputs")
INPUT_KEYS = (*_FILE_KEYS, *_CONTEXT_KEYS, *TURN_KEYS, *REPLY_KEYS, "scaffold", "baseline_prompt")
# A run without these would be scored on another task than the one that the author wrote.
NOT_SUPPORTED = (
    "setup",
    "setup_script",
    "setup_commands",
    "prep",
    "pre_test_setup",
    "test_prerequisites",
    "preconditions",
    "history",
    "chat_history",
    "conversation_history",
    "prior_turns",
    "system",
    "system_prompt",
)


@dataclass(kw_only=True)
class Inputs:
    """What the agent is given, and what is wrong with the parts that could not be read."""

    prompt: str = ""
    baseline_prompt: str | None = None
    replies: tuple[SetReply, ...] | None = None
    copied: dict[str, Path] = field(default_factory=dict)  # by workspace path
    inline: dict[str, str] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


def inputs_of(document: Document, row: WrittenRow, roots: list[Path], eval_dir: Path) -> Inputs:
    """A file is taken from the first of `roots` that has it."""
    inputs = Inputs()
    fields = row.fields
    for key in NOT_SUPPORTED:
        if key in fields:
            inputs.problems.append(document.problem(cannot_be_played(key), *row.keys_to(key)))
    _add_replies(inputs, document, row)
    try:
        inputs.copied |= _scaffold_files(fields.get("scaffold"), document.path, eval_dir)
    except ValueError as error:
        inputs.problems.append(document.problem(str(error), *row.keys_to("scaffold")))

    paths = []
    for key in _FILE_KEYS:
        for index, entry in enumerate(_file_entries(fields.get(key, []))):
            try:
                paths.append(_add_file(inputs, entry, roots, document.path))
            except ValueError as error:
                inputs.problems.append(document.problem(f"file {error}", *row.keys_to(key), index))
    names = {*inputs.copied, *inputs.inline}
    for name in inputs.inline:
        if any(other.startswith(f"{name}/") or name.startswith(f"{other}/") for other in names):
            message = f"file {name!r} needs one name for both a file and a folder; rename one"
            inputs.problems.append(document.problem(message, *row.keys_to("files")))

    if not row.prompt:
        inputs.problems.append(_no_prompt(document, row))
    inputs.prompt = _whole_prompt(row.prompt, row, paths)
    baseline_prompt = fields.get("baseline_prompt")
    if isinstance(baseline_prompt, str) and baseline_prompt.strip():
        inputs.baseline_prompt = _whole_prompt(baseline_prompt.strip(), row, paths)
    elif baseline_prompt is not None:
        message = "'baseline_prompt' must be a text that is not blank"
        inputs.problems.append(document.problem(message, *row.keys_to("baseline_prompt")))
    return inputs


def cannot_be_played(key: str) -> str:
    """The message for a key in `NOT_SUPPORTED`."""
    return f"{key!r} cannot be played from this file; use 'files', or write a case folder"


def _add_replies(inputs: Inputs, document: Document, row: WrittenRow) -> None:
    for key in (*TURN_KEYS, *REPLY_KEYS):
        if key not in row.fields:
            continue
        try:
            if inputs.replies is not None:
                raise ValueError("another key lists the user's messages too; keep one")
            inputs.replies = tuple(map(SetReply, replies_under(key, row.fields[key], row.prompt)))
            if len(inputs.replies) > MOST_REPLIES:
                raise ValueError(f"the limit is {MOST_REPLIES} replies; split the entry")
        except ValueError as error:
            message = f"{key!r} cannot be played from this file: {error}"
            inputs.problems.append(document.problem(message, *row.keys_to(key)))


def _whole_prompt(prompt: str, row: WrittenRow, paths: list[str]) -> str:
    """The prompt, then the row's context, then its files unless the prompt names them all."""
    parts = [prompt]
    for key in _CONTEXT_KEYS:
        value = row.fields.get(key)
        if value is None or key == row.prompt_key:
            continue
        if not isinstance(value, str):
            value = json.dumps(value, ensure_ascii=False, default=str)
        parts.append(f"{key.capitalize()}: {value.strip()}")
    if not all(_names_file(prompt, path) for path in paths):
        parts.append("\n- ".join(["Input files:", *dict.fromkeys(paths)]))
    return "\n\n".join(parts)


def _scaffold_files(written: object, evals_file: Path, eval_dir: Path) -> dict[str, Path]:
    """`scaffold: web` starts the workspace as a copy of `scaffolds/web/`."""
    if written is None:
        return {}
    for scaffolds in (evals_file.parent / "scaffolds", eval_dir / "scaffolds"):
        if not isinstance(written, str) or written not in names_in(scaffolds):
            continue
        folder = scaffolds / written
        if folder.is_dir() and not evals_file.resolve().is_relative_to(folder.resolve()):
            return _files_at(folder, folder)
    if written in ("empty", "none"):
        return {}
    raise ValueError(
        "'scaffold' cannot be played from this file; name a folder in scaffolds/, use 'files', "
        "or write a case folder"
    )


def _files_at(path: Path, root: Path) -> dict[str, Path]:
    """This file, or those below this folder, by their paths from `root`."""
    files = {}
    for file in (path, *sorted(path.rglob("*"))):
        if os.path.isfile(file):
            files[file.relative_to(root).as_posix()] = file
    return files


def _no_prompt(document: Document, row: WrittenRow) -> Problem:
    for key in PROMPT_KEYS:
        if row.has_key(key):
            return document.problem(f"{key!r} must be a text that is not blank", *row.keys_to(key))
    found = ", ".join(row.fields) or "nothing"
    return document.problem(f"this entry has no 'prompt' (it has {found}); add one", *row.keys)


def _names_file(prompt: str, path: str) -> bool:
    """A bare word such as `data` may be in the prompt by chance."""
    return "." in path and bool(re.search(rf"(?<![\w/.-]){re.escape(path)}(?![\w/-])", prompt))


def _file_entries(value: object) -> list[object]:
    if isinstance(value, list):
        return value
    if isinstance(value, dict) and "path" not in value:
        return [{"path": path, "content": content} for path, content in value.items()]
    return [value]


def _add_file(inputs: Inputs, entry: object, roots: list[Path], evals_file: Path) -> str:
    """Returns its path in the workspace."""
    written = entry
    if isinstance(entry, dict):
        written = entry.get("path", entry.get("name", entry.get("filename")))
        content = entry.get("content", entry.get("contents"))
        unknown = entry.keys() - {"path", "name", "filename", "content", "contents", "description", "type"}
        if unknown or not isinstance(content, str | None):
            written = None
        elif isinstance(written, str) and content is not None:
            name = _workspace_name(written)
            inputs.inline[name] = content
            return name
    if not isinstance(written, str) or not written.strip():
        raise ValueError('must be a path, or {"path": "...", "content": "..."} with text in both')
    root = next((root for root in roots if os.path.exists(root / written)), roots[0])
    path = path_in(root, written, want_folder=os.path.isdir(root / written))
    if evals_file.resolve().is_relative_to(path.resolve()):
        raise ValueError(f"{written!r} would show the agent its expectations; name only the input files")
    inputs.copied |= _files_at(path, root)
    name = path.relative_to(root).as_posix()
    if path.is_dir():
        return f"{name}/"
    return name


def _workspace_name(written: str) -> str:
    path = PurePosixPath(written)
    if path.is_absolute() or ".." in path.parts or not path.parts or not written.isprintable():
        raise ValueError(f"{written!r} is not a path inside the workspace; give one such as notes/a.txt")
    return path.as_posix()
