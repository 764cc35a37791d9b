"""Reads the `_bin/` folders of a case's mocks."""

from __future__ import annotations

import codecs
import functools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_plugin_eval.errors import LoadError, Problem, gathering
from pytest_plugin_eval.mocks.files import listing
from pytest_plugin_eval.mocks.programs.answers import ListedAnswer, read_answers
from pytest_plugin_eval.plugin.stray_files import is_editors_file

PROGRAMS_FOLDER = "_bin"
_LIST_SUFFIXES = (".yaml", ".yml")
_SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".js", ".rb")
_NAME = re.compile(r"\w[\w.+-]*", re.ASCII)
# A shell never looks these up on PATH.
_BUILT_INS = ("cd", "command", "echo", "eval", "exec", "exit", "kill", "printf", "pwd", "read", "test")
_SHELLS = ("sh", "bash", "zsh", "env")


@dataclass(frozen=True, kw_only=True)
class Program:
    """The stand-in for one command: a list of answers, or an executable."""

    name: str
    path: Path
    answers: tuple[ListedAnswer, ...] | None = None  # None for an executable

    @property
    def is_executable(self) -> bool:
        return self.answers is None


def read_programs(mock_dirs: Sequence[Path], problems: list[Problem]) -> tuple[Program, ...]:
    """Read the stand-ins of these `mocks/` folders. A later folder's replaces an earlier one's, whole."""
    programs: dict[str, Program] = {}
    for root in mock_dirs:
        folder = Path(os.path.abspath(root / PROGRAMS_FOLDER))
        if os.path.isdir(folder):
            with gathering(problems):
                found, its_problems = _read_version(folder, listing(folder))
                programs.update(found)
                problems += its_problems
    return tuple(programs[name] for name in sorted(programs))


def executable_content(path: Path) -> bytes:
    """An executable as it is run. A script loses the BOM and the line ends that Windows gave it."""
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    first_line = content.partition(b"\n")[0]
    if first_line.startswith(b"#!") and first_line.endswith(b"\r"):
        return content.replace(b"\r\n", b"\n")
    return content


def data_folders(program: Program) -> list[Path]:
    """The folders beside an executable, which are copied with it."""
    if not program.is_executable:
        return []
    beside = program.path.parent
    return [beside / name for name, _ in listing(beside) if os.path.isdir(beside / name)]


@functools.lru_cache(maxsize=1024)
def _read_version(
    folder: Path, entries: tuple[tuple[str, object], ...]
) -> tuple[dict[str, Program], list[Problem]]:
    """Parse one folder. The result is kept for all the cases that share it, until a file is edited."""
    programs: dict[str, Program] = {}
    problems: list[Problem] = []
    for name, _ in entries:
        path = folder / name
        if os.path.isdir(path) or is_editors_file(path) or path.stem.lower() == "readme":
            continue
        with gathering(problems):
            program = _read_program(path, problems)
            if program.name in programs:
                other = programs[program.name].path.name
                raise _error(path, f"{other} stands in for the same program; keep one of the two")
            programs[program.name] = program
    if not programs and not problems:
        message = "stands in for no program; add a file for each, such as gh.yaml"
        problems.append(Problem(path=folder, message=message, severity="warning"))
    return programs, problems


def _read_program(path: Path, problems: list[Problem]) -> Program:
    if path.suffix.lower() in _LIST_SUFFIXES:
        _check_name(path, path.stem)
        return Program(name=path.stem, path=path, answers=read_answers(path, problems))
    _check_executable(path)
    _check_name(path, path.name)
    if path.suffix in _SCRIPT_SUFFIXES:
        message = (
            f"this answers the command `{path.name}`; for `{path.stem}`, take {path.suffix} off its name"
        )
        problems.append(Problem(path=path, message=message, severity="warning"))
    return Program(name=path.name, path=path)


def _check_name(path: Path, name: str) -> None:
    if not _NAME.fullmatch(name):
        raise _error(
            path, "name the file after its command, with only letters, digits, `_`, `.`, `+` and `-`"
        )
    if name in _BUILT_INS:
        raise _error(path, f"`{name}` is built into the shell, so this would never be called; remove it")
    if name in _SHELLS:
        raise _error(path, f"`{name}` starts other commands and scripts; stand in for those instead")


def _check_executable(path: Path) -> None:
    """A script needs its `#!` line, but no permission to run: archives and Windows lose that."""
    if not os.path.isfile(path):
        raise _error(path, "is a broken link, a pipe or a device; put a regular file here")
    try:
        with path.open("rb") as file:
            start = file.read(1024).removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise _error(path, f"cannot be read: {error.strerror}") from None
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise _error(path, "is UTF-16; save it as UTF-8")
    is_compiled = b"\0" in start and os.access(path, os.X_OK)
    if not (start.startswith(b"#!") or is_compiled):
        message = (
            f"is no stand-in; start a script with a line such as #!/bin/sh, call a list of answers "
            f"{path.stem}.yaml, or move a script's data to a folder in {PROGRAMS_FOLDER}/"
        )
        raise LoadError(Problem(path=path, line=1, message=message))


def _error(path: Path, message: str) -> LoadError:
    return LoadError(Problem(path=path, message=message))
