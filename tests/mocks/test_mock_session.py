import contextlib
import hashlib
import json
import logging
import threading
import time
from pathlib import Path

import pytest
from mock_suites import TRACKER, agent, call, fenced, load, of_tracker, open_session, post, replying, write

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.mocks.recordings import Recording, adoption_text
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.run import MockCall
from pytest_plugin_eval.threads import in_background


@contextlib.contextmanager
def stopped_by_next_call(mocks, ask=None, **options):
    """Gives the session and a function that makes the call, which must get no reply while the run lives."""
    stopped = threading.Event()
    pending = []

    def last_call(*arguments):
        pending.append(in_background(lambda: call(session, *arguments)))
        assert stopped.wait(10)
        with pytest.raises(TimeoutError):
            pending[0].result(0.05)

    with open_session(mocks, ask, stop=stopped.set, **options) as session:
        yield session, last_call
    assert pending[0].result(10) == ("the run is over", True)


def test_fixed_answers_are_served_and_counted(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    files = {
        "get.md": "got {{input.id}}",
        "bad.md": fenced("error: true", "no"),
        "file.md": "{{file:{input.id}}}",
    }
    with open_session(load(tmp_path, of_tracker(files))) as session:
        assert call(session, "get", {"id": 7}) == ("got 7", False)
        assert call(session, "bad") == ("no", True)
        assert call(session, "file", {"id": "x"}) == ("{{file:x}}: no such fixture", True)
        assert call(session, "other") == ("no mock answers other", True)
    assert session.calls[0] == MockCall(tool=f"{TRACKER}get", input={"id": 7}, output="got 7")
    counts = session.summary()["calls"]
    assert (counts["total"], counts["errors"]) == (3, 2)
    assert not caplog.records


def test_a_description_cut_inside_an_emoji_is_still_listed(tmp_path):
    files = {"t.md": "", "_tools.json": {"tools": [{"name": "t", "description": "cut \ud83d"}]}}
    with open_session(load(tmp_path, of_tracker(files))) as session:
        _, result = post(session.config["mcpServers"]["plugin:demo:tracker"], "tools/list", {})
    assert result["tools"] == [{"name": "t", "description": "cut \ufffd", "inputSchema": {"type": "object"}}]


def test_only_its_own_run_reaches_a_mock_and_only_while_it_lasts(tmp_path):
    first = open_session(load(tmp_path / "a", {"mocks/one/t.md": "1"}))
    second = open_session(load(tmp_path / "b", {"mocks/two/t.md": "2"}))
    with second:
        with first:
            one, two = first.config["mcpServers"]["one"], second.config["mcpServers"]["two"]
            assert post(one, "tools/list", {})[0] == 200
            assert post({**one, "headers": {}}, "tools/list", {}) == (404, None)
            assert post({**one, "headers": two["headers"]}, "tools/list", {}) == (404, None)
        assert post(one, "tools/list", {}) == (404, None)
        assert call(second, "t", server="two") == ("2", False)


def test_a_violation_aborts_before_any_model_is_asked(tmp_path):
    ask = replying()
    with stopped_by_next_call(load(tmp_path, of_tracker({"t.md": agent("expect: {a: 1}")})), ask) as (
        session,
        last,
    ):
        last("t", {"a": 2})
    reason = 'the input breaks `expect`: a = 2 is not "1"'
    assert session.aborted == {"server": "tracker", "tool": "t", "reason": reason}
    assert (len(session.calls), ask.asked, session.failure) == (1, [], None)


def test_an_agent_sees_its_instructions_and_its_own_servers_history(tmp_path):
    files = {
        "mocks/tracker/_server.md": agent("tools: [a, b]", "Project {{input.p}}."),
        "mocks/x/t.md": agent(),
    }
    ask = replying(" first\n", "elsewhere", "ERROR: gone", "ABORT: may not", "error: plain")
    with open_session(load(tmp_path, files), ask) as session:
        assert call(session, "a", {"p": "P1"}) == ("first", False)
        assert call(session, "t", server="x") == ("elsewhere", False)
        assert [call(session, "b") for _ in range(3)] == [
            ("gone", True),
            ("may not", True),
            ("error: plain", False),
        ]
    system, _, tool = ask.asked[0]
    assert "Project P1." in system
    assert "ABORT" not in system
    assert tool == f"{TRACKER}a"
    history = ask.asked[3][1]
    assert '{"tool": "a", "arguments": {"p": "P1"}, "result": "first"}' in history
    assert '"error": "gone"' in history
    assert "elsewhere" not in history
    assert session.cost_usd == session.summary()["calls"]["costUsd"] == pytest.approx(0.05)


def test_abort_when(tmp_path):
    ask = replying("ABORT: it\ndeletes")
    mocks = load(tmp_path, of_tracker({"t.md": agent("abort_when: anything is deleted")}))
    with stopped_by_next_call(mocks, ask) as (session, last):
        last("t")
    assert "anything is deleted" in ask.asked[0][0]
    assert session.aborted["reason"] == "it deletes"


def test_the_budget_covers_all_agent_mocks_and_no_fixed_one(tmp_path):
    mocks = load(
        tmp_path, {"mocks/tracker/a.md": agent(), "mocks/tracker/f.md": "f", "mocks/x/t.md": agent()}
    )
    with stopped_by_next_call(mocks, replying(*"1234"), max_turns=1) as (session, last):
        for _ in range(2):
            call(session, "a")
            call(session, "f")
            call(session, "t", server="x")
        last("a")
    assert "budget of 4 calls" in session.aborted["reason"]


@pytest.mark.parametrize(
    "error", [NotMeasuredError(Ending.API_ERROR, "down"), UserError("down"), OSError("down")]
)
def test_an_outage_is_never_the_tools_answer(tmp_path, error):
    def ask(*question):
        raise error

    with stopped_by_next_call(load(tmp_path, of_tracker({"t.md": agent()})), ask) as (session, last):
        last("t")
    assert "down" in str(session.failure)
    assert session.failure is error or isinstance(session.failure, UserError)
    assert (session.calls, session.aborted, session.recordings()) == ([], None, [])


def test_a_model_that_outlasts_the_run_is_an_outage_and_stops_no_later_run(tmp_path):
    asked, release, stops = threading.Event(), threading.Event(), []

    def ask(*question):
        asked.set()
        release.wait(10)
        return "ABORT: late", 0.0

    mocks = load(tmp_path, of_tracker({"t.md": agent("abort_when: x")}))
    started = time.monotonic()
    with open_session(mocks, ask, stop=lambda: stops.append(1)) as session:
        pending = in_background(lambda: call(session, "t"))
        assert asked.wait(10)
        time.sleep(2 * (time.monotonic() - started))
    release.set()
    assert pending.result(10) == ("the run is over", True)
    assert (session.failure.ending, session.aborted, stops) == (Ending.API_ERROR, None, [])


def test_a_long_wait_is_an_outage_even_when_it_is_a_small_part_of_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr("pytest_plugin_eval.model.pauses.LONGEST_PAUSE_SECONDS", 0)
    asked, release = threading.Event(), threading.Event()

    def ask(*question):
        asked.set()
        release.wait(10)
        return "late", 0.0

    with open_session(load(tmp_path, of_tracker({"t.md": agent("abort_when: x")})), ask) as session:
        time.sleep(1)
        pending = in_background(lambda: call(session, "t"))
        assert asked.wait(10)
    release.set()
    pending.result(10)
    assert session.failure.ending is Ending.API_ERROR


def test_recordings_replay_until_the_call_or_the_mock_differs(tmp_path):
    files = {"c/mocks/tracker/t.md": agent(body="{{file:facts}}"), "c/mocks/tracker/facts": "old"}

    def run(*inputs, files=files):
        with open_session(load(tmp_path, files), replying("live", "ERROR: live"), model="haiku") as session:
            for arguments in inputs:
                call(session, "t", arguments)
        return session

    first = run({"a": 1, "b": 2}, {})
    recordings = [Recording(*each) for each in json.loads(json.dumps(first.recordings()))]
    for path, text, folder in recordings:
        assert folder == str(tmp_path / "evals/c/mocks/.replay/tracker")
        assert json.loads(text)["model"] == "haiku"
        line = f"{path}  sha256={hashlib.sha256(text.encode()).hexdigest()}  -> {folder}/"
        assert line in adoption_text(recordings).splitlines()
        write(Path(folder), {Path(path).name: text})
    again = run({"b": 2, "a": 1}, {})
    assert (again.calls, again.cost_usd, again.recordings()) == (first.calls, 0, [])
    assert again.summary()["calls"]["replay"] == {"hits": 2, "misses": 0}
    assert len(run({}).recordings()) == 1  # without the call before it
    assert len(run({"a": 1, "b": 2}, files=files | {"c/mocks/tracker/facts": "new"}).recordings()) == 1
