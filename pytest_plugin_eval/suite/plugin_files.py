"""Surveys a plugin, knowing which of its files hold cases."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from pytest_plugin_eval.plugin.survey import PluginFiles, Survey
from pytest_plugin_eval.suite.rows.shapes import is_loose_eval_file


def survey(root: Path, private: Collection[Path] = ()) -> PluginFiles:
    """Hash the plugin's own files. `private` paths, suites, results and caches are hidden instead."""
    return Survey(root, private, holds_cases=is_loose_eval_file).take()
