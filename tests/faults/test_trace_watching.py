"""Whatever Claude Code writes, and however it arrives, a run gets one of the known endings."""

import json
import math
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_plugin_eval import Run
from pytest_plugin_eval.agent.stream.conclusion import conclude
from pytest_plugin_eval.agent.stream.monitor import StreamMonitor
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.host.supervisor import Exit
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def system(subtype, **fields):
    return {"type": "system", "subtype": subtype, **fields}


def turn(*content, model="claude-haiku-4-5"):
    usage = {"input_tokens": 1000, "output_tokens": 100}
    return {"type": "assistant", "message": {"id": "m", "model": model, "content": content, "usage": usage}}


def retry(status, attempt=1, delay=500):
    return system("api_retry", error_status=status, attempt=attempt, retry_delay_ms=delay)


INIT = system(
    "init", model="m", tools=["Read"], plugins=[{"path": "builtin"}], mcp_servers=[], plugin_errors=[]
)
SAYS = turn({"type": "text", "text": "héllo\u2028there"})
CALLS = turn({"type": "tool_use", "id": "t", "name": "Read", "input": {"file_path": "a"}})
ANSWERS = {
    "type": "user",
    "message": {"content": [{"type": "tool_result", "tool_use_id": "t", "content": "x"}]},
}
HOOK = system("hook_started", hook_id="h", hook_name="SessionStart:startup", hook_event="SessionStart")
HOOK_FAILS = {**HOOK, "subtype": "hook_response", "outcome": "error", "exit_code": 1, "stderr": "no"}
DONE = {
    "type": "result",
    "subtype": "success",
    "num_turns": 2,
    "total_cost_usd": 0.5,
    "modelUsage": {"m": {"inputTokens": 7}},
    "errors": [],
}
API_ERROR = {**DONE, "is_error": True, "api_error_status": 500, "result": "API Error"}
REQUESTING = system("status", status="requesting")
BEGINS = {"type": "stream_event", "event": {"type": "message_start", "message": SAYS["message"]}}
COUNTED = {"type": "stream_event", "event": {"type": "message_delta", "usage": {"output_tokens": 900}}}
WRITES = turn({"type": "tool_use", "id": "t", "name": "Write", "input": {}})
NO_ROOM = {
    "type": "user",
    "message": {"content": [{"tool_use_id": "t", "content": "ENOSPC: no space left on device, write"}]},
}
EVENTS = [INIT, HOOK, HOOK_FAILS, retry(429), CALLS, ANSWERS, SAYS, DONE, API_ERROR]


def encoded(events):
    return "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events).encode(errors="replace")


def watched(*chunks):
    case = SimpleNamespace(is_routing=False, timeout_seconds=60, model=None, prompt="Hi", replies=())
    job = SimpleNamespace(
        loads_project=False,
        main_agent=None,
        case=case,
        grants=SimpleNamespace(available={"Read"}),
        plugins=(),
        projects=(),
        own_skills=(),
        sought_skills=(),
        mocks=None,
        real_servers=False,
    )
    monitor = StreamMonitor(job, RunFolder(Path(__file__).parent), lambda: None, retries_are_set=False)
    for chunk in chunks:
        monitor.feed(chunk)
    monitor.close()
    return monitor


def ending_of(monitor, code):
    """`code` is None for a run that timed out."""
    try:
        return conclude(monitor, Exit(returncode=code, timed_out=code is None, stderr="", survivors=[]))[0]
    except NotMeasuredError as failure:
        return failure.ending


