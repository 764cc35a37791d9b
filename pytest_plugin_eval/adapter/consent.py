"""Trust in the folders whose code a case would run."""

from __future__ import annotations

import sys
from pathlib import Path

import pytest

from pytest_plugin_eval.adapter import protocol
from pytest_plugin_eval.errors import Problem
from pytest_plugin_eval.host import trust
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.settings import Settings

_answers = pytest.StashKey[dict[Path, bool]]()


def is_agreed(config: pytest.Config, folder: Path) -> bool:
    """Whether the folder is trusted. If it is not yet, the user is asked once, where there is a terminal."""
    answers = config.stash.setdefault(_answers, {})
    if folder not in answers:
        answers[folder] = trust.is_trusted(folder) or _ask(config, folder)
    return answers[folder]


def untrusted_plugins(config: pytest.Config, settings: Settings, case: Case) -> list[Problem]:
    """An error for each plugin that the case brings in from outside its suite, and that is not trusted."""
    if settings.trust_plugin:
        return []
    problems = []
    for plugin in case.plugins_with_dependencies:
        is_installed = plugin.id is not None  # which was the decision to trust it
        if is_installed or plugin.path.is_relative_to(case.suite.root):
            continue
        if not is_agreed(config, plugin.path):
            problems.append(Problem(path=case.file, message=trust.untrusted_message(plugin.path)))
    return problems


def _ask(config: pytest.Config, folder: Path) -> bool:
    with protocol.keyboard_attached(config):
        return sys.stdin.isatty() and sys.stdout.isatty() and trust.ask_for_trust(folder)
