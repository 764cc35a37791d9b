"""Hashes a plugin and `add_dirs` as 0.1.0 did, so that the runs that it stored can still be graded."""

from __future__ import annotations

import functools
from pathlib import Path

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.model.fingerprint import hash_of, hashes_of
from pytest_plugin_eval.plugin import stray_files
from pytest_plugin_eval.plugin.survey import Kind, Survey, hash_file, hash_listing

FIRST_SET_UP = hash_of(1)  # the `set-up` input of its runs


def first_release_inputs(job: Job) -> dict[str, str]:
    plugins = [(plugin.name, _plugin_hash(plugin.path, job.hidden)) for plugin in job.plugins]
    folders = [(path.name, _folder_hash(path)) for path in job.case.add_dirs]
    inputs: dict[str, object] = {"plugin": plugins, "add_dirs": folders}
    if job.case.source == "evals_json":
        inputs["limits"] = (30, 300, False)  # the turns and seconds that it gave each of these
    return hashes_of(inputs)


class _FirstSurvey(Survey):
    """It knew no strays, and hid whatever looked like pytest's output."""

    def kind_of(self, path: Path) -> Kind:
        if path.suffix not in (".json", ".html", ".xml", ".md", ".txt", ".log", ".out") or not path.is_file():
            return Kind.PART
        head = stray_files.head_of(path)
        if path.suffix == ".md":
            is_hidden = bool(stray_files.OUR_DOCUMENT.match(head))
        elif not head or stray_files.PYTESTS_OUTPUT.search(head):
            is_hidden = not any((folder / "SKILL.md").exists() for folder in path.parents)
        else:
            is_hidden = bool(stray_files.OUR_DOCUMENT.search(head))
        return Kind.HIDDEN if is_hidden else Kind.PART

    def linked_packages(self, node_modules: Path) -> list[Path]:
        return []


@functools.cache
def _plugin_hash(root: Path, hidden: tuple[Path, ...]) -> str:
    # Which files are hidden is decided anew, by the old rules.
    folders = [path for path in hidden if not path.is_file()]
    return _FirstSurvey(root, folders).take().content_hash


@functools.cache
def _folder_hash(root: Path) -> str:
    files = sorted(path for path in root.rglob("*") if path.is_file())
    return hash_listing({str(path.relative_to(root)): hash_file(path) for path in files})
