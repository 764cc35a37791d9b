"""What a project's earlier version needs and a checkout of its commit lacks."""

from __future__ import annotations

from pathlib import Path

from pytest_plugin_eval.host.git import git_output
from pytest_plugin_eval.host.links import is_within, real
from pytest_plugin_eval.plugin.earlier import untracked_parts
from pytest_plugin_eval.plugin.earlier.export import Export
from pytest_plugin_eval.plugin.project.files import files_of_project
from pytest_plugin_eval.plugin.project.layout import FOLDER


def complete_project(export: Export, project: Path, *, links_only: bool) -> list[Path]:
    """Give the copy its packages, and note what else it lacks. Returns the parts of it that are used.

    The rest of the repository is no part of the project, so nothing that is missing there matters.
    """
    parts = []
    if (export.then(project) / FOLDER).is_dir():
        parts += untracked_parts.add_packages(export, export.then(project) / FOLDER, links_only=links_only)
    for name in files_of_project(project).names:
        today = real(project / name)
        if not is_within(today, [export.repository]):
            continue
        then = export.then(today)
        parts.append(then)
        if not then.exists() and git_output(export.repository, "check-ignore", "--", str(today)):
            export.gaps[then] = "git ignores, so that version lacks it; pass a folder that has that version"
    return parts
