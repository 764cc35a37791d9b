"""What a row of an eval file gives the agent: its prompt, and the files in its workspace."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from pytest_plugin_eval.errors import Problem
from pytest_plugin_eval.reading.documents import Document
from pytest_plugin_eval.suite.draft import path_in
from pytest_plugin_eval.suite.rows.dialects import PROMPT_KEYS, WrittenRow

_FILE_KEYS = ("files", "input_files", "fixtures", "fixture")
_CONTEXT_KEYS = ("context", "input")
# A run without these would be scored on another task than the one that the author wrote.
_NOT_SUPPORTED = (
    "scaffold",
    "setup",
    "setup_script",
    "setup_commands",
    "turns",
    "messages",
    "conversation",
    "follow_ups",
    "user_replies",
    "prep",
    "pre_test_setup",
)


@dataclass(kw_only=True)
class Inputs:
    prompt: str = ""
    copied: dict[str, Path] = field(default_factory=dict)  # by workspace path
    inline: dict[str, str] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


def inputs_of(document: Document, row: WrittenRow, roots: list[Path]) -> Inputs:
    """A file is taken from the first of `roots` that has it."""
    inputs = Inputs()
    fields = row.fields
    for key in _NOT_SUPPORTED:
        if key in fields:
            message = f"{key!r} cannot be played from this file; use 'files', or write a case folder"
            inputs.problems.append(document.problem(message, *row.keys_to(key)))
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

    prompt = fields[row.prompt_key].strip() if row.prompt_key else ""
    if not prompt:
        inputs.problems.append(_no_prompt(document, row))
    parts = [prompt]
    for key in _CONTEXT_KEYS:
        if key != row.prompt_key and isinstance(fields.get(key), str):
            parts.append(f"{key.capitalize()}: {fields[key].strip()}")
    if not all(_names_file(prompt, path) for path in paths):
        parts.append("\n- ".join(["Input files:", *dict.fromkeys(paths)]))
    inputs.prompt = "\n\n".join(parts)
    return inputs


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
    files = sorted(filter(os.path.isfile, path.rglob("*"))) if path.is_dir() else [path]
    inputs.copied |= {file.relative_to(root).as_posix(): file for file in files}
    return path.relative_to(root).as_posix() + ("/" if path.is_dir() else "")


def _workspace_name(written: str) -> str:
    path = PurePosixPath(written)
    if path.is_absolute() or ".." in path.parts or not path.parts or not written.isprintable():
        raise ValueError(f"{written!r} is not a path inside the workspace; give one such as notes/a.txt")
    return path.as_posix()
