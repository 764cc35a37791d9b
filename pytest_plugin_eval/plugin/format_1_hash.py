"""Hashes a plugin and `add_dirs` as 0.1.0 did, so that the runs that it stored can still be graded."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Protocol

from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.fingerprint import hash_of, hashes_of
from pytest_plugin_eval.model.grants import Grants
from pytest_plugin_eval.model.suite import Plugin
from pytest_plugin_eval.plugin import stray_files
from pytest_plugin_eval.plugin.survey import Kind, Survey, hash_file, hash_listing

FIRST_SET_UP = hash_of(1)  # the `set-up` input of its runs
_OUTPUT_SUFFIXES = (".json", ".html", ".xml", ".md", ".txt", ".log", ".out")


class PlannedRun(Protocol):
    """The parts of a `Job` that are hashed here."""

    @property
    def case(self) -> Case: ...
    @property
    def grants(self) -> Grants: ...
    @property
    def plugins(self) -> tuple[Plugin, ...]: ...
    @property
    def hidden(self) -> tuple[Path, ...]: ...


def first_release_inputs(job: PlannedRun) -> dict[str, str]:
    """The hashes that 0.1.0 would have stored for this run, of the inputs that are hashed differently now."""
    plugins = [(plugin.name, _plugin_hash(plugin.path, job.hidden)) for plugin in job.plugins]
    folders = [(path.name, _folder_hash(path)) for path in job.case.add_dirs]
    grants = sorted(map(str, job.grants.allowed)), sorted(job.grants.disallowed)
    inputs: dict[str, object] = {"plugin": plugins, "add_dirs": folders, "grants": grants}
    if job.case.source == "evals_json":
        inputs["limits"] = (30, 300, False)  # the turns and seconds that it gave each of these
    return hashes_of(inputs)


class _FirstSurvey(Survey):
    """The survey of 0.1.0. It knew no strays or loose cases, and hid whatever looked like pytest's output."""

    def __init__(self, root: Path, private: list[Path]) -> None:
        super().__init__(root, private, holds_cases=lambda path: False)

    def kind_of(self, path: Path) -> Kind:
        if path.suffix in _OUTPUT_SUFFIXES and path.is_file() and _looked_like_output(path):
            return Kind.HIDDEN
        return Kind.PART

    def installed_among(self, names: set[str]) -> set[str]:
        return names

    def linked_packages(self, node_modules: Path) -> list[Path]:
        return []


def _looked_like_output(file: Path) -> bool:
    head = stray_files.head_of(file)
    if file.suffix == ".md":
        return bool(stray_files.OUR_DOCUMENT.match(head))
    if not head or stray_files.PYTESTS_OUTPUT.search(head):
        return not any((folder / "SKILL.md").exists() for folder in file.parents)
    return bool(stray_files.OUR_DOCUMENT.search(head))


@functools.cache
def _plugin_hash(root: Path, hidden: tuple[Path, ...]) -> str:
    # Which files are hidden is decided anew, by the old rules.
    folders = [path for path in hidden if not path.is_file() and path != root / stray_files.WORKTREES]
    return _FirstSurvey(root, folders).take().content_hash


@functools.cache
def _folder_hash(root: Path) -> str:
    listing = {}
    for path in sorted(root.rglob("*")):
        if path.is_file():
            listing[str(path.relative_to(root))] = hash_file(path)
    return hash_listing(listing)
