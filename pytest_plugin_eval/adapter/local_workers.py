"""Decides whether `-n`'s workers are forked. It imports little, so that their parent can start early."""

from __future__ import annotations

import sys

import pytest

from pytest_plugin_eval.adapter.targets import Targets

_DRY_RUN_OPTIONS = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")


def is_dry_run(config: pytest.Config) -> bool:
    """Whether pytest is only to list things."""
    return any(config.getoption(name, False) for name in _DRY_RUN_OPTIONS)


def fork_local_workers(config: pytest.Config, targets: Targets) -> None:
    """Only on Linux: macOS's own libraries are not safe to use after a fork."""
    if sys.platform != "linux" or is_dry_run(config) or hasattr(config, "workerinput"):
        return
    if not config.getoption("numprocesses", None) or len(config.option.tx) < 2:
        return
    from pytest_plugin_eval.adapter.protocol.forking import WorkerForks

    modules = []
    if _may_serve_mocks(targets):
        modules.append("pytest_plugin_eval.mocks.serving")  # it takes longer than all the others
    forks = WorkerForks(len(config.option.tx), modules)
    config.add_cleanup(forks.close)
    config.pluginmanager.register(forks, "plugin-eval-forks")


def _may_serve_mocks(targets: Targets) -> bool:
    """A guess from where mocks usually lie. A wrong one only costs time."""
    if targets.settings.regrade:
        return False
    for suite in targets.suites:
        for pattern in ("mocks/[!_]*/*.md", "*/mocks/[!_]*/*.md"):
            if any(suite.eval_dir.glob(pattern)):
                return True
    return False
