"""Surveys a plugin or a project, knowing which of its files hold cases."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from pytest_plugin_eval.plugin.project.files import ProjectFiles, files_of_project
from pytest_plugin_eval.plugin.resurvey import Surveys
from pytest_plugin_eval.plugin.survey import PluginFiles
from pytest_plugin_eval.suite.rows.homes import holds_earlier_runs
from pytest_plugin_eval.suite.rows.shapes import is_loose_eval_file


def survey(root: Path, private: Collection[Path] = (), *, at_a_glance: bool = False) -> PluginFiles:
    """Hash the plugin's own files. `private` paths, suites, results and caches are hidden instead."""
    return surveys.take(root, private, at_a_glance=at_a_glance)


def survey_project(root: Path, private: Collection[Path] = ()) -> ProjectFiles:
    """Find and hash a project's files. `private` paths, suites and results are never among them."""
    return files_of_project(root, private, holds_cases=_shows_expectations)


def _shows_expectations(path: Path) -> bool:
    return is_loose_eval_file(path) or holds_earlier_runs(path)


surveys = Surveys(holds_cases=_shows_expectations)
