"""pytest's output, with our lines put between its own, and a status kept below the last of them."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Sequence
from typing import TextIO

from pytest_plugin_eval.report.layout import width
from pytest_plugin_eval.report.text import plain

# rich's own live display takes over the cursor, and cannot live with lines that pytest leaves unfinished.
_ERASE_BELOW = "\x1b[J"
_ERASE_REST_OF_ROW = "\x1b[K"
_DOWN_OR_SCROLL = "\x1bD"  # unlike a newline, it keeps the column
_UP = "\x1b[A"
_CLIP_ROWS = "\x1b[?7l"  # in case the terminal has just been made narrower
_WRAP_ROWS = "\x1b[?7h"
_SAVE_CURSOR = "\x1b7"
_RESTORE_CURSOR = "\x1b8"
_RIGHT = "\x1b[C"
# One column to the right, since tmux copies the screen to its history when all of it is erased.
_ERASE_STATUS = _ERASE_REST_OF_ROW + _SAVE_CURSOR + _RIGHT + _ERASE_BELOW + _RESTORE_CURSOR


class Screen:
    """Stands in for the file that pytest's terminal writes to, while tests run. It is thread-safe.

    The status is drawn below the cursor, which is never hidden and always goes back to where pytest left it.
    So the status can be erased even after the terminal was resized, and a kill leaves nothing to restore.

    Make it while no output is being captured: our own text goes to a copy of the file's descriptor, which
    still leads to the terminal while a test runs.
    """

    def __init__(self, file: TextIO, *, holds_letters: bool = False) -> None:
        """With `holds_letters`, pytest's lines are written only when whole, so ours never break one."""
        self.lock = threading.RLock()
        self._file = file
        self._holds_letters = holds_letters
        self._direct = file
        with contextlib.suppress(OSError, AttributeError):  # it is no real file, as under pytester
            file.flush()
            copy = os.dup(file.fileno())
            self._direct = open(copy, "w", encoding=file.encoding, errors="replace")  # noqa: SIM115
        self._unfinished = ""  # pytest's current line
        self._has_status = False
        self._follows_our_line = False

    def __getattr__(self, name: str) -> object:
        return getattr(self._file, name)

    @property
    def size(self) -> os.terminal_size:
        """The terminal's size now. One that does not know it counts as 80 by 24."""
        columns = lines = 0
        with contextlib.suppress(OSError):  # the terminal has been closed
            columns, lines = os.get_terminal_size(self._direct.fileno())
        return os.terminal_size((columns or 80, lines or 24))

    @property
    def is_in_background(self) -> bool:
        """Whether the shell has the terminal back, as after Ctrl-Z and `bg`."""
        try:
            return os.tcgetpgrp(self._direct.fileno()) != os.getpgrp()
        except OSError:  # it is not our controlling terminal, so no shell shares it
            return False

    def write(self, text: str) -> int:
        """Take pytest's own output."""
        length = len(text)
        with self.lock:
            self.erase_status()
            if self._follows_our_line and not self._unfinished:
                text = text.removeprefix("\n")  # with which pytest would end a line that we have ended
            self._follows_our_line = False
            so_far = self._unfinished + text
            unfinished = so_far.rpartition("\n")[2]
            if not plain(unfinished):  # only the code that ends a colour
                unfinished = ""
            if self._holds_letters:
                text = so_far.removesuffix(unfinished)
            self._file.write(text)
            self._file.flush()  # what stayed in its buffer would be captured with the next test's output
            self._unfinished = unfinished
        return length

    def add_line(self, line: str, *, above_unfinished: bool) -> bool:
        """Write a line of ours. Returns True if that ended pytest's unfinished line, and did not keep it."""
        with self.lock:
            self.erase_status()
            self._follows_our_line = True
            if self._holds_letters or not self._unfinished:
                self._send(f"{line}\n")
                return False
            if above_unfinished and width(plain(self._unfinished)) < self.size.columns:
                self._send(f"\r{_ERASE_REST_OF_ROW}{line}\n{self._unfinished}")
                return False
            self._send(f"\n{line}\n")
            self._unfinished = ""
            return True

    def draw_status(self, rows: Sequence[str]) -> None:
        """Show these rows in place of the last ones. Each must be narrower than the terminal."""
        with self.lock:
            below = len(rows)
            if self._unfinished:
                below += 1
            codes = [_DOWN_OR_SCROLL * below, _UP * below, _SAVE_CURSOR, _CLIP_ROWS]
            if self._unfinished:  # an empty row sets the status apart
                codes.append(f"{_ERASE_REST_OF_ROW}\r\n")
            for row in rows:
                codes.append(f"{_ERASE_REST_OF_ROW}\r\n{row}")
            self._has_status = True
            self._send("".join([*codes, _ERASE_BELOW, _WRAP_ROWS, _RESTORE_CURSOR]))

    def erase_status(self) -> None:
        with self.lock:
            if self._has_status:
                self._send(_ERASE_STATUS)
                self._has_status = False

    def close(self) -> None:
        """Leave the file as pytest would have, had it written there itself."""
        with self.lock:
            self.erase_status()
            if self._holds_letters:
                self._send(self._unfinished)
            if self._direct is not self._file:
                with contextlib.suppress(OSError):
                    self._direct.close()

    def _send(self, text: str) -> None:
        with contextlib.suppress(OSError):  # a closed pipe or terminal must not cost a run
            self._direct.write(text)
            self._direct.flush()
