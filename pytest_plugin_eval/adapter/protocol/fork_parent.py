"""The process that `forking.py` starts. It imports what every worker needs, forks the workers and exits.

It runs nothing of the user's: each worker loads its own plugins and `conftest.py` files, as under xdist.
"""

from __future__ import annotations

import ast
import contextlib
import ctypes
import importlib
import inspect
import os
import signal
import sys
import warnings
from importlib import metadata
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
    "encodings.idna",
    "encodings.utf_8_sig",
    "frontmatter",
    "importlib.resources.readers",
    "jinja2",  # for pytest-html
    "packaging.version",
    "pdb",
    "py_mini_racer",  # V8 itself starts with its first use
    "yaml",
)


def fork_workers(pipes: list[list[int]], report: int, more_modules: list[str]) -> str:
    """Once told to, fork a worker for each pair of input and output, and write their ids to `report`.

    This returns only in a worker, with the code that execnet has sent it to run.
    """
    _do_shared_work([*_SHARED_MODULES, *more_modules])
    if not sys.stdin.buffer.readline():  # the controller has gone
        sys.exit()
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


def _do_shared_work(modules: list[str]) -> None:
    with without_collecting_garbage(), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # py_mini_racer has some from Python 3.14
        for name in modules:
            importlib.import_module(name)
        for name in default_plugins:
            importlib.import_module(f"_pytest.{name}")
        _link_v8()
        _build_validators()
        package_metadata.remember()
        _keep_past_exit()
        if "coverage" in sys.modules:
            inspect.getmodule(compile("", "", "exec"))  # fills a cache that it needs after each fork
    _excuse_imported_plugins()


def _excuse_imported_plugins() -> None:
    """Keep pytest from warning that it was too late to rewrite the asserts of what was imported here."""
    for plugin in metadata.entry_points(group="pytest11"):
        for name in (plugin.module, plugin.module.partition(".")[0]):
            if name in sys.modules:
                module = sys.modules[name]
                module.__doc__ = f"{module.__doc__ or ''}\nPYTEST_DONT_REWRITE"


def _link_v8() -> None:
    """Load V8's library, which has very many symbols to resolve. That does not start V8."""
    folder = Path(inspect.getfile(sys.modules["py_mini_racer"])).parent
    for library in folder.glob("libmini_racer*.so"):
        with contextlib.suppress(OSError):  # a worker that needs it will say why
            ctypes.CDLL(str(library))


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


def _keep_past_exit() -> None:
    """Spare each worker the freeing of what was imported so far, which would first copy all its memory."""
    kept: list[object] = []
    for module in list(sys.modules.values()):
        kept.append(dict(getattr(module, "__dict__", {})))
    kept.append(kept)  # only the garbage collector can free a cycle, and it is kept away from this one


def _read_bootstrap() -> str:
    line = sys.stdin.readline()
    if not line:  # the controller has gone
        sys.exit()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    return str(ast.literal_eval(line))
