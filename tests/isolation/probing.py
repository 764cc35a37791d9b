"""Canaries that must not reach the model, controls that must, and calls that go looking for both."""

import functools
import operator
import os
import pty
import re
import select
import shlex
import subprocess
import time
from pathlib import Path

from pytest_plugin_eval import call


def plant(path, word):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{word}\n")
    return path


def words(text, kind):
    """The names of the `CANARY-name` or `CONTROL-name` words in a text."""
    return set(re.findall(rf"{kind}-([a-z][a-z-]*)", text))


def together(calls):
    return functools.reduce(operator.add, calls)


def reads(paths):
    return together(call("Read", file_path=str(path)) for path in paths)


def searches(paths):
    pattern = "CANARY|CONTROL"
    return together(call("Grep", pattern=pattern, path=str(path), output_mode="content") for path in paths)


def shell(*lines):
    """Two turns. From a file, so that the sandbox is what stops it, not a look at the command."""
    return [
        call("Write", file_path="probe.sh", content="\n".join(lines)),
        call("Bash", command="sh probe.sh"),
    ]


def grep(paths):
    return f"grep -Rsaoh -E '(CANARY|CONTROL)-[a-z-]+' {shlex.join(map(str, paths))} | sort -u"


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def path_without(program, folder):
    """A PATH with all that the present one has, but for one program."""
    folder.mkdir()
    for place in filter(os.path.isdir, os.environ["PATH"].split(os.pathsep)):
        for name in set(os.listdir(place)) - {program, *os.listdir(folder)}:
            (folder / name).symlink_to(Path(place, name))
    return str(folder)


class Terminal:
    """A command on a pseudo-terminal."""

    def __init__(self, project, *command):
        self._master, slave = pty.openpty()
        self._process = subprocess.Popen(
            list(map(str, command)),
            cwd=project.root,
            env={**project.environment(), "TERM": "xterm"},
            stdin=slave,
            stdout=slave,
            stderr=slave,
            start_new_session=True,
        )
        os.close(slave)
        self._output = b""

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self._process.kill()
        self._process.wait()
        os.close(self._master)

    @property
    def text(self):
        """Without spaces, which a full-screen program draws as cursor moves."""
        return re.sub(r"\x1b\[[0-9;?<>]*[A-Za-z]|\s", "", self._output.decode(errors="replace"))

    def wait_for(self, text):
        deadline = time.monotonic() + 120
        while text.replace(" ", "") not in self.text:
            assert self._read(deadline), self.text

    def type(self, keys):
        os.write(self._master, keys.encode())

    def finish(self):
        deadline = time.monotonic() + 120
        while self._read(deadline):
            pass
        return self._process.wait(30)

    def _read(self, deadline):
        assert select.select([self._master], [], [], max(0, deadline - time.monotonic()))[0], self.text
        try:
            chunk = os.read(self._master, 1 << 16)
        except OSError:  # how Linux reports the end
            return False
        self._output += chunk
        return bool(chunk)
