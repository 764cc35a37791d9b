"""Gives xdist workers that were forked from one process, so that their imports are paid for once.

Neither xdist nor execnet has a hook for how a worker's process is made. So while xdist starts its workers,
this stands in for execnet's `create_io`, which returns the pipes to a new Python. All that follows is
execnet's own. Wherever a fork would differ from a new Python, or cannot be had, execnet starts one as usual.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterator
from typing import Any

import pytest
from execnet import XSpec, gateway_io
from execnet.gateway_base import ExecModel, Popen2IO

_PR_SET_CHILD_SUBREAPER = 36
_PR_GET_CHILD_SUBREAPER = 37
# As in execnet, it is given with `-c`, so `__main__`, `sys.argv` and `sys.path` are a usual worker's.
# Ctrl-C is held back until the process is a worker, since it would print a traceback from each.
_PROGRAM = """
import json, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
order = json.loads(sys.stdin.buffer.readline() or sys.exit())
usual_path, sys.path = sys.path, order["path"]
from pytest_plugin_eval.adapter.protocol.fork_parent import fork_workers
bootstrap = fork_workers(order["pipes"], order["report"], order["modules"])
sys.path = usual_path
exec(bootstrap)
"""


class ForkedWorker(Popen2IO):
    """The controller's end of a forked worker. It offers what execnet's `Popen2IOMaster` does."""

    def __init__(self, pid: int, to_worker: int, from_worker: int, execmodel: ExecModel) -> None:
        super().__init__(os.fdopen(to_worker, "wb"), os.fdopen(from_worker, "rb"), execmodel)
        self._pid = pid
        self._exit_code: int | None = None

    def wait(self) -> int | None:
        with contextlib.suppress(ChildProcessError):  # it has been waited for
            self._exit_code = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        return self._exit_code

    def kill(self) -> None:
        if self._exit_code is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)


class WorkerForks:
    """A plugin that forks all of `-n`'s workers when xdist asks for the first.

    Their parent starts at once, so that its imports go on beside the controller's. A worker that later
    replaces a crashed one is a new Python. `modules` are those that this session's workers will import
    besides the usual ones.
    """

    def __init__(self, count: int, modules: list[str]) -> None:
        self._modules = modules
        self._count = count
        self._spawn = gateway_io.create_io
        self._unused: list[ForkedWorker] = []
        self._has_forked = False
        self._start_parent()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionstart(self) -> Generator[None]:
        try:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(gateway_io, "create_io", self._create_io)
                return (yield)
        finally:
            self.close()

    def close(self) -> None:
        """End the processes that xdist has not taken."""
        if self._parent:
            self._parent.close()
        _dismiss(self._unused)

    def _start_parent(self) -> None:
        self._started_in = _surroundings()
        self._parent: _Parent | None = None
        with contextlib.suppress(OSError):  # such as too many open files
            self._parent = _Parent(self._count, self._modules)

    def _create_io(self, spec: XSpec, execmodel: ExecModel) -> Any:
        if not spec.popen or spec.python or spec.dont_write_bytecode:
            return self._spawn(spec, execmodel)
        if not self._has_forked:
            self._has_forked = True
            self._fork(execmodel)
        # A hook may set a variable between one worker and the next.
        if self._unused and _surroundings() == self._started_in:
            return self._unused.pop(0)
        return self._spawn(spec, execmodel)

    def _fork(self, execmodel: ExecModel) -> None:
        if _surroundings() != self._started_in:  # a hook has changed what the workers must inherit
            self.close()
            self._start_parent()
        if self._parent:
            with contextlib.suppress(OSError), contextlib.closing(self._parent):
                self._unused = self._parent.fork(execmodel)


class _Parent:
    """The process of `fork_parent.py`, with the pipes of the `count` workers that it is to fork."""

    def __init__(self, count: int, modules: list[str]) -> None:
        with contextlib.ExitStack() as opened, contextlib.ExitStack() as handed_over:
            self._report = opened.enter_context(tempfile.TemporaryFile())
            self._ours = []
            theirs = []
            passed = [self._report.fileno()]
            for _ in range(count):
                stdin, to_worker = _pipe(handed_over, opened)
                from_worker, stdout = _pipe(opened, handed_over)
                self._ours.append((to_worker, from_worker))
                theirs.append((stdin, stdout))
                passed += [stdin, stdout]
            order = {
                "path": list(map(str, sys.path)),
                "pipes": theirs,
                "report": self._report.fileno(),
                "modules": modules,
            }
            command = [sys.executable, "-u", "-c", _PROGRAM]
            self._process = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, pass_fds=passed
            )
            opened.enter_context(self._process)
            opened.callback(self._process.kill)
            assert self._process.stdin is not None
            self._process.stdin.write(json.dumps(order).encode() + b"\n")
            self._opened = opened.pop_all()

    def fork(self, execmodel: ExecModel) -> list[ForkedWorker]:
        """Up to `count` children of this process, each waiting for execnet's first line."""
        with _adopting_orphans():
            try:
                self._process.communicate(b"fork\n")
            finally:  # after Ctrl-C, `communicate` would not wait for it
                self._process.kill()
                self._process.wait()
        self._report.seek(0)
        workers = []
        for pid, (to_worker, from_worker) in zip(self._report, self._ours, strict=False):
            workers.append(ForkedWorker(int(pid), os.dup(to_worker), os.dup(from_worker), execmodel))
        return workers

    def close(self) -> None:
        self._opened.close()


def _pipe(closes_reading: contextlib.ExitStack, closes_writing: contextlib.ExitStack) -> tuple[int, int]:
    reading, writing = os.pipe()
    closes_reading.callback(os.close, reading)
    closes_writing.callback(os.close, writing)
    return reading, writing


def _surroundings() -> tuple[str, dict[str, str], list[str]]:
    """What a process that started now would take from this one."""
    return os.getcwd(), dict(os.environ), list(sys.path)


@contextlib.contextmanager
def _adopting_orphans() -> Iterator[None]:
    """Make the workers our children when their parent exits, as they are when execnet starts them."""
    prctl = ctypes.CDLL(None).prctl
    before = ctypes.c_int()
    prctl(_PR_GET_CHILD_SUBREAPER, ctypes.byref(before), 0, 0, 0)
    if prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError("this kernel does not let a process adopt orphans")
    try:
        yield
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, before.value, 0, 0, 0)


def _dismiss(workers: list[ForkedWorker]) -> None:
    while workers:
        worker = workers.pop()
        worker.kill()
        worker.wait()
        worker.close_write()
        worker.close_read()
