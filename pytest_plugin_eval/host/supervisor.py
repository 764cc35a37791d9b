"""Commands with a time limit, whose whole process tree ends with them or with us."""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import selectors
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.host import operating_system, supervisor_process
from pytest_plugin_eval.host.git import repository_root
from pytest_plugin_eval.host.live_input import LiveInput

# The sandbox's socket paths, which start with the folder's, must fit in about 100 bytes.
_LONGEST_TEMP_PATH = 20
_STDERR_KEPT_BYTES = 2000
_LOOK_SECONDS = 0.5  # between two calls of `excused_seconds`


@dataclass(frozen=True, kw_only=True)
class Exit:
    """How a command ended."""

    returncode: int | None  # None when it was stopped
    timed_out: bool
    stderr: str
    survivors: list[str]  # names of the processes that it had started and that had to be killed


class _TimeLimit:
    """A command's time limit, which grows by the time that is excused."""

    def __init__(self, seconds: float, live: LiveInput, excused_seconds: Callable[[], float]) -> None:
        self._seconds = seconds
        self._live = live
        self._look = excused_seconds
        self._looked_at = time.monotonic()
        self._excused = 0.0

    def seconds_left(self) -> float:
        if self._left() <= 0 or time.monotonic() - self._looked_at >= _LOOK_SECONDS:
            self._excused = self._look()
            self._looked_at = time.monotonic()
        return self._left()

    def _left(self) -> float:
        return self._seconds + self._excused - self._live.used_seconds


class Supervisor:
    """Runs one command at a time, and ends all that the command started.

    Making one starts a helper process (supervisor_process.py) and a short private `folder`. `run` hands
    the helper a command and waits. Another thread can end that command with `stop`, or it and all later
    ones with `cancel`. On `close`, or when our process dies, the helper kills what is left and removes
    the folder.
    """

    def __init__(self) -> None:
        if not operating_system.can_run():
            raise UserError(operating_system.NEEDS_POSIX)
        self.folder = _new_private_folder()
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", str(supervisor_process.__file__), str(self.folder)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,  # out of reach of a signal to our process group
            )
        self._sending = threading.RLock()
        self._cancelled = False

    @property
    def pid(self) -> int:
        """Of the helper, which is the parent of each command."""
        return self._process.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # a forked child may hold a copy
        self._socket.close()
        self._process.wait()

    def stop(self) -> None:
        """Kill the command that is running, if any. Any thread may call this."""
        with self._sending, contextlib.suppress(OSError):
            self._socket.sendall(supervisor_process.STOP)

    def cancel(self) -> None:
        """Kill the command that is running, and every later one."""
        self._cancelled = True
        self.stop()

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Suspend the running command and all that it started, so that none of them changes a file."""
        import psutil  # most runs never need it

        suspended: set[psutil.Process] = set()
        try:
            # One may start another before its own turn comes, so look until there is no new one.
            while new := set(psutil.Process(self._process.pid).children(recursive=True)) - suspended:
                suspended |= new
                for process in new:
                    with contextlib.suppress(psutil.Error):
                        process.suspend()
            yield
        finally:
            for process in suspended:
                with contextlib.suppress(psutil.Error):
                    process.resume()

    def run(
        self,
        argv: Sequence[str | Path],
        *,
        cwd: Path,
        env: Mapping[str, str],
        timeout_seconds: float,
        stdin: bytes | LiveInput = b"",
        on_output: Callable[[bytes], object] = lambda chunk: None,
        excused_seconds: Callable[[], float] = lambda: 0,
        on_error_line: Callable[[str], None] | None = None,
    ) -> Exit:
        """Run a command to its end or its time limit, passing its standard output to `on_output`.

        With a `LiveInput`, `on_output` may send the command more, and restart or pause its clock.
        `excused_seconds` is asked twice a second how much of the time so far is outside the limit.
        `on_error_line` is given its standard error once it has ended.
        """
        command = json.dumps({"argv": list(map(str, argv)), "cwd": str(cwd), "env": dict(env)}).encode()
        live = stdin if isinstance(stdin, LiveInput) else LiveInput()
        reading, writing = os.pipe()
        with (
            open(reading, "rb", buffering=0) as output,
            tempfile.TemporaryFile(dir=self.folder) as errors,
        ):
            with self._sending, open(writing, "wb"), self._open_input(stdin) as given:
                socket.send_fds(
                    self._socket, [supervisor_process.RUN], [given.fileno(), writing, errors.fileno()]
                )
                self._socket.sendall(len(command).to_bytes(supervisor_process.LENGTH_BYTES) + command)
            try:
                live.restart_clock()
                limit = _TimeLimit(timeout_seconds, live, excused_seconds)
                timed_out = not self._cancelled and not self._follow(output, on_output, live, limit)
            finally:
                self.stop()
                with self._socket.makefile("rb") as replies:
                    reply = json.loads(
                        replies.readline() or '{"error": "the supervising process was killed"}'
                    )
                live.disconnect()  # only now, or the command might take it for its cue to end
            if "error" in reply:
                raise UserError(reply["error"])
            os.set_blocking(reading, False)
            while chunk := output.read(1 << 20):
                on_output(chunk)
            if on_error_line:
                errors.seek(0)
                for line in errors:
                    on_error_line(line.decode(errors="replace"))
            return Exit(timed_out=timed_out, stderr=_tail(errors), **reply)

    @contextlib.contextmanager
    def _open_input(self, stdin: bytes | LiveInput) -> Iterator[IO[bytes]]:
        """Open what the command will read. It gets a copy, so ours can be closed once that is sent."""
        if isinstance(stdin, LiveInput):
            with open(stdin.connect(), "rb") as pipe:
                yield pipe
        else:
            with tempfile.TemporaryFile(dir=self.folder) as file:
                file.write(stdin)
                file.seek(0)
                yield file

    def _follow(
        self, output: IO[bytes], on_output: Callable[[bytes], object], live: LiveInput, limit: _TimeLimit
    ) -> bool:
        """Pass input and output on until the command has ended. False if time ran out first."""
        has_output = True
        while (left := limit.seconds_left()) > 0:
            live.flush()
            with selectors.DefaultSelector() as selector:
                selector.register(self._socket, selectors.EVENT_READ)
                if has_output:
                    selector.register(output, selectors.EVENT_READ)
                if live.pipe is not None and live.has_unsent:
                    selector.register(live.pipe, selectors.EVENT_WRITE)
                ready = [key.fileobj for key, _ in selector.select(min(left, _LOOK_SECONDS))]
            if self._socket in ready:
                return True
            if output in ready:
                chunk = output.read(1 << 20)
                has_output = bool(chunk)
                if chunk:
                    on_output(chunk)
        return False


def _new_private_folder() -> Path:
    """Its name is of digits, which take the same number of tokens each time. Requests repeat it often."""
    while True:
        folder = Path(_temp_folder(), f"pe-{secrets.randbelow(10**8):08}")
        with contextlib.suppress(FileExistsError):
            folder.mkdir(mode=0o700)
            return folder.resolve()


def _temp_folder() -> str:
    """The user's folder for temporary files, unless its path is too long or lies in a repository."""
    temp = tempfile.gettempdir()
    real = Path(temp).resolve()
    if len(str(real)) <= _LONGEST_TEMP_PATH and repository_root(real) is None:
        return temp
    return "/tmp"


def _tail(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _STDERR_KEPT_BYTES))
    return file.read().decode(errors="replace").strip()
