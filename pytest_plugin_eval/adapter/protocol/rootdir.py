"""Keeps the value of one of our options from moving pytest's rootdir.

pytest chooses its rootdir and its configuration file before it knows any plugin's options. In
`--eval-summary PATH` it therefore takes PATH for a test path, as soon as that file exists.
"""

from __future__ import annotations

import itertools
import os
import re
from pathlib import Path

import pytest

from pytest_plugin_eval.adapter.options import OPTIONS

_OWN_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
_SHARED_FILES = ("pyproject.toml", "tox.ini", "setup.cfg")
_PYTEST_SECTION = re.compile(rb"^\[(tool[.:])?pytest[].]", re.MULTILINE)


def restore_rootdir(config: pytest.Config, args: list[str]) -> None:
    """Choose the rootdir from the test paths alone. Refuse to go on if their configuration was missed."""
    given, here = config.known_args_namespace, config.invocation_params.dir
    flags = {option.flag for option in OPTIONS if option.kind != "bool"}
    mistaken = []
    for flag, value in itertools.pairwise(args):
        if flag in flags and os.path.exists(here / value):
            mistaken.append(f"{flag}={value}")
    if not mistaken or given.inifilename:
        return
    start = _common_folder(here, given.file_or_dir)
    wanted = _configuration_above(start)
    if wanted and wanted != config.inipath:
        raise pytest.UsageError(
            f"pytest took an option's value for a test path, and so did not read {wanted}; "
            f"write {' '.join(mistaken)}"
        )
    if config.inipath or given.rootdir:
        return
    root = _root_without_configuration(start, here)
    if given.confcutdir == str(config.rootpath):
        given.confcutdir = str(root)
    config._rootpath = root  # pytest has no public way to set it


def _common_folder(here: Path, arguments: list[str]) -> Path:
    folders = []
    for argument in arguments:
        path = Path(os.path.normpath(here / str(argument).partition("::")[0]))
        if os.path.isdir(path):
            folders.append(path)
        elif os.path.exists(path):
            folders.append(path.parent)
    return Path(os.path.commonpath(folders or [here]))


def _configuration_above(start: Path) -> Path | None:
    """The nearest file at or above `start` that configures pytest."""
    for folder in (start, *start.parents):
        for name in (*_OWN_FILES, *_SHARED_FILES):
            file = folder / name
            if os.path.isfile(file) and (name in _OWN_FILES or _PYTEST_SECTION.search(file.read_bytes())):
                return file
    return None


def _root_without_configuration(start: Path, here: Path) -> Path:
    """The rootdir of a project with no configuration file, by the rule that pytest documents."""
    for folder in (start, *start.parents):
        if os.path.isfile(folder / "setup.py"):
            return folder
    common = Path(os.path.commonpath([start, here]))
    if common == common.parent:
        return start
    return common
