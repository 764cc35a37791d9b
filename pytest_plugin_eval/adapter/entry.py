"""What every pytest run loads. The rest is imported only where there may be evals."""

from __future__ import annotations

import functools
import os
import sys
from typing import TYPE_CHECKING, Any

import pytest

from pytest_plugin_eval.adapter import hooks, options

if TYPE_CHECKING:
    import argparse
    from collections.abc import Iterator
    from contextlib import AbstractContextManager
    from pathlib import Path

    from pytest_plugin_eval.adapter.collection import Collection
    from pytest_plugin_eval.adapter.fixture import PluginEval
    from pytest_plugin_eval.adapter.gates.eval_results import EvalResults

_NOT_ASKED_FOR = (
    "calls a model, so it runs only when its eval directory is given to pytest, or with --eval-all"
)
_ONLY_INFORM = ("help", "version", "markers", "cacheshow")  # options with which pytest runs no test
_GATES = "plugin-eval-gates"
PYTEST_EVALS_MARK = "eval_analysis"  # of the tests for which pytest-evals has its own `eval_results`
_LEFT_OUT = "plugin_eval_left_out"
left_out = pytest.StashKey[set[str]]()  # the places whose cases nobody asked for
_configured = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_options(parser)


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hooks)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    given = early_config.known_args_namespace
    if _has_our_options(given):
        with _importing():
            from pytest_plugin_eval.adapter.protocol.rootdir import restore_rootdir

        restore_rootdir(early_config, args)
    paths = given.file_or_dir or [".", *early_config.getini("testpaths")]
    if _is_configured(early_config, given) or _any_may_be_evals(early_config, paths):
        with _importing():
            from pytest_plugin_eval.adapter.targets import avoid_fixture_conftests

        avoid_fixture_conftests(early_config, given)


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    if config.option.numprocesses != "auto" or "PYTEST_XDIST_AUTO_NUM_WORKERS" in os.environ:
        return None
    if len(config.hook.pytest_xdist_auto_num_workers.get_hookimpls()) > 2:
        return None  # beside xdist's and ours, the project has an answer of its own
    if not (_is_configured(config, config.option) or _any_may_be_evals(config, config.args)):
        return None
    with _importing():
        from pytest_plugin_eval.adapter.auto_width import auto_width

        return auto_width(config)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "eval_case(prompt, **fields): make this test an eval case; its body grades `run`"
    )
    config.addinivalue_line(
        "markers", "eval_tag(name): a tag of an eval case, for `-m \"eval_tag(name='a:b')\"`"
    )
    config.addinivalue_line("markers", "grader_example: a test of a grader on a reply of examples.yaml")
    config.stash[left_out] = set()
    if any(config.getoption(name, None) for name in _ONLY_INFORM):
        return
    if config.option.eval_json == "-" and not hasattr(config, "workerinput"):
        # Before the terminal reporter takes hold of it: standard output is for the JSON alone.
        config.add_cleanup(functools.partial(setattr, sys, "stdout", sys.stdout))
        config.stash[options.json_output], sys.stdout = sys.stdout, sys.stderr
    config.stash[_configured] = _is_configured(config, config.option)
    if config.stash[_configured] or _any_may_be_evals(config, config.args):
        with _importing():
            from pytest_plugin_eval.adapter.activation import activate

        activate(config)
    # pytest-evals has a fixture of the same name, which stays in force in a session without cases of ours.
    if config.pluginmanager.has_plugin(_GATES) or not config.pluginmanager.has_plugin("evals"):
        config.pluginmanager.register(_ResultsFixture(), "plugin-eval-results-fixture")


@pytest.hookimpl(tryfirst=True)
def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    collection: Collection | None = config.pluginmanager.get_plugin("plugin-eval-collection")
    if collection:
        return collection.ignores(collection_path, config.stash[left_out])
    if not _deserves_a_look(collection_path, config):
        return None
    with _importing():
        from pytest_plugin_eval.adapter.targets import targets_of

    return targets_of(config).ignores(collection_path, config.stash[left_out])


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("eval_case") and options.planned not in item.stash:
        pytest.skip(f"this eval case {_NOT_ASKED_FOR}")


@pytest.fixture
def plugin_eval(request: pytest.FixtureRequest) -> Iterator[PluginEval]:
    """Runs the plugin in real Claude Code. With `script=` that needs no key and costs nothing."""
    with _importing():
        from pytest_plugin_eval.adapter.fixture import PluginEval

    with PluginEval(request.node, f"plugin_eval.run without script= {_NOT_ASKED_FOR}") as evaluation:
        yield evaluation


