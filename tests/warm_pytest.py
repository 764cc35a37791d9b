"""Runs `python -m pytest` in a fork of a process that has already imported the package and its libraries.

Importing them is most of what a session costs, and the tests start hundreds of sessions. A test of what is
imported when, or of anything else that happens as Python starts, uses `Project.start_pytest`.
These sessions also have `shared_findings`.
"""

import atexit
import contextlib
import functools
import gc
import json
import os
import pkgutil
import runpy
import select
import signal
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import pytest
import shared_findings

import pytest_plugin_eval
from pytest_plugin_eval.adapter.protocol import fork_parent
from pytest_plugin_eval.agent.inputs import machine_files, surroundings
from pytest_plugin_eval.host.supervisor import Supervisor

LIBRARIES = (
    "execnet genai_prices genai_prices.data httpcore2 httpx2 mcp.server psutil pydantic.main "
    "pydantic.type_adapter pytest_html.hooks pytest_metadata.hooks uvicorn xdist.dsession xdist.newhooks"
)
PLUGINS_OFF = ("hypothesispytest", "anyio")  # each would add to the start-up of every session

MEASURE_WORKERS = "MEASURE_COVERAGE_OF_WORKERS"


class Process:
    """A session that has started, with as much of `Popen` as the tests use. One can run at a time."""

    def __init__(self, arguments, *, cwd, env):
        self.returncode = None
        self._server = _server()
        self._folder = tempfile.TemporaryDirectory()
        self._streams = [str(Path(self._folder.name, name)) for name in ("stdout", "stderr")]
        order = {"arguments": arguments, "cwd": str(cwd), "env": env, "streams": self._streams}
        self._server.stdin.write(json.dumps(order).encode() + b"\n")
        self.pid = int(self._server.stdout.readline())

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        self._folder.cleanup()

    def communicate(self, timeout):
        has_ended = bool(select.select([self._server.stdout], [], [], timeout)[0])
        if has_ended:
            self._wait()
        stdout, stderr = (Path(stream).read_text() for stream in self._streams)
        assert has_ended, f"no end after {timeout} s:\n{stdout}{stderr}"
        return stdout, stderr

    def terminate(self):
        os.kill(self.pid, signal.SIGTERM)

    def kill(self):
        if self.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self._wait()

    def _wait(self):
        self.returncode = int(self._server.stdout.readline())


@functools.cache
def _server():
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    server = subprocess.Popen(
        [sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, env=env
    )
    atexit.register(server.communicate)
    return server


def _next_order():
    """Returns only in a fork. The server itself exits when its input ends."""
    for line in sys.stdin.buffer:
        pid = os.fork()
        if pid == 0:
            return json.loads(line)
        print(pid, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
    sys.exit()


def _become_pytest(order):
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell ignores it in a background job
    os.chdir(order["cwd"])
    os.environ.clear()
    os.environ.update(order["env"])
    if MEASURE_WORKERS not in os.environ:  # the session itself is measured, as a fork of the server
        os.environ.pop("COVERAGE_PROCESS_CONFIG", None)
    tempfile.tempdir = None
    for number, path in enumerate([os.devnull, *order["streams"]]):
        opened = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND)
        os.dup2(opened, number)
        os.close(opened)
    sys.path[0] = order["cwd"]
    sys.argv[1:] = order["arguments"]
    shared_findings.share()
    runpy.run_module("pytest", run_name="__main__", alter_sys=True)


def _modules():
    package = pkgutil.walk_packages(pytest_plugin_eval.__path__, "pytest_plugin_eval.")
    plugins = [plugin for plugin in metadata.entry_points(group="pytest11") if plugin.name not in PLUGINS_OFF]
    return [*LIBRARIES.split(), *(module.name for module in package), *(plugin.module for plugin in plugins)]


def start_supervisors_without_coverage():
    """Coverage is most of what a supervisor costs, and it measures nothing of a file run by its path."""
    start = Supervisor.__init__

    def start_unmeasured(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("COVERAGE_PROCESS_CONFIG", raising=False)
            start(self)

    Supervisor.__init__ = start_unmeasured


def _build_validators(base):
    for model in base.__subclasses__():
        if model.__module__.startswith("pytest_plugin_eval."):
            model.model_rebuild(raise_errors=False)
        _build_validators(model)


if __name__ == "__main__":
    fork_parent._do_shared_work([*fork_parent._SHARED_MODULES, *_modules()])
    _build_validators(sys.modules["pydantic"].BaseModel)
    surroundings._settings(machine_files.SETTINGS_FOLDERS)  # reads /etc, which no test changes
    start_supervisors_without_coverage()
    gc.freeze()
    _become_pytest(_next_order())
