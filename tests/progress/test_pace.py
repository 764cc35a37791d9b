"""The figures of the status, from a made-up clock."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from pytest_plugin_eval.engine.budget import Budget
from pytest_plugin_eval.engine.pace import Pace
from pytest_plugin_eval.engine.records import RunRecord
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.model.trace import Tokens
from pytest_plugin_eval.report.live_status import status_rows
from pytest_plugin_eval.report.status import Activity, Status, Underway, status_line, status_parts, time_left
from pytest_plugin_eval.results.document import RunResult
from pytest_plugin_eval.settings import Settings


class Session:
    def __init__(self, runs, arms=(Arm.WITH,)):
        self.now = 0
        self.budget = Budget(Settings(scripted=True), lambda: (None, None))
        self.pace = Pace(self.budget, lambda: self.now)
        self.slots = [Slot("evals/a::a", arm, number) for number in range(1, runs + 1) for arm in arms]
        self.pace.open(dict.fromkeys(self.slots, "a"))

    def end(self, slot, usd=0.5):
        self.budget.charge(slot, usd, Tokens())
        description = RunResult(started_at="2026-05-01")
        self.pace.end(RunRecord(slot=slot, description=description, spending=self.budget.spent_on(slot)))

    @property
    def said(self):
        return " · ".join(status_parts(self.pace.status()))


def test_the_time_left_is_the_work_shared_among_the_workers():
    session = Session(10)
    first, second, third, fourth, *_ = session.slots
    session.pace.start(first, "gw0")
    session.pace.start(second, "gw1")
    session.now = 60
    assert session.said == "0/10 runs · $0.00"
    session.end(first)
    session.end(second)
    session.pace.start(third, "gw0")
    session.pace.start(fourth, "gw1")
    assert session.said == "2/10 runs · $1.00 · ~4m left"
    session.now = 90
    assert session.pace.status().seconds_left == 210
    assert status_line(session.pace.status()).endswith("1m 30s so far · running a[with-3], a[with-4]")


def test_a_reused_baseline_does_not_make_the_other_arm_look_quick():
    session = Session(3, arms=(Arm.WITH, Arm.WITHOUT))
    paid, reused, *_ = session.slots
    session.pace.start(reused, "main")
    session.end(reused, usd=0)
    assert session.pace.status().seconds_left is None
    session.pace.start(paid, "main")
    session.now = 100
    session.end(paid)
    assert session.pace.status().seconds_left == 200


def test_a_run_that_is_overdue_still_has_time_left():
    session = Session(2)
    session.pace.start(session.slots[0], "main")
    session.now = 10
    session.end(session.slots[0])
    session.pace.start(session.slots[1], "main")
    session.now = 610
    assert session.said == "1/2 runs · $0.50 · ~2m left"


def test_all_that_is_paid_for_counts_but_only_cases_have_planned_runs():
    session = Session(2)
    of_a_test = Slot("test_hook.py::test_guard", Arm.WITH, 1)
    session.pace.start(of_a_test, "gw0")
    session.end(of_a_test, usd=2)
    session.pace.start(session.slots[0], "gw0")
    session.budget.charge(session.slots[0], 1, Tokens())  # its judge is still to come
    assert session.said == "0/2 runs · $3.00"
    session.end(session.slots[0], usd=None)
    assert session.said.startswith("1/2 runs · ≥$3.00")


def test_runs_that_never_started_are_not_done():
    session = Session(3)
    stop = NotMeasuredError(Ending.INTERRUPTED, "-x")
    session.budget.stop(stop)
    session.pace.end(RunRecord(slot=session.slots[0], failure=stop))
    assert session.said == "0/3 runs · 1 not run · $0.00 · stopping"


def test_waiting_and_replaying_are_said_while_they_last():
    session = Session(1)
    session.pace.start(session.slots[0], "gw0")
    session.pace.note_queued("gw0")
    assert session.said == "0/1 run · $0.00"
    session.now = 1
    assert session.said.endswith("waiting on the rate limit")
    session.pace.note("gw0", Activity.REPLAYING)
    assert session.said.endswith("$0.00 · replaying")
    session.pace.note_refused("gw0")
    assert session.said.endswith("waiting on the rate limit")
    session.now = 100
    assert session.said == "0/1 run · $0.00"


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "5s"), (33, "35s"), (56, "1m"), (3500, "58m"), (3599, "1h 00m"), (5000, "1h 25m")],
)
def test_the_time_left_is_rounded(seconds, text):
    assert time_left(seconds) == f"~{text} left"


def test_a_terminal_gets_the_figures_and_the_oldest_runs():
    names = ["[bold]x[/]\x1b[31m:smile:\n2", "long-" * 30, *"cdefg"]
    underway = [Underway(case=name, label="with-1", seconds=65, activity=Activity.JUDGING) for name in names]
    status = Status(planned=8, done=2, usd=1, ceiling_usd=5, seconds=70, seconds_left=200, underway=underway)
    assert status_rows(status, 79, 4, colour=False) == [
        "━━━━············ 2/8 runs · $1.00 of $5.00 · ~3m left · 1m 10s so far",
        " 1m 05s  [bold]x[/]:smile: 2[with-1]  judging",
        f" 1m 05s  {'long-' * 10}lo…[with-1]  judging",
        "         and 5 more",
    ]


@settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))
@given(st.lists(st.text(), max_size=8), st.integers(1, 130), st.integers(1, 9))
def test_the_status_never_outgrows_the_terminal(names, columns, most_rows):
    underway = [Underway(case=name, label="without-10", seconds=4000) for name in names]
    status = Status(planned=100, done=7, seconds_left=9, is_rate_limited=True, underway=underway)
    rows = status_rows(status, columns, most_rows, colour=False)
    assert 1 <= len(rows) <= most_rows
    for row in rows:
        assert cell_len(row) <= columns
        assert not set(row) & set("\x1b\r\n\t")
