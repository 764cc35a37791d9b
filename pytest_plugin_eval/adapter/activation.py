"""Decides whether a session is ours. One that has no cases runs as if we were not installed."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

import pytest

from pytest_plugin_eval.adapter.importing import without_assert_rewriting
from pytest_plugin_eval.adapter.targets import Targets, as_usage_error, targets_of
from pytest_plugin_eval.host.garbage import seldom_collecting_garbage, without_collecting_garbage
from pytest_plugin_eval.model.suite import Suite

_USES_THIS_PACKAGE = re.compile(rb"\beval_case\b|\bplugin_eval\b|\bpytest_plugin_eval\b|\bpytest_eval_")
# The marker may come from a module elsewhere, under any name, but its test must take `run`.
_TAKES_A_RUN = re.compile(rb"def test\w*\([^)]*\brun\b")


def activate(config: pytest.Config) -> None:
    """Register the rest of the plugin, if the session's paths lead to a suite of ours."""
    targets = targets_of(config)
    settings = targets.settings
    searches_for_suites = settings.all or settings.plugin
    if not searches_for_suites and not _any_is_ours(_suites_in_arguments(config, targets), targets):
        return
    with without_assert_rewriting():
        from pytest_plugin_eval.adapter.arguments import read_arguments
        from pytest_plugin_eval.adapter.left_out_files import LeftOutFiles

    with seldom_collecting_garbage():
        read_arguments(config, targets)
    if not targets.places or (searches_for_suites and not _any_is_ours(targets.places, targets)):
        config.pluginmanager.register(LeftOutFiles(targets))
        return
    imports = contextlib.ExitStack()
    imports.enter_context(without_assert_rewriting())
    config.add_cleanup(imports.close)
    with without_collecting_garbage():
        from pytest_plugin_eval.adapter.local_workers import fork_local_workers

        fork_local_workers(config, targets)  # first, since their parent imports while this process does
        from pytest_plugin_eval.adapter.wiring import register_plugins
    with as_usage_error():
        register_plugins(config, targets)


def _suites_in_arguments(config: pytest.Config, targets: Targets) -> dict[Path, Suite]:
    suites = {}
    for argument in config.args:
        path = targets.path_of(str(argument))
        suite = targets.discovery.suite_at(path)
        if suite and not _is_ordinary_test_file(path, suite, targets):
            suites[path] = suite
    return suites


def _is_ordinary_test_file(path: Path, suite: Suite, targets: Targets) -> bool:
    """Whether this is a test file that uses nothing of ours, though there may be cases beside it."""
    if path.suffix != ".py" or targets.discovery.enclosing_case(path, suite):
        return False
    source = _source_of(path)
    if _USES_THIS_PACKAGE.search(source) or _TAKES_A_RUN.search(source):
        return False
    conftests = [folder / "conftest.py" for folder in path.parents if folder.is_relative_to(suite.root)]
    return not any(_USES_THIS_PACKAGE.search(_source_of(file)) for file in conftests)


def _any_is_ours(suites: dict[Path, Suite], targets: Targets) -> bool:
    if targets.settings.json == "-":  # its reader expects a result, even an empty one
        return True
    if any(targets.discovery.is_collection_file(path, suite) for path, suite in suites.items()):
        return True  # it may lie beside SKILL.md, outside the eval directory
    return any(_is_ours(suite, targets) for suite in dict.fromkeys(suites.values()))


def _is_ours(suite: Suite, targets: Targets) -> bool:
    """Whether the suite is for this plugin. Other tools keep their tests in `evals/` too."""
    if targets.discovery.has_cases(suite.eval_dir) or targets.discovery.warnings:
        return True
    if _USES_THIS_PACKAGE.search(_source_of(suite.root / "conftest.py")):
        return True
    has_tests = False
    for file in suite.eval_dir.rglob("*.py"):
        source = _source_of(file)
        if _USES_THIS_PACKAGE.search(source) or (suite.in_plugin and _TAKES_A_RUN.search(source)):
            return True
        has_tests = has_tests or b"def test" in source or file.match("test_*.py")
    # A plugin's suite with nothing to run may hold files that were meant as cases.
    return suite.in_plugin and not has_tests


def _source_of(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError:  # pytest reports it, if it is a test
        return b""
