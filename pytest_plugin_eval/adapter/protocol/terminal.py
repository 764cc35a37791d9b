"""Reaches into pytest's terminal and xdist's, neither of which offers a place for a status."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TextIO

import pytest


def output_file(terminal: pytest.TerminalReporter) -> TextIO:
    """The file that the terminal writes to."""
    return terminal._tw._file


@contextlib.contextmanager
def output_through(terminal: pytest.TerminalReporter, stand_in: Any) -> Iterator[None]:
    """Have all that the terminal writes go to `stand_in`, whichever plugin writes it."""
    file, terminal._tw._file = terminal._tw._file, stand_in
    try:
        yield
    finally:
        terminal._tw._file = file


def is_naming_a_test(terminal: pytest.TerminalReporter) -> bool:
    """Whether its unfinished line starts with a file or a test, and is not just a row of letters."""
    return terminal.currentfspath is not None


def forget_unfinished_line(terminal: pytest.TerminalReporter) -> None:
    """Tell the terminal that someone else has ended its line."""
    terminal.currentfspath = None
    terminal._tw._current_line = ""


def follow_xdist(config: pytest.Config, unreported: Callable[[], int], on_ready: Callable[[], None]) -> bool:
    """Take the unreported items out of xdist's count, and call `on_ready` once it has printed that.

    xdist has no hook for that moment, and rewrites its line until then. Returns False if it is not in use.
    """
    session = config.pluginmanager.get_plugin("dsession")
    if session is None:
        return False
    set_status, finish_collection = session.trdist.setstatus, session.worker_collectionfinish
    is_ready = False

    def set_corrected_status(
        spec: object, status: object, *, tests_collected: int, show: bool = True
    ) -> None:
        if not is_ready:  # for a worker that replaces a crashed one, xdist would write over the current line
            set_status(spec, status, tests_collected=max(tests_collected - unreported(), 0), show=show)

    def finish_collection_and_tell(*arguments: object, **keywords: object) -> None:
        nonlocal is_ready
        finish_collection(*arguments, **keywords)
        if session.sched.collection_is_completed and not is_ready:
            is_ready = True
            on_ready()

    session.trdist.setstatus = set_corrected_status
    session.worker_collectionfinish = finish_collection_and_tell
    return True
