"""What a session prints while it runs: a live status on a terminal, and plain lines in a log."""

from __future__ import annotations

import collections
import contextlib
import os
import threading
import time
from collections.abc import Callable, Generator
from dataclasses import replace

import pytest

from pytest_plugin_eval.adapter.notices import notice_lines
from pytest_plugin_eval.adapter.printing import for_terminal
from pytest_plugin_eval.adapter.protocol import terminal as internals
from pytest_plugin_eval.adapter.screen import Screen
from pytest_plugin_eval.engine.build_result import run_result
from pytest_plugin_eval.engine.ledger import Ledger
from pytest_plugin_eval.engine.records import RunRecord
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.report.layout import terminal_columns, wrap
from pytest_plugin_eval.report.repeats import root_cause
from pytest_plugin_eval.report.status import LogSchedule, Status, status_parts
from pytest_plugin_eval.report.terminal import progress_line
from pytest_plugin_eval.settings import Settings

_TICK_SECONDS = 0.25
_FIRST_STATUS_SECONDS = 0.5  # a session that ends sooner, as a regrade may, never imports rich


class Progress:
    """Prints for the controller. It is a pytest plugin.

    Any thread may call `say` and `note_run`, which only queue a line. Lines are printed from when the tests
    start, by pytest's thread between two tests and by a thread of our own that also draws the status.
    Both wait while this process runs an ordinary test or a debugger, which may use the terminal itself.
    """

    def __init__(self, config: pytest.Config, settings: Settings, ledger: Callable[[], Ledger]) -> None:
        self._config = config
        self._settings = settings
        self._ledger = ledger
        self._lines: collections.deque[tuple[str, dict[str, bool]]] = collections.deque()  # with markup
        self._screen: Screen | None = None
        self._rows: list[str] = []  # of the live status
        self._while_printing = contextlib.ExitStack()
        self._stopped = threading.Event()
        self._has_workers = False
        self._is_live = False
        self._is_paused = False  # an ordinary test or a debugger may be using the terminal
        self._is_debugging = False
        self._has_notice = False  # among the queued lines
        self._last_line_at = time.monotonic()
        self._errors_told: set[str] = set()

    def say(self, line: str) -> None:
        """Print a line soon, at any verbosity, and even in the middle of a test."""
        self._lines.extend([(piece, {}) for piece in notice_lines(self._config, [line])])
        self._has_notice = True

    def note_run(self, run: RunRecord, worker: str) -> None:
        """Print a line for a run that has ended, if this output wants one."""
        verbosity = self._config.get_verbosity()
        if verbosity < 0 or run.example:
            return
        result = run_result(run)
        markup = {}
        if result.score is None:
            markup = {"yellow": True}
        elif result.graders and not result.passed and not run.slot.arm.is_baseline:
            markup = {"red": True}
        is_news = bool(markup) and run.ending is not Ending.INTERRUPTED
        if self._is_live and verbosity == 0 and not is_news:
            return
        if result.score is None and result.error:  # an outage can end every run with the same long message
            cause = root_cause(result.error)
            if cause in self._errors_told:
                result = result.model_copy(update={"error": None})
            self._errors_told.add(cause)
        line = progress_line(self._ledger().name_of(run.slot), run.slot.arm, result)
        if self._has_workers and verbosity > 0:
            line = f"[{worker}] {line}"
        status = self._status()
        if status.planned and not self._is_live:
            line += f"  [{' · '.join(status_parts(status))}]"
        pieces = [line]
        if self._is_live:
            pieces = wrap(line, terminal_columns(), rest="    ")
        self._lines.extend([(piece, markup) for piece in pieces])

    @property
    def _terminal(self) -> pytest.TerminalReporter | None:
        terminal: pytest.TerminalReporter | None = self._config.pluginmanager.get_plugin("terminalreporter")
        return terminal

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        if self._terminal is None:
            return (yield)
        with self._while_printing:
            ledger = self._ledger()
            self._has_workers = internals.follow_xdist(
                self._config, lambda: ledger.plan.run_items, self._start
            )
            if not self._has_workers:
                self._start()
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logstart(self) -> Generator[None, object, object]:
        with self._undisturbed():
            self._print_lines()
            self._is_paused = not self._has_workers
            self._erase_if_paused()
            result = yield
            self._draw()
            return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self) -> Generator[None, object, object]:
        with self._undisturbed():
            self._print_lines()
            result = yield
            self._draw()
            return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            with self._undisturbed():
                self._is_paused = self._is_debugging = False
                self._print_lines()
                self._draw()

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_testnodedown(self, error: object) -> None:
        if error:  # xdist would tell of it in the middle of pytest's letters
            self._end_pytests_line()

    def pytest_enter_pdb(self) -> None:
        with self._undisturbed():
            self._is_paused = self._is_debugging = True
            self._erase_if_paused()

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        """Print what is left, such as the lines of runs that an interruption ended."""
        terminal = self._terminal
        with contextlib.suppress(OSError):
            while terminal and self._lines:
                line, markup = self._lines.popleft()
                self._end_pytests_line()
                terminal.write_line(for_terminal(line), **markup)

    def _start(self) -> None:
        terminal = self._terminal
        assert terminal is not None
        has_runs = self._status().planned > 0
        self._is_live = has_runs and can_show_status(self._config, terminal)
        # Under xdist, each of pytest's letters would stand alone between the lines of two runs.
        has_letters = self._has_workers and not terminal.showlongtestinfo
        has_run_lines = has_runs and not self._is_live and self._config.get_verbosity() >= 0
        holds_letters = has_letters and has_run_lines
        self._screen = Screen(internals.output_file(terminal), holds_letters=holds_letters)
        self._while_printing.enter_context(internals.output_through(terminal, self._screen))
        self._while_printing.callback(self._stop)
        self._last_line_at = time.monotonic()
        self._print_lines()
        threading.Thread(target=self._keep_up, name="plugin-eval-progress", daemon=True).start()

    def _stop(self) -> None:
        self._stopped.set()
        with self._undisturbed():
            screen, self._screen = self._screen, None
            if screen:
                screen.close()

    def _keep_up(self) -> None:
        """Print new lines, and keep the status up to date, until the tests end."""
        schedule = LogSchedule(is_quiet=self._config.get_verbosity() < 0)
        wait = _FIRST_STATUS_SECONDS
        while not self._stopped.wait(wait):
            wait = _TICK_SECONDS
            status = self._status()
            if self._is_live:
                self._rows = self._rows_of(status)
            with self._undisturbed():
                if not (self._is_live or self._is_paused or self._lines):
                    line = schedule.line_due(status, silence=time.monotonic() - self._last_line_at)
                    if line:
                        self.say(line)
                self._print_lines()
                self._draw()

    def _rows_of(self, status: Status) -> list[str]:
        from pytest_plugin_eval.report.live_status import status_rows

        with self._undisturbed():
            if self._screen is None or self._terminal is None:
                return []
            columns, lines = self._screen.size
            colour = self._terminal.hasmarkup
        if columns < 2 or lines < 3:
            return []
        underway = [replace(run, case=for_terminal(run.case)) for run in status.underway]
        return status_rows(replace(status, underway=tuple(underway)), columns - 1, lines // 3, colour=colour)

    def _draw(self) -> None:
        """Also called after pytest has written, which erases the status, so that it does not blink."""
        screen = self._screen
        if screen and self._rows and not self._is_paused and not screen.is_in_background:
            screen.draw_status(self._rows)

    def _print_lines(self) -> None:
        screen, terminal = self._screen, self._terminal
        if screen is None or terminal is None or self._is_debugging:
            return
        if self._is_paused and not self._has_notice:
            return
        self._has_notice = False
        while self._lines:
            line, markup = self._lines.popleft()
            line = self._config.get_terminal_writer().markup(for_terminal(line), **markup)
            is_naming_a_test = internals.is_naming_a_test(terminal)
            has_ended_line = screen.add_line(line, above_unfinished=self._is_live and not is_naming_a_test)
            if has_ended_line or is_naming_a_test:
                internals.forget_unfinished_line(terminal)
            self._last_line_at = time.monotonic()

    def _end_pytests_line(self) -> None:
        terminal = self._terminal
        if terminal and self._config.get_terminal_writer().width_of_current_line:
            terminal.line("")
            internals.forget_unfinished_line(terminal)

    def _erase_if_paused(self) -> None:
        if self._screen and self._is_paused:
            self._screen.erase_status()

    def _undisturbed(self) -> contextlib.AbstractContextManager[object]:
        """Keep the other thread from printing, as while pytest writes a line in several pieces."""
        screen = self._screen
        if screen is None:
            return contextlib.nullcontext()
        return screen.lock

    def _status(self) -> Status:
        return replace(self._ledger().pace.status(), ceiling_usd=self._settings.max_cost_usd)


def can_show_status(config: pytest.Config, terminal: pytest.TerminalReporter) -> bool:
    """Whether a person is watching a terminal that can move its cursor, and that tests do not print to."""
    is_ci = os.environ.get("CI", "").lower() not in ("", "0", "false") or bool(os.environ.get("BUILD_NUMBER"))
    is_dumb = os.environ.get("TERM", "") in ("", "dumb", "unknown")
    is_captured = config.getoption("capture", "no") == "fd"
    return internals.output_file(terminal).isatty() and is_captured and not is_ci and not is_dumb