@pytest.mark.parametrize(
    ("events", "code", "ending"),
    [
        ([SAYS, DONE], 0, Ending.FINISHED),
        ([retry(429), SAYS, DONE], 0, Ending.FINISHED),
        ([turn(model="<synthetic>"), DONE], 0, Ending.NO_MODEL_TURN),
        ([SAYS], 0, Ending.BROKEN),
        ([SAYS], -9, Ending.INTERRUPTED),
        ([SAYS, API_ERROR], 1, Ending.API_ERROR),
        ([CALLS], None, Ending.TIME_LIMIT),
        ([], None, Ending.API_ERROR),
        ([HOOK], None, Ending.BROKEN),
        ([CALLS, retry(429)], None, Ending.API_ERROR),
        ([retry(500, delay=40_000), CALLS], None, Ending.API_ERROR),
        ([CALLS, retry(500, delay=60_000), SAYS, DONE], 0, Ending.API_ERROR),
        ([retry(429, delay=40_000), CALLS], None, Ending.TIME_LIMIT),
        ([CALLS, retry(429, delay=60_000), SAYS, DONE], 0, Ending.FINISHED),
        ([CALLS, retry(429, delay=601_000), SAYS, DONE], 0, Ending.API_ERROR),
        ([WRITES, NO_ROOM, SAYS, DONE], 0, Ending.INTERRUPTED),
        ([CALLS, NO_ROOM, SAYS, DONE], 0, Ending.FINISHED),
        ([BEGINS], None, Ending.API_ERROR),
        ([system("model_refusal_fallback"), SAYS, DONE], 0, Ending.API_ERROR),
        ([{**API_ERROR, "terminal_reason": "prompt_too_long"}], 1, Ending.BROKEN),
        ([retry(401, attempt=2)], 1, Ending.AUTH_FAILED),
        ([retry(None, attempt=5)], 1, Ending.API_ERROR),
        ([{**INIT, "plugin_errors": [{"message": "bad hooks"}]}, SAYS, DONE], 0, Ending.BROKEN),
    ],
)
def test_endings(events, code, ending):
    assert ending_of(watched(encoded([INIT, *events])), code) is ending


def test_a_time_limit_that_the_machine_used_up_is_missing(monkeypatch):
    monitor = watched(encoded([INIT, CALLS]))
    monkeypatch.setattr(monitor.processors, "held_up", lambda since: True)

    assert ending_of(monitor, None) is Ending.INTERRUPTED


@pytest.mark.parametrize(("code", "warnings"), [(1, ["hook Stop failed: no"]), (2, [])])
def test_later_hooks_are_watched_but_stay_out_of_the_trace(code, warnings):
    monitor = watched(encoded([{**HOOK_FAILS, "hook_name": "Stop", "hook_event": "Stop", "exit_code": code}]))

    assert (monitor.warnings, monitor.trace) == (warnings, "")


def test_a_last_line_cut_short_is_left_out():
    monitor = watched(encoded([INIT, SAYS]), encoded([DONE])[:-9])

    assert Run(trace=monitor.trace).last_message == "héllo\u2028there"
    assert monitor.usage.total()[0] == pytest.approx(0.0015)


@seeded
@given(st.lists(st.sampled_from(EVENTS)), st.integers(1, 200))
def test_how_the_output_is_split_changes_nothing(events, size):
    data = encoded(events)
    whole, split = watched(data), watched(*(data[at : at + size] for at in range(0, len(data), size)))

    assert split.trace == whole.trace == data.decode().rstrip("\n")
    assert (ending_of(split, 0), split.usage.total()) == (ending_of(whole, 0), whole.usage.total())


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
values = scalars | st.lists(scalars, max_size=2) | st.dictionaries(st.text(max_size=2), scalars, max_size=2)


@st.composite
def damaged(draw, value):
    """The value with one part of it replaced or left out."""
    if not value or not isinstance(value, dict | list | tuple) or draw(st.integers(0, 3)) == 3:
        return draw(values)
    copy = dict(value) if isinstance(value, dict) else list(value)
    key = draw(st.sampled_from(list(copy) if isinstance(copy, dict) else range(len(copy))))
    if draw(st.integers(0, 3)) == 3:
        del copy[key]
    else:
        copy[key] = draw(damaged(copy[key]))
    return copy


@seeded
@given(
    st.lists(
        st.sampled_from([*EVENTS, REQUESTING, BEGINS, COUNTED, WRITES, NO_ROOM]).flatmap(damaged), max_size=5
    ),
    st.binary(),
    st.sampled_from([0, 1, None]),
)
def test_damaged_events_raise_nothing_and_make_up_no_measurement(events, noise, code):
    monitor = watched(encoded(events), noise)
    run = Run(trace=monitor.trace)
    cost, tokens = monitor.usage.total()

    if ending_of(monitor, code) in (Ending.FINISHED, Ending.TIME_LIMIT):
        assert run.had_model_turn
    assert cost is None or (math.isfinite(cost) and cost >= 0)
    assert min(monitor.turns, tokens.input) >= 0
    assert isinstance(monitor.model, str | None)
    assert isinstance(run.last_message, str)
