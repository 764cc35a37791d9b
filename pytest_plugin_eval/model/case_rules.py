"""The values that a case's fields may have.

A rule is plain data, so that `Case` can be imported without pydantic. `suite/fields.py` applies the rules.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from pytest_plugin_eval.errors import did_you_mean
from pytest_plugin_eval.model.tools import BUILT_IN_TOOLS
from pytest_plugin_eval.settings import EFFORTS


@dataclass(frozen=True)
class ValueRule:
    """What may be written for one field. Where a list is wanted, one value stands for a list of one."""

    type: Any  # any type that pydantic takes; no value is converted to it
    item: ValueRule | None = None  # for each item of a `list`, or each value of a `dict`
    minimum: float | None = None
    maximum: float | None = None
    min_length: int | None = None
    comma_separated: bool = False  # `Read, Grep` stands for a list of two
    check: Callable[[Any], Any] | None = None  # returns the value to keep, or raises `ValueError`

    @property
    def is_number(self) -> bool:
        return self.type in (int, float, float | None)


def whole_number(minimum: int, maximum: int) -> ValueRule:
    return ValueRule(int, minimum=minimum, maximum=maximum)


def optional_number(minimum: float, maximum: float) -> ValueRule:
    return ValueRule(float | None, minimum=minimum, maximum=maximum)


def _check_no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("has a NUL character, which no path, argument or variable can hold; remove it")
    return text


def _check_baseline_prompt(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty; write what a user without the plugin would ask, or remove it")
    return text.strip()


def _check_built_in(tool: str) -> str:
    if tool not in BUILT_IN_TOOLS:
        advice = did_you_mean(tool, BUILT_IN_TOOLS) or "; give a bare name such as Agent"
        raise ValueError(f"{tool!r} is not a built-in tool{advice}")
    return tool


def _check_effort(effort: str) -> str:
    if effort not in EFFORTS:
        raise ValueError(f"{effort!r} is not one of {', '.join(EFFORTS)}{did_you_mean(effort, EFFORTS)}")
    return effort


def _check_schema_version(version: object) -> object:
    if not re.match(r"\s*0*[01](?![0-9])", str(version)):
        raise ValueError(f'{str(version)[:40]!r} is not a supported version; write "1.1"')
    return version


def _check_variable_names(env: dict[str, str]) -> dict[str, str]:
    renames = []
    for name in env:
        if not re.fullmatch(r"EVAL_[A-Z0-9_]*", name):
            mended = re.sub(r"[^A-Z0-9]", "_", name.upper()).removeprefix("EVAL_")
            renames.append(f"{name} to EVAL_{mended}")
    if renames:
        raise ValueError(f"a case can set only EVAL_* variables, in capitals; rename {', '.join(renames)}")
    return env


def _check_files(files: object) -> dict[str, str | bytes]:
    if not isinstance(files, dict):
        raise ValueError(
            'maps each path to its content, as in {"notes.txt": "..."}; for a folder, use workspace'
        )
    checked = {}
    for written, content in files.items():
        path = posixpath.normpath(_check_no_nul(str(written)))
        if path.partition("/")[0] in ("", ".", ".."):
            raise ValueError(f"{written} is not inside the workspace; give a relative path")
        if not isinstance(content, str | bytes):
            raise ValueError(f"{written} needs text or bytes, not {type(content).__name__}; put it in quotes")
        checked[path] = content
    for path in checked:
        for folder in PurePosixPath(path).parents:
            if str(folder) in checked:
                raise ValueError(f"{folder} is both a file and the folder of {path}; rename one")
    return checked


FLAG = ValueRule(bool)
TEXT = ValueRule(str)
NAME = ValueRule(str, min_length=1)
ARGUMENT = ValueRule(str, check=_check_no_nul)  # text that becomes a path, an argument or a variable
TEXTS = ValueRule(list, item=TEXT)
PATHS = ValueRule(list, item=ARGUMENT)
WORDS = ValueRule(list, item=ARGUMENT, comma_separated=True)
MAPPING = ValueRule(dict, item=ValueRule(Any))

BASELINE_PROMPT = ValueRule(str, check=_check_baseline_prompt)
BUILT_IN_TOOL_NAMES = ValueRule(list, item=ValueRule(str, check=_check_built_in), comma_separated=True)
FILES = ValueRule(Any, check=_check_files)
EFFORT = ValueRule(str, check=_check_effort)
SCHEMA_VERSION = ValueRule(Any, check=_check_schema_version)
VARIABLES = ValueRule(dict, item=ARGUMENT, check=_check_variable_names)
