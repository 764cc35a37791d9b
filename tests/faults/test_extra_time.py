"""Time or turns that the API or the machine took never decide whether a run meets its limit."""

import time
from datetime import UTC, datetime

import pytest
from test_trace_watching import (
    ANSWERS,
    BEGINS,
    CALLS,
    DONE,
    INIT,
    REQUESTING,
    SAYS,
    encoded,
    ending_of,
    retry,
    turn,
    watched,
)

from pytest_plugin_eval.host.debug_log import DebugLog
from pytest_plugin_eval.model.ending import Ending

BASH = turn({"type": "tool_use", "id": "t", "name": "Bash", "input": {}})
BREAKS_OFF = {"type": "stream_event", "event": {"type": "message_stop"}}
OUT_OF_TURNS = {**DONE, "subtype": "error_max_turns", "is_error": True}
ASKS = "[API REQUEST] /v1/messages source=agent:custom"


@pytest.fixture
def play(monkeypatch, tmp_path):
    """Follows a run with a limit of 60 s. A step is an event, a line of the debug log, or seconds."""
    now = [1_800_000_000.0]
    monkeypatch.setattr(time, "time", lambda: now[0])
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(DebugLog, "FILE_NAME", str(tmp_path / "debug.log"))

    def play(*steps):
        (tmp_path / "debug.log").write_text("")
        monitor = watched(encoded([INIT]))
        for step in steps:
            if isinstance(step, dict):
                monitor.feed(encoded([step]))
            elif isinstance(step, str):
                with (tmp_path / "debug.log").open("a") as log:
                    log.write(f"{datetime.fromtimestamp(now[0], UTC):%FT%T}.000Z [DEBUG] {step}\n")
            else:
                now[0] += step
        monitor.close()
        return monitor

    return play


@pytest.mark.parametrize(
    ("steps", "extra_seconds"),
    [
        ([CALLS, 60], 0),
        ([REQUESTING, 2, retry(529, delay=3000), 3, CALLS, 55], 5),
        ([REQUESTING, 4, BEGINS, 4, BREAKS_OFF, CALLS, 52], 8),
        ([REQUESTING, 12, CALLS, 48], 12),
        ([REQUESTING, 40, CALLS, 20], 15),
        ([CALLS, ASKS, 2, "API error (attempt 1/3): 529 529 {}", 4, ASKS, 54], 6),
    ],
)
def test_a_run_is_cut_off_only_after_the_time_that_the_api_took_as_well(play, steps, extra_seconds):
    assert play(*steps).excused_seconds() == extra_seconds


def test_a_run_that_ends_in_that_time_is_missing_and_one_that_outlasts_it_is_measured(play):
    held_up = [REQUESTING, retry(529, delay=5000), 5, CALLS]
    assert ending_of(play(*held_up, 54, SAYS, DONE), 0) is Ending.FINISHED
    assert ending_of(play(*held_up, 58, SAYS, DONE), 0) is Ending.API_ERROR
    assert ending_of(play(*held_up, 60), None) is Ending.TIME_LIMIT


def test_the_same_holds_for_time_that_the_machine_took(play):
    monitor = play(CALLS, 63, SAYS, DONE)
    monitor.processors.lost_since = lambda since: 7
    assert (monitor.excused_seconds(), ending_of(monitor, 0)) == (7, Ending.INTERRUPTED)


def test_a_wait_on_the_rate_limit_buys_no_time_for_work_that_goes_on_beside_it(play):
    wait = retry(429, delay=30_000)
    assert ending_of(play(wait, 30, BASH, 50, ANSWERS, SAYS, DONE), 0) is Ending.FINISHED
    assert ending_of(play(BASH, wait, 50, ANSWERS, SAYS, DONE), 0) is Ending.FINISHED
    assert ending_of(play(BASH, wait, 80, ANSWERS, SAYS, DONE), 0) is Ending.API_ERROR


def test_a_wait_of_unknown_length_leaves_no_score_at_the_time_limit(play):
    waited = [
        CALLS,
        ASKS,
        "API error (attempt 1/3): 429 429 {}",
        1,
        ASKS,
        "[API:timing] first byte after 0ms",
    ]
    assert ending_of(play(*waited, 50, SAYS, DONE), 0) is Ending.FINISHED
    assert ending_of(play(*waited, 60), None) is Ending.API_ERROR


def test_a_turn_that_the_api_cut_short_leaves_no_score_at_the_turn_limit(play):
    assert ending_of(play(CALLS, OUT_OF_TURNS), 1) is Ending.TURN_LIMIT
    assert ending_of(play(BEGINS, CALLS, BREAKS_OFF, CALLS, OUT_OF_TURNS), 1) is Ending.API_ERROR
