"""Finds the silences inside answers that Claude Code does not stream to us, such as a subagent's.

The debug log says when each answer began, and the folder of bodies says when answers ended. Between the
two, the counters of the answer's connection show when bytes arrived. None of the three names the others,
so they are matched by time. An answer whose connection was not seen counts as silent throughout.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pytest_plugin_eval.host.debug_log import BegunAnswer, is_of_main_agent
from pytest_plugin_eval.host.tcp import Counters
from pytest_plugin_eval.model.pauses import is_stall
from pytest_plugin_eval.model.rate_limits import Wait

_MORE_THAN_A_PING_BYTES = 100  # an API that has stalled may still keep the connection alive
_CLOCK_ERROR_SECONDS = 0.05
_LAG_SECONDS = 2  # from the arrival of bytes until Claude Code has noted them


@dataclass(eq=False, kw_only=True)
class _Transfer:
    """One request on a connection, and what came back until the next."""

    counters: Counters  # the latest
    seen_at: float
    heard_at: list[float] = field(default_factory=list)
    is_open: bool = True

    def seconds_from(self, end: float) -> float:
        """How far this moment is from when the answer can have ended."""
        seconds = abs(end - self.counters.received_at)
        if not self.is_open:  # its last bytes may have come after the last look
            return min(seconds, abs(end - self.seen_at))
        return seconds


class Silences:
    """Give it the connections of Claude Code about twice a second, and call `found` at the time limit."""

    def __init__(self) -> None:
        self._transfers: list[_Transfer] = []
        self._open: dict[int, _Transfer] = {}  # by connection
        self.looked_at = 0.0

    def see(self, connections: Mapping[int, Counters], now: float) -> None:
        self.looked_at = now
        before, self._open = self._open, {}
        for connection, counters in connections.items():
            transfer = before.get(connection)
            received = counters.bytes_received - (transfer.counters.bytes_received if transfer else 0)
            if transfer and transfer.counters.segments_sent == counters.segments_sent:
                del before[connection]
                transfer.counters, transfer.seen_at = counters, now
            else:
                transfer = _Transfer(counters=counters, seen_at=now)
                self._transfers.append(transfer)
            if received >= _MORE_THAN_A_PING_BYTES:
                transfer.heard_at.append(counters.received_at)
            self._open[connection] = transfer
        for transfer in before.values():
            transfer.is_open = False

    def found(self, answers: Sequence[BegunAnswer], ends: Iterable[tuple[float, str]]) -> list[Wait]:
        """The stalls in these answers, the main agent's aside, and those answers that broke off.

        A stall that goes on ends at `looked_at`.
        """
        carried = self._match(answers)
        unseen = [answer for answer in answers if answer not in carried.values()]
        ends_left = sorted(ends)
        broken_off = []
        signs_of_life = []  # for each answer, in order of time
        for answer in unseen:
            # Requests that were sent together may have been matched crosswise.
            rivals = [other for transfer, other in carried.items() if _may_carry(transfer, answer)]
            end = _take_end(answer, rivals, ends_left) or self.looked_at
            if not answer.is_main:
                signs_of_life.append([answer.began_at, end])
        ended_at = _ends_of(carried, [at for at, _ in ends_left])
        for transfer, answer in carried.items():
            if any(_may_carry(transfer, each) for each in answers if not each.is_main):
                end = ended_at.get(transfer, transfer.seen_at)
                heard_at = [at for at in transfer.heard_at if answer.began_at < at < end]
                signs_of_life.append([answer.began_at, *heard_at, end])
                if not (transfer.is_open or transfer in ended_at):
                    broken_off.append(Wait(answer.asked_at, end))
        return broken_off + [gap for times in signs_of_life for gap in _stalls(times)]

    def _match(self, answers: Iterable[BegunAnswer]) -> dict[_Transfer, BegunAnswer]:
        """The transfer that carried each answer. A quick answer may have come and gone between two looks."""
        pairs = [pair for pair in itertools.product(self._transfers, answers) if _may_carry(*pair)]
        pairs.sort(key=lambda pair: abs(pair[0].counters.sent_at - pair[1].asked_at))
        carried: dict[_Transfer, BegunAnswer] = {}
        for transfer, answer in pairs:
            if transfer not in carried and answer not in carried.values():
                carried[transfer] = answer
        return carried


def _may_carry(transfer: _Transfer, answer: BegunAnswer) -> bool:
    sent_at = transfer.counters.sent_at
    if not answer.asked_at - _CLOCK_ERROR_SECONDS <= sent_at <= answer.began_at + _CLOCK_ERROR_SECONDS:
        return False
    return transfer.counters.received_at >= max(
        sent_at - _CLOCK_ERROR_SECONDS, answer.began_at - _LAG_SECONDS
    )


def _take_end(
    answer: BegunAnswer, rivals: Sequence[BegunAnswer], ends: list[tuple[float, str]]
) -> float | None:
    """Remove and return the first end that can be this answer's, or else that of one of its rivals."""
    for each in (answer, *rivals):
        for at, source in ends:
            if at >= each.began_at and is_of_main_agent(source) == each.is_main:
                ends.remove((at, source))
                return at
    return None


def _ends_of(carried: Iterable[_Transfer], ends: Iterable[float]) -> dict[_Transfer, float]:
    """Give each end to the transfer whose last bytes came nearest to it."""
    ended_at: dict[_Transfer, float] = {}
    for end in ends:
        begun = [each for each in carried if each.counters.sent_at <= end + _CLOCK_ERROR_SECONDS]
        distances = {each: each.seconds_from(end) for each in begun if each not in ended_at}
        nearest = min(distances, key=distances.__getitem__, default=None)
        if nearest and distances[nearest] <= _LAG_SECONDS:
            ended_at[nearest] = end
    return ended_at


def _stalls(times: Sequence[float]) -> Iterator[Wait]:
    for start, end in itertools.pairwise(times):
        if is_stall(end - start):
            yield Wait(start, end)
