"""Observes the writes that the sandbox refuses on Linux, whatever program tries them.

The sandbox is the open-source sandbox-runtime. If `SRT_OBSERVE_SOCK` names a socket, it connects to that
for each command, and sends a line for each system call that would change a path. It does not say how the
call ended, so the path is looked up among the command's mounts. Commands themselves cannot use the socket.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
import selectors
import socket
import struct
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pytest_plugin_eval.grading.sandbox_paths import NAMES
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.threads import in_background

_REPORT = re.compile(r'"syscall":"(\w+)","pid":\d+,"path":("(?:[^"\\\0-\x1f]|\\["\\]|\\u00[01][\da-f])*")')
_ESCAPED_IN_MOUNTS = re.compile(r"\\([0-7]{3})")
_PROTECTED_NAME = re.compile("|".join(map(re.escape, (*NAMES, ".git/hooks", ".git/config"))).encode())
_MAX_KEPT_BYTES = 64 << 20
_KERNEL_BYTES_PER_LINE = 900  # at most, besides twice its length


@dataclass
class _Command:
    """What the sandbox has sent about one command."""

    read_only: Mapping[str, bool]  # by mount point
    words: frozenset[str]  # of its command line; empty if it ended before that could be read
    has_gaps: bool = False
    sent: bytearray = field(default_factory=bytearray)


class WriteWatch:
    """Listens while one run lasts. Afterwards `refused` names the paths.

    It heard nothing on macOS, or under a kernel before 5.7.
    """

    def __init__(self) -> None:
        self.env: dict[str, str] = {}  # for Claude Code
        self._commands: list[_Command] = []
        self._room = _MAX_KEPT_BYTES

    @property
    def has_heard(self) -> bool:
        return bool(self._commands)

    def has_gaps_in(self, command_line: str) -> bool:
        """Whether this command wrote so fast that the sandbox may have dropped lines.

        Claude Code wraps and quotes a command, so it is known by its words. One not found may be any.
        """
        words = _words(command_line)
        same = [command for command in self._commands if words <= command.words] or self._commands
        unknown = [command for command in self._commands if not command.words]
        return any(command.has_gaps for command in (*same, *unknown))

    @contextlib.contextmanager
    def listening(self, folder: RunFolder) -> Iterator[None]:
        """Leave this only once the run's processes have ended."""
        if sys.platform != "linux":
            yield
            return
        address = folder.shell / "writes.sock"
        folder.shell.mkdir(exist_ok=True)
        stop, stopped = socket.socketpair()
        with socket.socket(socket.AF_UNIX) as server, stop, stopped:
            server.bind(str(address))
            server.listen()
            self.env = {"SRT_OBSERVE_SOCK": str(address)}
            serving = in_background(lambda: self._serve(server, stopped))
            try:
                yield
            finally:
                stop.shutdown(socket.SHUT_WR)
                serving.result()
                address.unlink(missing_ok=True)
                self._borrow_mounts()

    def refused(self) -> list[Path]:
        """The read-only paths that commands tried to change, in order."""
        real_folder = functools.cache(os.path.realpath)
        paths = []
        for command in self._commands:
            for call, quoted in dict.fromkeys(_REPORT.findall(os.fsdecode(bytes(command.sent)))):
                parent, name = os.path.split(json.loads(quoted).rstrip("/"))
                path = os.path.normpath(os.path.join(real_folder(parent), name))
                if call.startswith("open") and os.path.islink(path):
                    path = os.path.realpath(path)
                if _is_read_only(path, command.read_only) and _is_change(call, path):
                    paths.append(Path(path))
        return list(dict.fromkeys(paths))

    def _serve(self, server: socket.socket, stopped: socket.socket) -> None:
        """Only keep what comes. The sandbox does not wait for a slow reader, and drops lines instead."""
        capacity = server.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF)
        with selectors.DefaultSelector() as selector, contextlib.ExitStack() as connections:
            selector.register(server, selectors.EVENT_READ)
            selector.register(stopped, selectors.EVENT_READ)
            while ready := [key for key, _ in selector.select() if key.fileobj is not stopped]:
                for key in ready:
                    if key.fileobj is server:
                        connection = connections.enter_context(server.accept()[0])
                        command = self._begin_command(connection)
                        selector.register(connection, selectors.EVENT_READ, (connection, command))
                        continue
                    connection, command = key.data
                    lines = connection.recv(capacity)
                    if lines:
                        self._keep(lines, command, capacity)
                    else:
                        selector.unregister(connection)
                        connection.close()

    def _begin_command(self, connection: socket.socket) -> _Command:
        read_only = visible_mounts(_of_peer(connection, "mountinfo"))
        self._commands.append(_Command(read_only, _words(_of_peer(connection, "cmdline"))))
        return self._commands[-1]

    def _borrow_mounts(self) -> None:
        """Give a command that ended before its mounts were read those of the nearest one before it, or after.

        They differ only in protected names in subfolders, which the sandbox looks for before each command.
        """
        known = next((command.read_only for command in self._commands if command.read_only), {})
        for command in self._commands:
            if not command.read_only:
                command.read_only = known
                command.has_gaps |= not known or bool(_PROTECTED_NAME.search(command.sent))
            known = command.read_only

    def _keep(self, lines: bytes, command: _Command, capacity: int) -> None:
        """`lines` are all that was waiting, so none was dropped unless they fill the socket's buffer."""
        self._room -= len(lines)
        may_have_been_full = 2 * len(lines) + _KERNEL_BYTES_PER_LINE * lines.count(b"\n") >= capacity
        if may_have_been_full or self._room < 0:
            command.has_gaps = True
        if self._room >= 0:
            command.sent += lines


def _of_peer(connection: socket.socket, name: str) -> str:
    """A file in /proc of the process at the other end. It is empty once that has ended."""
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
    try:
        return os.fsdecode(Path(f"/proc/{struct.unpack('3i', peer)[0]}/{name}").read_bytes())
    except OSError:
        return ""


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text, re.ASCII))


def visible_mounts(table: str) -> dict[str, bool]:
    """Whether each mount point in a `mountinfo` is read-only. A mount hides the earlier ones below it."""
    read_only: dict[str, bool] = {}
    for line in table.split("\n")[:-1]:
        point, options = line.split(" ")[4:6]
        point = _ESCAPED_IN_MOUNTS.sub(lambda found: chr(int(found[1], 8)), point)
        for hidden in [other for other in read_only if other.startswith(f"{point}/")]:
            del read_only[hidden]
        read_only[point] = options.startswith("ro")
    return read_only


def _is_read_only(path: str, read_only: Mapping[str, bool]) -> bool:
    while path and path not in read_only:
        path = path.rpartition("/")[0]
    return read_only.get(path or "/", False)


def _is_change(call: str, path: str) -> bool:
    if call.startswith("mkdir"):  # `mkdir -p` tries each folder on the way
        return not os.path.isdir(path)
    if call == "openat2":  # it is reported even if it only reads
        return not os.path.exists(path)
    return True
