"""Silences inside the answers that Claude Code does not stream to us, as their connections show them."""

import os
import socket
import sys
from typing import NamedTuple

import pytest

from pytest_plugin_eval.agent.stream.silences import Silences
from pytest_plugin_eval.host.debug_log import BegunAnswer
from pytest_plugin_eval.host.tcp import Counters, connections_of

LIMIT = 40
SUBAGENT, MAIN = "agent:custom", "sdk"


class Answer(NamedTuple):
    """It is asked for a second before its first piece. `asker` is None for traffic that is no answer."""

    pieces: list[float]
    has_ended: bool = False
    asker: str | None = SUBAGENT
    connection: int = 1
    pings: range = range(0)

    @property
    def asked_at(self):
        return self.pieces[0] - 1


def steady(start=1, end=LIMIT):
    return list(range(start, end + 1))


def connections_at(now, answers):
    connections = {}
    for answer in sorted(answers, key=lambda answer: answer.asked_at):
        if answer.asked_at <= now:
            before = connections.get(answer.connection, Counters(0, 0, 0, 0))
            pieces, pings = ([at for at in times if at <= now] for times in (answer.pieces, answer.pings))
            received = before.bytes_received + 150 * len(pieces) + 42 * len(pings)
            received_at = max([before.received_at, *pieces, *pings])
            connections[answer.connection] = Counters(
                before.segments_sent + 1, received, answer.asked_at, received_at
            )
    return connections


def stalls(*answers, has_counters=True):
    silences = Silences()
    for half_seconds in range(2 * LIMIT + 1):
        now = half_seconds / 2
        silences.see(connections_at(now, answers) if has_counters else {}, now)
    logged = [each for each in answers if each.asker]
    begun = [
        BegunAnswer(asked_at=each.asked_at, began_at=each.pieces[0], is_main=each.asker == MAIN)
        for each in logged
    ]
    return sorted(silences.found(begun, [(each.pieces[-1], each.asker) for each in logged if each.has_ended]))


def test_steady_writing_and_a_connection_that_rests_after_its_answer_are_no_silence():
    assert stalls(Answer(steady())) == []
    assert stalls(Answer([1, 9, 17, 25, 33])) == []
    assert stalls(Answer(steady(end=5), has_ended=True), Answer(steady(30))) == []
    assert stalls(Answer(steady(end=5), has_ended=True), Answer(steady(), connection=2)) == []


def test_a_silence_is_found_whether_or_not_the_answer_goes_on():
    assert stalls(Answer(steady(end=29))) == [(29, LIMIT)]
    assert stalls(Answer([1, *steady(13)])) == [(1, 13)]
    assert stalls(Answer([1], pings=range(LIMIT))) == [(1, LIMIT)]


def test_a_silence_is_found_if_the_next_request_follows_its_end_at_once():
    next_turn = Answer([14.25, *steady(15)], asker=MAIN)
    assert stalls(Answer([1, 13.125], has_ended=True), next_turn) == [(1, 13.125)]


@pytest.mark.parametrize("asker", [SUBAGENT, MAIN, None])
@pytest.mark.parametrize("other", [Answer(steady()), Answer(steady(end=35), has_ended=True)])
def test_other_traffic_hides_no_silence(asker, other):
    assert stalls(Answer(steady(end=28)), other._replace(asker=asker, connection=2)) == [(28, LIMIT)]


@pytest.mark.parametrize("apart", [0.001, 0.03])
def test_an_answer_that_no_look_caught_leaves_its_connection_to_the_next(apart):
    quick = Answer([1.1], has_ended=True, asker=MAIN)
    assert stalls(quick, Answer([1.1 + apart, *steady(2)])) == []
    assert stalls(quick, Answer([1.1 + apart])) == [(1.1 + apart, LIMIT)]


def test_a_silence_of_the_main_agent_or_of_other_traffic_is_not_a_subagents():
    assert stalls(Answer(steady(5)), Answer([1], asker=MAIN, connection=2)) == []
    assert stalls(Answer(steady()), Answer([1.5], asker=None, connection=2)) == []


def test_without_counters_a_long_answer_counts_as_silent():
    short = Answer(steady(end=5), has_ended=True)
    assert stalls(short, Answer(steady(35)), has_counters=False) == []
    assert stalls(short, Answer(steady(20)), has_counters=False) == [(20, LIMIT)]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the counters")
def test_the_counters_are_those_of_the_processes_own_connections():
    pids = [str(os.getpid())]
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as client,
        server.accept()[0] as accepted,
    ):
        client.sendall(b"?")
        accepted.sendall(b"x" * 321)
        client.recv(321, socket.MSG_WAITALL)
        counters = connections_of(pids)[os.fstat(client.fileno()).st_ino]
        assert connections_of([]) == {}
    assert (counters.segments_sent, counters.bytes_received) == (1, 321)
