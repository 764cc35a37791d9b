"""What every pytest run loads. The rest is imported only where there may be evals."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_plugin_eval.adapter import hooks, options
from pytest_plugin_eval.adapter.importing import without_assert_rewriting

if TYPE_CHECKING:
    import argparse

    from pytest_plugin_eval.adapter.fixture import PluginEval

_NOT_ASKED_FOR = (
    "calls a model, so it runs only when its eval directory is given to pytest, or with --eval-all"
)
_ONLY_INFORM = ("help", "version", "markers", "cacheshow")  # options with which pytest runs no test
_LEFT_OUT = "plugin_eval_left_out"
left_out = pytest.StashKey[set[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_options(parser)


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hooks)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    given = early_config.known_args_namespace
    if _may_involve_evals(early_config, given, given.file_or_dir):
        with without_assert_rewriting():
            from pytest_plugin_eval.adapter.rootdir import restore_rootdir
            from pytest_plugin_eval.adapter.targets import avoid_fixture_conftests

        restore_rootdir(early_config, args)
        avoid_fixture_conftests(early_config)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "eval_case(prompt, **fields): make this test an eval case; its body grades `run`"
    )
    config.addinivalue_line(
        "markers", "eval_tag(name): a tag of an eval case, for `-m \"eval_tag(name='a:b')\"`"
    )
    config.stash[left_out] = set()
    if any(config.getoption(name, None) for name in _ONLY_INFORM):
        return
    if config.option.eval_json == "-" and not hasattr(config, "workerinput"):
        # Before the terminal reporter takes hold of it: standard output is for the JSON alone.
        config.add_cleanup(functools.partial(setattr, sys, "stdout", sys.stdout))
        config.stash[options.json_output], sys.stdout = sys.stdout, sys.stderr
    if _may_involve_evals(config, config.option, config.args):
        with without_assert_rewriting():
            from pytest_plugin_eval.adapter.activation import activate

        activate(config)


@pytest.hookimpl(tryfirst=True)
def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    if not _may_be_in_suite(collection_path.parent) and not config.pluginmanager.has_plugin(
        "plugin-eval-collection"
    ):
        return None
    with without_assert_rewriting():
        from pytest_plugin_eval.adapter.targets import targets_of

    return targets_of(config).ignores(collection_path, config.stash[left_out])


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("eval_case") and options.planned not in item.stash:
        pytest.skip(f"this eval case {_NOT_ASKED_FOR}")


@pytest.fixture
def plugin_eval(request: pytest.FixtureRequest) -> Iterator[PluginEval]:
    """Runs the plugin in real Claude Code. With `script=` that needs no key and costs nothing."""
    with without_assert_rewriting():
        from pytest_plugin_eval.adapter.fixture import PluginEval

    with PluginEval(request.node, f"plugin_eval.run without script= {_NOT_ASKED_FOR}") as evaluation:
        yield evaluation


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput[_LEFT_OUT] = sorted(session.config.stash[left_out])


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    node.config.stash[left_out].update(getattr(node, "workeroutput", {}).get(_LEFT_OUT, ()))


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    if folders := sorted(config.stash[left_out]):
        how = f"`pytest {os.path.relpath(folders[0])}`" if len(folders) == 1 else "--eval-all"
        terminalreporter.write_line(
            f"plugin-eval: eval cases were left out, since they call a model; {how} runs them"
        )


def _may_involve_evals(config: pytest.Config, given: argparse.Namespace, args: list[str]) -> bool:
    if any(getattr(given, option.key) is not None for option in options.OPTIONS):
        return True
    here = config.invocation_params.dir
    paths = [here / str(arg).partition("::")[0] for arg in args or ["."]]
    return any(map(_may_be_in_suite, paths)) or any(
        map(config.getini, ("eval_plugin", "eval_dir", "eval_all"))
    )


def _may_be_in_suite(path: Path) -> bool:
    return "evals" in path.parts or _is_in_plugin(path) or _may_be_loose(path)


def _may_be_loose(path: Path) -> bool:
    """A skill's eval files may lie outside an eval directory, such as beside SKILL.md."""
    if path.suffix and ("eval" in path.name or "trigger" in path.name):
        return True
    return any(os.path.exists(folder / "SKILL.md") for folder in (path, *path.parents[:2]))


@functools.lru_cache(maxsize=256)
def _is_in_plugin(path: Path) -> bool:
    """A manifest may name any folder as the eval directory."""
    has_manifest = any(os.path.exists(os.path.join(path, name)) for name in (".claude-plugin", "plugin.json"))
    return has_manifest or (path != path.parent and _is_in_plugin(path.parent))
