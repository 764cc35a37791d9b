import time

import pytest

from pytest_plugin_eval.report import figures
from pytest_plugin_eval.report.layout import width, wrap
from pytest_plugin_eval.report.text import excerpt, one_line, plain
from pytest_plugin_eval.report.wording import wanted
from pytest_plugin_eval.results.document import GraderDefinition


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("\x1b[1;31mred\x1b[0m", "red"),
        ("\x9b2Jclear", "clear"),
        ("\x1b]0;title\x07text", "text"),
        ("\x1b]8;;file:///x\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("\x1b]never closed\nnext", "never closed\nnext"),
        ("\x1bcreset\x1b", "reset"),
        ("a\x00\x07\x08\x7f\x85b", "ab"),
        ("one\r\ntwo\tthree", "one\ntwo\tthree"),
        ("a\ud83db", "ab"),
        ("\u202etxt.exe\u202c\u2066x\u2069", "txt.exex"),
        ("日本語 👩\u200d💻 עברית", "日本語 👩\u200d💻 עברית"),
    ],
)
def test_plain(text, safe):
    assert plain(text) == safe


@pytest.mark.parametrize("piece", ["\x1b]", "\x9d", "\x1b[;", "\x1b "])
def test_escapes_that_never_end_take_linear_time(piece):
    started = time.process_time()
    assert plain(piece * 100_000).isprintable()
    assert time.process_time() - started < 2


def test_shortening_says_so():
    assert one_line("a\n  b\r\nc") == "a b c"
    assert one_line("abcdefgh", 5) == "abcd…"
    assert excerpt("short", 3) == "short"
    assert excerpt("start" + "." * 1000 + "end", 9) == "start.\n[… 999 characters left out …]\nend"


def test_wrapping_counts_columns():
    assert width("日本e\u0301") == 5
    assert wrap("one two three", 9, "> ") == ["> one two", "  three"]
    assert wrap("日本語日本語", 5) == ["日本", "語日", "本語"]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (figures.score(0.999), "0.99"),
        (figures.score(None), "—"),
        (figures.percent(0.999), "99%"),
        (figures.delta(-1e-17), "+0.00"),
        (figures.money(0.0012), "$0.0012"),
        (figures.money(0), "$0.00"),
        (figures.money(0, unknown=True), "unknown"),
        (figures.money(1234.5, unknown=True), "≥$1,234.50"),
        (figures.duration(59.6), "1m 00s"),
        (figures.duration(3700), "1h 01m"),
        (figures.day("2026-11-03T23:30:00-02:00"), "2026-11-04"),
        (figures.day("<b>"), "an unknown date"),
    ],
)
def test_figures(written, expected):
    assert written == expected


@pytest.mark.parametrize(
    ("kind", "config", "words"),
    [
        ("regex", {"pattern": "a+", "flags": "i"}, "a match for /a+/i in the last message"),
        (
            "regex",
            {"pattern": "a", "match": "not_contains", "target": "trace"},
            "no match for /a/ in the trace",
        ),
        (
            "regex",
            {"pattern": "a", "match": "count:2", "target": {"path": "x"}},
            "exactly 2 matches for /a/ in the file x",
        ),
        (
            "tool_used",
            {"tool": "Skill", "input_match": "x"},
            "at least 1 call to Skill with input matching /x/",
        ),
        ("tool_used", {"tool": "Bash", "min": 0, "max": 0}, "no call to Bash"),
        ("tool_used", {"tool": "Bash", "min": 0, "max": 2}, "at most 2 calls to Bash"),
        ("tool_used", {"tool": "Bash", "max": 3}, "1 to 3 calls to Bash"),
        ("tool_order", {"before": {"tool": "A"}, "after": {"tool": "B"}}, "a call to A before one to B"),
        ("file_exists", {"path": "*.md", "exists": False}, "no new file matching *.md"),
        ("llm", {"criteria": "Is polite.\n"}, "Is polite."),
        ("route", {"skill": "p:s", "fires": False}, "anything but p:s chosen"),
        ("python", {}, "no failed assertion in g"),
    ],
)
def test_what_a_grader_wants(kind, config, words):
    assert wanted(GraderDefinition(name="g", type=kind, config=config)) == words