class _ResultsFixture:
    def __dir__(self) -> list[str]:
        return ["eval_results"]  # pytest examines each name of a plugin, twice

    @pytest.fixture
    def eval_results(self, request: pytest.FixtureRequest) -> EvalResults:
        """The graded runs of the session's eval cases. A test that uses it runs after them, as a gate."""
        if request.node.get_closest_marker(PYTEST_EVALS_MARK):
            overridden: EvalResults = request.getfixturevalue("eval_results")  # that of pytest-evals
            return overridden
        gates = request.config.pluginmanager.get_plugin(_GATES)
        if gates is None:
            pytest.skip("eval_results needs eval cases, and none was selected")
        results: EvalResults = gates.results_for(request.node)
        return results


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput[_LEFT_OUT] = sorted(session.config.stash[left_out])


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    node.config.stash[left_out].update(getattr(node, "workeroutput", {}).get(_LEFT_OUT, ()))


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    folders = sorted(config.stash[left_out])
    if not folders:
        return
    how = "--eval-all"
    if len(folders) == 1:
        how = f"`pytest {os.path.relpath(folders[0])}`"
    terminalreporter.write_line(
        f"plugin-eval: eval cases were left out, since they call a model; {how} runs them"
    )


def _importing() -> AbstractContextManager[None]:
    """For each import of the rest of this package."""
    from pytest_plugin_eval.adapter.importing import without_assert_rewriting

    return without_assert_rewriting()


# The functions below decide whether discovery is imported at all. They may say yes too often, which
# only costs time. They go by names where they can, and remember what the disk said.


def _has_our_options(given: argparse.Namespace) -> bool:
    return any(getattr(given, option.key) is not None for option in options.OPTIONS)


def _is_configured(config: pytest.Config, given: argparse.Namespace) -> bool:
    """Whether an option or an ini key says that there are evals, or where they are."""
    return _has_our_options(given) or any(map(config.getini, ("eval_plugin", "eval_dir", "eval_all")))


def _any_may_be_evals(config: pytest.Config, arguments: list[str]) -> bool:
    for argument in arguments or ["."]:
        path = config.invocation_params.dir / str(argument).partition("::")[0]
        if _may_be_in_suite(path) or _is_named_like_an_eval_file(path):
            return True
    return False


def _deserves_a_look(path: Path, config: pytest.Config) -> bool:
    """Whether a path that pytest is about to collect may hold cases."""
    folder = path.parent
    if _may_be_in_suite(folder):
        return True
    if config.stash.get(_configured, False) or _is_named_like_an_eval_file(path):
        return _is_in_plugin_or_skill(folder)
    return False


def _may_be_in_suite(path: Path) -> bool:
    return "evals" in path.parts or _manifest_may_name_eval_dir(path)


def _is_named_like_an_eval_file(path: Path) -> bool:
    """A skill's eval files may lie outside an eval directory, such as beside SKILL.md."""
    if path.suffix in ("", ".py"):
        return False
    name = path.name.lower()
    return "eval" in name or "trigger" in name or path.parent.name.startswith("eval")


@functools.lru_cache(maxsize=256)
def _is_in_plugin_or_skill(folder: Path) -> bool:
    if any(os.path.exists(each / "SKILL.md") for each in (folder, *folder.parents[:2])):
        return True
    return any(map(_manifest_in, (folder, *folder.parents)))


@functools.lru_cache(maxsize=256)
def _manifest_may_name_eval_dir(path: Path) -> bool:
    """Whether a manifest at or above this path mentions evals. It may name any folder for them."""
    manifest = _manifest_in(path)
    if manifest and os.path.isfile(manifest):
        try:
            text = manifest.read_bytes().replace(b"\0", b"")  # UTF-16 has a zero beside each letter
        except OSError:
            return True
        if b"eval" in text or b"\\u00" in text:
            return True
    return path != path.parent and _manifest_may_name_eval_dir(path.parent)


def _manifest_in(folder: Path) -> Path | None:
    """Where the folder's manifest is or would be, if it looks like a plugin."""
    if os.path.exists(folder / ".claude-plugin"):
        inner = folder / ".claude-plugin" / "plugin.json"
        if os.path.lexists(inner) or not os.path.exists(folder / "plugin.json"):
            return inner
    if os.path.exists(folder / "plugin.json"):
        return folder / "plugin.json"
    return None
