"""What a terminal emulator shows after our writes and pytest's."""

import io
import os

import pyte
import pytest

from pytest_plugin_eval.adapter.progress import can_show_status
from pytest_plugin_eval.adapter.screen import Screen


class SmallScreen(Screen):
    size = os.terminal_size((20, 6))


def shown(file):
    """All rows, with those that have scrolled off."""
    emulator = pyte.HistoryScreen(*SmallScreen.size)
    pyte.Stream(emulator).feed(file.getvalue().replace("\n", "\r\n"))
    gone = ["".join(row[column].data for column in range(emulator.columns)) for row in emulator.history.top]
    return "\n".join(row.rstrip() for row in [*gone, *emulator.display]).rstrip().split("\n")


@pytest.mark.parametrize("earlier", [0, 3, 9])
def test_the_status_stays_below_and_leaves_nothing_behind(earlier):
    file = io.StringIO()
    screen = SmallScreen(file)
    screen.write("old\n" * earlier + "..")
    screen.draw_status(["1/4 runs, and more", "a", "b"])
    screen.draw_status(["2/4 runs", "b"])
    assert shown(file)[earlier:] == ["..", "", "2/4 runs", "b"]
    assert not screen.add_line("a failed", above_unfinished=True)
    screen.draw_status(["3/4 runs"])
    screen.write("F")
    screen.draw_status(["4/4 runs"])
    assert shown(file)[earlier:] == ["a failed", "..F", "", "4/4 runs"]
    screen.close()
    assert shown(file) == ["old"] * earlier + ["a failed", "..F"]


def test_a_row_that_has_become_too_wide_does_not_move_the_cursor():
    file = io.StringIO()
    screen = SmallScreen(file)
    screen.write("old\n" * 9 + ".")
    screen.draw_status(["x" * 70])
    screen.write(".")
    assert shown(file)[-2:] == ["old", ".."]


def test_a_line_that_names_a_test_is_ended_once():
    file = io.StringIO()
    screen = Screen(file)
    screen.write("a.md .")
    assert screen.add_line("b[with-1]", above_unfinished=False)
    screen.write("\n")
    screen.write("b.md .\n")
    assert file.getvalue() == "a.md .\nb[with-1]\nb.md .\n"


def test_letters_can_be_held_until_their_row_is_whole():
    file = io.StringIO()
    screen = Screen(file, holds_letters=True)
    screen.write(".")
    screen.add_line("one", above_unfinished=False)
    screen.write("F [50%]\n.")
    screen.add_line("two", above_unfinished=False)
    screen.close()
    assert file.getvalue() == "one\n.F [50%]\ntwo\n."


@pytest.mark.parametrize("holds_letters", [False, True])
def test_a_coloured_line_ends_with_its_colour(holds_letters):
    file = io.StringIO()
    screen = Screen(file, holds_letters=holds_letters)
    screen.write("\x1b[32m [50%]\n\x1b[0m")
    screen.add_line("ours", above_unfinished=False)
    assert file.getvalue() == "\x1b[32m [50%]\n\x1b[0mours\n"


class Tty(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("file", "capture", "env", "is_live"),
    [
        (Tty, "fd", {}, True),
        (Tty, "fd", {"NO_COLOR": "1", "CI": "false"}, True),
        (Tty, "fd", {"CI": "true"}, False),
        (Tty, "fd", {"BUILD_NUMBER": "7"}, False),
        (Tty, "fd", {"TERM": "dumb"}, False),
        (Tty, "no", {}, False),
        (Tty, "tee-sys", {}, False),
        (io.StringIO, "fd", {"FORCE_COLOR": "1"}, False),
    ],
)
def test_only_a_watched_terminal_gets_a_live_status(pytestconfig, monkeypatch, file, capture, env, is_live):
    for name, value in {"CI": "", "BUILD_NUMBER": "", "TERM": "xterm", **env}.items():
        monkeypatch.setenv(name, value)
    with monkeypatch.context() as options:
        options.setattr(pytestconfig.option, "capture", capture)
        assert can_show_status(pytestconfig, pytest.TerminalReporter(pytestconfig, file())) == is_live
