"""Whole sessions, on a pseudo-terminal and into a log."""

import re
import signal
import sys
import threading

import pyte
import pytest
from harness import HANG, has_plugin
from pseudo_terminal import PATIENCE_SECONDS, Terminal

from pytest_plugin_eval.report.status import LogSchedule, Status, Underway


class Emulated(Terminal):
    """pytest on a terminal of 80 columns, whose screen can be read."""

    def __init__(self, project, *arguments):
        self.screen = pyte.Screen(80, 200)
        self._stream = pyte.ByteStream(self.screen)
        command = [sys.executable, "-m", "pytest", "--eval-trust-plugin", *arguments]
        env = {"COLUMNS": "80", "CI": "", "BUILD_NUMBER": ""}
        super().__init__(project, *command, size=(200, 80), env=env)

    @property
    def text(self):
        return "\n".join(row.rstrip() for row in self.screen.display).rstrip()

    def wait_for(self, *patterns):
        self.read_until(lambda: all(re.search(pattern, self.text, re.MULTILINE) for pattern in patterns))

    def show(self, chunk):
        self._stream.feed(chunk)


def test_a_terminal_has_one_status_which_an_interruption_takes_away(project, model):
    project.case("fine", "Say hello.")
    project.case("misses", "Say something else.")
    project.case("waits[bold]", "Take your time.")
    has_seen_start = threading.Event()

    def agent(request):
        has_seen_start.wait(PATIENCE_SECONDS)
        if "Take your time." in request.text:
            return HANG
        return "hello" if "Say hello." in request.text else "bye"

    model.agent = agent
    with Emulated(project, "evals", "-n", "2", "--eval-ablation", "none") as terminal:
        terminal.wait_for(r"^2 workers \[3 items\]$", r" 0/3 runs · \$0\.00 · ")
        terminal.wait_for(r"^plugin-eval: Claude Code [\d.]+ from claude-agent-sdk$")
        has_seen_start.set()
        terminal.wait_for(
            r" 2/3 runs · \$0\.01 · ~.* left",
            r"^ .*s  waits\[bold\]\[with-1\]$",
            r"^misses\[with-1\]  0\.00  \$0\.01  ✗ greets$",
        )
        assert terminal.text.count("/3 runs") == 1
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.finish() == 130
        assert "/3 runs" not in terminal.text
        assert "fine[with-1]" not in terminal.text
        assert "PARTIAL" in terminal.text
        assert not terminal.screen.cursor.hidden


def test_a_log_has_a_whole_line_with_the_figures_for_each_run(project, model):
    project.case("a")
    project.case("b")
    project.write("evals/test_ordinary.py", "def test_ordinary():\n    pass\n")
    model.agent = lambda request: "hello" if has_plugin(request) else "hi"
    outcome = project.evals("-n", "2").expect(0, "\n2 workers [3 items]\n")
    log = outcome.stdout
    assert not set(log) & set("\x1b\r")
    assert log.index("test session starts") < log.index("[3 items]") < log.index("[1/4 runs")
    counts = re.findall(
        r"^[ab]\[with(?:out)?-1\]  .*greets  \[(\d)/4 runs · \$[\d.]+.*\]$", log, re.MULTILINE
    )
    assert counts == ["1", "2", "3", "4"]
    assert re.search(r"^\.\.\. +\[100%\]$", log, re.MULTILINE)
    assert f"[4/4 runs · ${outcome.json['costUsd']:.2f}]" in log


@pytest.mark.parametrize(("seconds_a_run", "lines"), [(0.01, 0), (1, 9), (600, 9)])
def test_a_quiet_log_has_few_lines_however_long_it_takes(seconds_a_run, lines):
    schedule = LogSchedule(is_quiet=True)
    told = []
    last_line_at = 0
    for done in range(361):
        now = done * seconds_a_run
        line = schedule.line_due(Status(planned=360, done=done), silence=now - last_line_at)
        if line:
            told.append(line)
            last_line_at = now
    assert told == [f"{36 * tenth}/360 runs · $0.00" for tenth in range(1, lines + 1)]


def test_a_silent_log_says_what_it_waits_for():
    schedule = LogSchedule(is_quiet=False)
    status = Status(planned=2, seconds=61, underway=(Underway(case="slow", label="with-1", seconds=61),))
    assert schedule.line_due(status, silence=59) is None
    assert schedule.line_due(status, silence=61) == "0/2 runs · $0.00 · 1m 01s so far · running slow[with-1]"
