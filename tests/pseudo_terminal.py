"""Runs a command on a pseudo-terminal, types to it and reads what it shows."""

import os
import pty
import re
import select
import subprocess
import termios
import time

PATIENCE_SECONDS = 240


class Terminal:
    """A command that runs in the project until the `with` block ends. `size` is rows and columns."""

    def __init__(self, project, *command, size=(0, 0), env=()):
        self._output = b""
        self._master, slave = pty.openpty()
        termios.tcsetwinsize(slave, size)
        self.process = subprocess.Popen(
            list(map(str, command)),
            cwd=project.root,
            env={**project.environment(), "TERM": "xterm", **dict(env)},
            stdin=slave,
            stdout=slave,
            stderr=slave,
            start_new_session=True,
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.process.kill()
        self.process.wait()
        os.close(self._master)

    @property
    def text(self):
        """Without spaces, which a full-screen program draws as cursor moves."""
        return re.sub(r"\x1b\[[0-9;?<>]*[A-Za-z]|\s", "", self._output.decode(errors="replace"))

    def wait_for(self, text):
        self.read_until(lambda: text.replace(" ", "") in self.text)

    def read_until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert self._read(deadline), self.text

    def type(self, keys):
        os.write(self._master, keys.encode())

    def finish(self):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._read(deadline):
            pass
        return self.process.wait(PATIENCE_SECONDS)

    def show(self, chunk):
        self._output += chunk

    def _read(self, deadline):
        assert select.select([self._master], [], [], max(0, deadline - time.monotonic()))[0], self.text
        try:
            chunk = os.read(self._master, 1 << 16)
        except OSError:  # how Linux reports the end
            return False
        self.show(chunk)
        return bool(chunk)
