"""Which stored run fills a slot, and why none does."""

from datetime import UTC, date, datetime, time

import pytest
from engine_parts import slot

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.fingerprint import REQUEST
from pytest_plugin_eval.plugin.format_1_hash import FIRST_SET_UP
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.store.index import IndexEntry, session_line
from pytest_plugin_eval.store.listings import write_listing
from pytest_plugin_eval.store.reuse import StoredRuns, Wanted

CASE = "a/prompt.md::a"
ONE, TWO, BASELINE = slot(CASE), slot(CASE, 2), slot(CASE, arm=Arm.WITHOUT)
INPUTS = {"prompt": "p", "plugin": "aa", REQUEST: "r"}
WANTED = Wanted(fingerprint=INPUTS)


def this_morning():
    return datetime.combine(date.today(), time()).astimezone(UTC).isoformat()


def entry(name, slot, day=None, inputs=None, **fields):
    started_at = f"2026-01-{day:02}T00:00:00.000Z" if day else this_morning()
    fingerprint = INPUTS | (inputs or {})
    return IndexEntry(
        id=name,
        path=name,
        **slot._asdict(),
        started_at=started_at,
        fingerprint=fingerprint,
        ending="finished",
        **fields,
    ).line()


@pytest.fixture
def stored(tmp_path):
    def read(*lines, planned=(), **settings):
        (tmp_path / "stored-runs.jsonl").write_text("".join(lines))
        return StoredRuns([tmp_path], Settings(**settings), planned, tmp_path)

    return read


def taken(runs, *slots):
    folders = [runs.take(each, WANTED) for each in slots]
    return [folder and folder.name for folder in folders]


def test_by_default_only_a_baseline_of_today_is_taken(stored):
    lines = entry("with", ONE), entry("baseline", BASELINE)
    assert taken(stored(*lines), ONE, BASELINE) == [None, "baseline"]
    assert taken(stored(*lines, reuse="none"), ONE, BASELINE) == [None, None]
    assert taken(stored(entry("old", BASELINE, day=1)), BASELINE) == [None]


@pytest.mark.parametrize("name", ["limits", "grants"])
def test_an_input_that_the_first_release_hashed_another_way_is_regraded(stored, name):
    inputs = {name: "then", "set-up": FIRST_SET_UP}
    today = INPUTS | inputs | {name: "now"}
    line = entry("old", ONE, day=1, inputs=inputs)

    assert stored(line, regrade=True).take(ONE, Wanted(fingerprint=today, as_first_release={name: "then"}))
    assert not stored(line, regrade=True).take(ONE, Wanted(fingerprint=today))


def test_a_slot_gets_its_newest_run_and_no_run_is_given_twice(stored):
    runs = stored(entry("old", ONE, day=1), entry("new", ONE, day=2), reuse="all")
    assert taken(runs, ONE, ONE, ONE) == ["new", "old", None]


def test_a_slot_does_not_take_the_run_of_another_planned_slot(stored):
    line = entry("first", ONE, day=1)
    assert taken(stored(line, planned={ONE, TWO}, reuse="all"), TWO, ONE) == [None, "first"]
    assert taken(stored(line, planned={TWO}, reuse="all"), TWO) == ["first"]


def test_a_run_is_found_for_a_case_whose_folder_is_not_named_in_utf_8(stored):
    odd = slot("caf\udce9/prompt.md::a")
    assert taken(stored(entry("own", odd), reuse="all"), odd) == ["own"]


def test_resuming_takes_no_run_that_the_stopped_session_had_passed_over(stored):
    stopped = session_line("2026-01-02", {ONE: "2026-01-02"})
    assert taken(stored(entry("old", ONE, day=1), stopped, reuse="all"), ONE) == [None]
    assert taken(stored(entry("old", ONE, day=1), stopped, regrade=True), ONE) == ["old"]


def test_a_moved_case_keeps_its_runs_but_none_is_taken_from_one_that_is_still_there(stored, tmp_path):
    line = entry("theirs", slot("b.md::b"), day=1)
    assert taken(stored(line, reuse="all"), ONE) == ["theirs"]
    (tmp_path / "b.md").write_text("")
    assert taken(stored(line, reuse="all"), ONE) == [None]


def test_a_changed_input_is_named_with_its_files(stored, tmp_path):
    write_listing(tmp_path, "aa", {"rules.md": "new", "notes.md": ""})
    write_listing(tmp_path, "bb", {"rules.md": "old"})
    runs = stored(entry("old", ONE, day=1, inputs={"plugin": "bb"}), reuse="all")
    assert taken(runs, ONE) == [None]
    why = runs.why_none(ONE, WANTED, tmp_path)
    assert why == "the plugin changed since the last run (notes.md added, rules.md)"


def test_runs_of_another_model_are_passed_over_once_a_new_run_shows_it(stored, tmp_path):
    runs = stored(entry("baseline", BASELINE, answered_by="old-model"))
    runs.note_answer(ONE, INPUTS, "new-model")
    assert taken(runs, BASELINE) == [None]
    assert "answered by old-model" in runs.why_none(BASELINE, WANTED, tmp_path)


def test_a_regrade_takes_all_of_a_cases_runs_from_one_endpoint(stored):
    here, there = {"endpoint": "here"}, {"endpoint": "there"}
    lines = entry("1", ONE, 1, here), entry("2", TWO, 1, here), entry("newer", ONE, 2, there)
    assert taken(stored(*lines, planned={ONE, TWO}, regrade=True), ONE, TWO) == ["1", "2"]


def test_a_cut_line_and_a_path_out_of_the_folder_are_left_out(stored):
    lines = entry("good", ONE, day=1), entry("../outside", ONE, day=2), entry("cut", ONE, day=3)[:-9]
    assert taken(stored(*lines, reuse="all"), ONE, ONE) == ["good", None]
