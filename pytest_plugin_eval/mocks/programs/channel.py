"""Installs a run's stand-ins, and carries their calls out of the sandbox and the answers back in."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import shutil
import stat
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pytest_plugin_eval.errors import UserError, shown_path
from pytest_plugin_eval.mocks.programs.files import Program, data_folders, executable_content
from pytest_plugin_eval.mocks.programs.places import Places

READ_LIMIT_BYTES = 1024 * 1024
_REQUEST = re.compile(rb"(start|stdin|end) (\w{1,32})\n")
_LONGEST_REQUEST_BYTES = 64
# Bash can write in the folder of calls, so a file there may be a link, or a pipe that never opens.
_WARY = os.O_NOFOLLOW | os.O_NONBLOCK


@dataclass(frozen=True, kw_only=True)
class Request:
    """One step of one call: its `start`, the `stdin` that it read, or the `end` of an executable."""

    channel: Channel
    step: str
    call_id: str


class Channel:
    """The pytest process's end of stand_in.sh, for one kind of caller.

    It uses named pipes, since the sandbox has a network of its own and may forbid Unix sockets.
    Entering its context writes the stand-ins and starts a thread, which passes each request to `handle`,
    one at a time. A stand-in waits until it gets a `reply`. Leaving the context ends the thread.
    """

    def __init__(
        self, places: Places, programs: Sequence[Program], handle: Callable[[Request], None]
    ) -> None:
        self.places = places
        self._programs = programs
        self._handle = handle
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._listen, name="programs", daemon=True)

    def __enter__(self) -> Self:
        places = self.places
        for folder in (places.bin, places.answers, places.calls):
            folder.mkdir(parents=True)
        for program in self._programs:
            _install(program, places)
        os.mkfifo(places.requests)
        self._requests = os.open(places.requests, os.O_RDWR)  # as a writer too, or each call would end it
        places.requests.chmod(0o200)
        self._calls = os.open(places.calls, os.O_RDONLY | os.O_DIRECTORY)
        self._thread.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._closing.set()
        os.write(self._requests, b"\n")
        self._thread.join()
        os.close(self._requests)
        os.close(self._calls)

    def read(self, name: str) -> str:
        """The start of a file that a stand-in wrote. Empty if it is gone, or is no regular file."""
        try:
            with open(os.open(name, os.O_RDONLY | _WARY, dir_fd=self._calls), "rb") as file:
                if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    return file.read(READ_LIMIT_BYTES).decode(errors="replace")
        except OSError:
            pass
        return ""

    def read_input(self, name: str) -> str:
        """As `read`, for what a call was given. A grader would be misled by only a part of that."""
        with contextlib.suppress(OSError):
            if os.stat(name, dir_fd=self._calls, follow_symlinks=False).st_size > READ_LIMIT_BYTES:
                raise ValueError("a call was given more than 1 MiB, which is too much to record")
        return self.read(name)

    def leave_answer(self, number: int, stdout: str, stderr: str) -> None:
        """Put what a call is to print where its stand-in finds it."""
        for suffix, text in (("stdout", stdout), ("stderr", stderr)):
            (self.places.answers / f"{number}.{suffix}").write_text(text, "utf-8", "replace")

    def reply(self, call_id: str, line: str) -> None:
        """Let a stand-in go on. It may have been killed in the meantime."""
        with contextlib.suppress(OSError):
            descriptor = os.open(f"{call_id}.reply", os.O_WRONLY | _WARY, dir_fd=self._calls)
            with open(descriptor, "wb", buffering=0) as pipe:
                if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
                    pipe.write(f"{line}\n".encode())

    def _listen(self) -> None:
        with open(self._requests, "rb", closefd=False) as requests:
            while not self._closing.is_set():
                found = _REQUEST.search(requests.readline(_LONGEST_REQUEST_BYTES))
                if found:
                    self._handle(Request(channel=self, step=found[1].decode(), call_id=found[2].decode()))


def _install(program: Program, places: Places) -> None:
    """Write the script that goes on PATH and, for an executable, the copy that the script runs."""
    copy = places.executables / program.name / program.name
    if program.is_executable:
        _copy_executable(program, copy)
    values = {
        "NAME": program.name,
        "BIN": places.bin,
        "REQUESTS": places.requests,
        "CALLS": places.calls,
        "ANSWERS": places.answers,
        "EXECUTABLE": copy,
        "ONLY_FOR_HOOKS": "yes" if places.for_hooks else "",
    }
    first_line, *script = Path(__file__).with_name("stand_in.sh").read_text("utf-8").splitlines()
    assignments = [f"_SI_{name}={shlex.quote(str(value))}" for name, value in values.items()]
    _write_executable(places.bin / program.name, os.fsencode("\n".join([first_line, *assignments, *script])))


def _copy_executable(program: Program, copy: Path) -> None:
    try:
        copy.parent.mkdir(parents=True)
        _write_executable(copy, executable_content(program.path))
        for folder in data_folders(program):
            shutil.copytree(folder, copy.parent / folder.name)
    except OSError as error:
        raise UserError(f"{shown_path(program.path)} and its folders could not be copied: {error}") from None


def _write_executable(path: Path, content: bytes) -> None:
    path.write_bytes(content)
    path.chmod(0o755)
