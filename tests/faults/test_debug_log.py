"""Reading the debug log, whose lines name no request, when several requests are in flight."""

from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_plugin_eval.host.debug_log import DebugLog

START = 1_800_000_000
OVERLOADED = '529 {"type":"error","error":{"type":"overloaded_error"}}'
GIVES_UP = [f"API error (attempt 1/1): 529 {OVERLOADED}", f"Error in API request: {OVERLOADED}"]
STALL = "[Stall] stream_idle_partial lastChunkAgeMs=15000"


def request(source, path="/v1/messages"):
    return f"[API REQUEST] {path} source={source}"


def first_byte(seconds):
    return f"[API:timing] first byte after {seconds * 1000}ms"


def line(second, message):
    stamp = datetime.fromtimestamp(START + second, UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z")
    return f"{stamp} [DEBUG] {message}\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def read(timed_messages, piece=1 << 20):
        path = tmp_path_factory.mktemp("log") / "debug.log"
        log = DebugLog(path)
        data = "".join(line(*each) for each in timed_messages).encode()
        for start in range(0, len(data), piece):
            with path.open("ab") as file:
                file.write(data[start : start + piece])
            log.read()
        return log

    return read


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(st.lists(st.none() | st.integers(1, 9), max_size=5), st.integers(30, 300))
def test_the_longest_wait_is_that_of_the_first_request_left_unanswered(read, delays, piece):
    messages = [(sent, request("agent:custom")) for sent in range(len(delays))]
    messages += [(sent + delay, first_byte(delay)) for sent, delay in enumerate(delays) if delay]

    log = read(sorted(messages), piece)

    expected = ("a subagent", 100 - delays.index(None)) if None in delays else ("", 0)
    assert log.longest_wait(START + 100) == expected


@pytest.mark.parametrize(
    ("sources", "blamed"),
    [
        (["sdk"], None),
        (["agent:custom"], None),
        (["web_fetch_apply"], "WebFetch"),
        (["compact", "agent:custom"], "compaction"),
        (["something_new"], "Claude Code's own request (something_new)"),
    ],
)
def test_a_failed_request_that_may_be_claude_codes_own_is_an_outage(read, sources, blamed):
    log = read((0, message) for message in [*map(request, sources), *GIVES_UP])

    failure = log.side_failure(run_has_ended=True)
    assert (failure and failure.message.partition(" got no answer")[0]) == blamed


def test_quoted_text_and_token_counts_are_no_requests(read):
    quoted = f"Hook output: {request('agent:custom')}"
    log = read([(0, quoted), (0, request("agent:custom", "/v1/messages/count_tokens"))])

    assert log.longest_wait(START + 100) == ("", 0)


def test_a_subagent_between_attempts_is_retrying_until_it_asks_again(read):
    failed = [(0, request("agent:custom")), (0, GIVES_UP[0])]

    assert read(failed).retrying() == "a subagent"
    assert read([*failed, (1, request("agent:custom"))]).retrying() is None


def test_a_stall_is_over_when_the_main_agent_moves_on(read):
    assert read([(15, STALL)]).stalled_in_this_turn
    assert not read([(15, STALL), (20, request("sdk"))]).stalled_in_this_turn
