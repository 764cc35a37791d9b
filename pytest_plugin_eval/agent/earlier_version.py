"""The plugin as it is at a git ref or in another folder, for `--eval-against`."""

from __future__ import annotations

import os
from pathlib import Path

from pytest_plugin_eval.agent.plugin_files import git_output, repository_root
from pytest_plugin_eval.errors import LoadError, UserError
from pytest_plugin_eval.suite.case import Plugin
from pytest_plugin_eval.suite.plugins import read_plugin

_PACKAGES = "node_modules"


def check_against(plugin: Plugin, against: str) -> str | None:
    """The commit that `against` names, or None if it names a folder."""
    commit = git_output(
        plugin.path, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{against}^{{commit}}"
    )
    folder = Path(against).expanduser()
    if commit and git_output(plugin.path, "cat-file", "-t", f"{commit}:./") != "tree":
        raise UserError(f"--eval-against: {plugin.name} does not exist at {against}")
    if commit and (built := _ignored_but_used(plugin, commit)):
        raise UserError(
            f"--eval-against: {plugin.name} uses {built}, which git ignores, so {against} lacks it; "
            "build that version in a folder and pass the folder"
        )
    if commit is None and not folder.is_dir():
        raise UserError(
            f"--eval-against: {against!r} is neither a folder nor a ref of the plugin's repository; "
            "in a shallow clone, fetch it first"
        )
    return commit


def _ignored_but_used(plugin: Plugin, commit: str) -> str | None:
    """Without it the earlier version would fail for a reason that says nothing about the change."""
    pattern = r'CLAUDE_PLUGIN_ROOT[}"\\]*/[[:alnum:]_./-]+'
    mentions = git_output(plugin.path, "grep", "-hoIE", pattern, commit, "--", ".") or ""
    for path in sorted({line.partition("/")[2] for line in mentions.splitlines()}):
        is_stored = git_output(plugin.path, "cat-file", "-t", f"{commit}:./{path}")
        if (
            not is_stored
            and (plugin.path / path).exists()
            and git_output(plugin.path, "check-ignore", "--", path)
        ):
            return path
    return None


def earlier_version(plugin: Plugin, against: str, scratch: Path) -> Plugin:
    commit = check_against(plugin, against)
    repository = repository_root(plugin.path.resolve())
    if commit is None or repository is None:
        return _sound(read_plugin(Path(against).expanduser().resolve(), like=plugin))
    # All of the tree, since a plugin may link to files beside it.
    # Under the same name, which may be the plugin's.
    copy = scratch / commit[:12] / repository.name
    if not copy.exists():
        copy.mkdir(parents=True)
        env = {**os.environ, "GIT_INDEX_FILE": str(copy.parent / "index")}  # the user's index stays as it is
        steps = (
            ("read-tree", commit),
            ("checkout-index", "--all", "--ignore-skip-worktree-bits", f"--prefix={copy}/"),
        )
        if any(git_output(repository, *step, env=env) is None for step in steps):
            raise UserError(f"--eval-against: git could not check {against} out")
    path = copy / plugin.path.resolve().relative_to(repository)
    if (plugin.path / _PACKAGES).is_dir() and not (path / _PACKAGES).exists():  # what its hooks import
        (path / _PACKAGES).symlink_to(plugin.path / _PACKAGES)
    return _sound(read_plugin(path, like=plugin))


def _sound(plugin: Plugin) -> Plugin:
    if errors := [problem for problem in plugin.problems if problem.severity == "error"]:
        raise LoadError(*errors)
    return plugin
