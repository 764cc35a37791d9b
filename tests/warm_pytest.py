"""Runs `python -m pytest` in a fork of a process that has already imported the package and its libraries.

Importing them is most of what a session costs, and the tests start hundreds of sessions. A test of what is
imported when, or of anything else that happens as Python starts, uses `Project.start_pytest`.
"""

import atexit
import functools
import gc
import importlib
import inspect
import json
import os
import pkgutil
import runpy
import select
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

LIBRARIES = (
    "execnet frontmatter genai_prices genai_prices.data httpcore2 httpx2 jinja2 "
    "mcp.server psutil pydantic pydantic.main pydantic.type_adapter pytest uvicorn yaml "
    "xdist.plugin xdist.dsession pytest_html.plugin pytest_metadata.plugin"
)
# pytest would warn that it is too late to rewrite their asserts.
WITH_PYTEST_PLUGINS = "anyio xdist pytest_html pytest_metadata pytest_plugin_eval"


def run(arguments, *, cwd, env, timeout):
    """The exit code, standard output and standard error."""
    server = _server()
    with tempfile.TemporaryDirectory() as folder:
        streams = [str(Path(folder, name)) for name in ("stdout", "stderr")]
        order = {"arguments": arguments, "cwd": str(cwd), "env": env, "streams": streams}
        server.stdin.write(json.dumps(order).encode() + b"\n")
        pid = int(server.stdout.readline())
        has_ended = False
        try:
            has_ended = bool(select.select([server.stdout], [], [], timeout)[0])
        finally:
            if not has_ended:
                os.killpg(pid, signal.SIGKILL)
            code = int(server.stdout.readline())
        stdout, stderr = (Path(stream).read_text() for stream in streams)
    assert has_ended, f"no end after {timeout} s:\n{stdout}{stderr}"
    return code, stdout, stderr


@functools.cache
def _server():
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    server = subprocess.Popen(
        [sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, env=env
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
    tempfile.tempdir = None
    for number, path in enumerate([os.devnull, *order["streams"]]):
        opened = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND)
        os.dup2(opened, number)
        os.close(opened)
    sys.path.insert(0, order["cwd"])
    sys.argv[1:] = order["arguments"]
    runpy.run_module("pytest", run_name="__main__", alter_sys=True)


def _import_everything():
    for library in LIBRARIES.split():
        importlib.import_module(library)
    package = importlib.import_module("pytest_plugin_eval")
    for module in pkgutil.walk_packages(package.__path__, "pytest_plugin_eval."):
        importlib.import_module(module.name)
    for name, module in sys.modules.items():
        if name.partition(".")[0] in WITH_PYTEST_PLUGINS.split():
            module.__doc__ = "PYTEST_DONT_REWRITE"


def _build_validators(base):
    for model in base.__subclasses__():
        if model.__module__.startswith("pytest_plugin_eval."):
            model.model_rebuild(raise_errors=False)
        _build_validators(model)


if __name__ == "__main__":
    _import_everything()
    _build_validators(sys.modules["pydantic"].BaseModel)
    inspect.getmodule(compile("", "", "exec"))  # fills a cache that coverage needs in each fork
    gc.freeze()
    _become_pytest(_next_order())
