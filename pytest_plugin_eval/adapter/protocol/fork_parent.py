"""The process that `forking.py` starts. It imports what every worker needs, forks the workers and exits.

It runs nothing of the user's: each worker loads its own plugins and `conftest.py` files, as under xdist.
"""

from __future__ import annotations

import ast
import importlib
import os
import signal
import sys
import warnings
from pathlib import Path

from _pytest.config import default_plugins

from pytest_plugin_eval.adapter.protocol import package_metadata
from pytest_plugin_eval.host.garbage import without_collecting_garbage

# None of these may start a thread, or keep anything that must differ between workers.
_SHARED_MODULES = (
    "pytest_plugin_eval.adapter.entry",
    "pytest_plugin_eval.adapter.activation",
    "pytest_plugin_eval.adapter.wiring",
    "pytest_plugin_eval.adapter.arguments",
    "pytest_plugin_eval.adapter.left_out_files",
    "pytest_plugin_eval.adapter.protocol.rootdir",
    "pytest_plugin_eval.reading.core_yaml",
    "pytest_plugin_eval.suite.case_files",
    "xdist.plugin",
    "xdist.looponfail",
    "frontmatter",
    "jinja2",  # for pytest-html
    "pdb",
    "py_mini_racer",  # V8 itself starts with its first use
    "yaml",
)
# pytest warns of a plugin that was imported before it could rewrite its asserts. These need no rewriting.
_PLUGINS = (
    "pytest_plugin_eval",
    "pytest_plugin_eval.adapter.entry",
    "xdist",
    "xdist.plugin",
    "xdist.looponfail",
)


def fork_workers(pipes: list[list[int]], report: int) -> str:
    """Fork a worker for each pair of input and output, and write their ids to `report`.

    This returns only in a worker, with the code that execnet has sent it to run.
    """
    _do_shared_work()
    if len(os.listdir("/proc/self/task")) > 1:
        sys.exit()  # a debugger or a profiler has a thread, which a fork would lose
    for stdin, stdout in pipes:
        pid = os.fork()
        if pid == 0:
            os.dup2(stdin, 0)
            os.dup2(stdout, 1)
            os.close(report)
            for pair in pipes:
                for end in pair:
                    os.close(end)
            return _read_bootstrap()
        os.write(report, b"%d\n" % pid)
    sys.exit()


def _do_shared_work() -> None:
    with without_collecting_garbage(), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # py_mini_racer has some from Python 3.14
        for name in _SHARED_MODULES:
            importlib.import_module(name)
        for name in default_plugins:
            importlib.import_module(f"_pytest.{name}")
        _build_validators()
        package_metadata.remember()
    for name in _PLUGINS:
        module = sys.modules[name]
        module.__doc__ = f"{module.__doc__ or ''}\nPYTEST_DONT_REWRITE"


def _build_validators() -> None:
    """Have pydantic build those that every worker uses. Each is otherwise built at its first use."""
    from pytest_plugin_eval.grading.registry import GRADER_TYPES, written_grader
    from pytest_plugin_eval.reading.validation import validator_of
    from pytest_plugin_eval.results import document
    from pytest_plugin_eval.suite.draft import Draft
    from pytest_plugin_eval.suite.fields import valid_values

    valid_values(Draft(Path()))
    validator_of(written_grader())
    for model in (*GRADER_TYPES, *document.Part.__subclasses__()):
        model.model_rebuild()


def _read_bootstrap() -> str:
    line = sys.stdin.readline()
    if not line:  # the controller has gone
        sys.exit()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    return str(ast.literal_eval(line))
