"""Puts a run's replies into an order in which its background tasks end at the same point in every replay.

An agent is told that a task has ended with its next request. A replay is far quicker than the run was, so
which request that is would be a race. The task is therefore made to end while the agent waits for the reply
before that request.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

TapedReply = dict[str, Any]


def scheduled(replies: Sequence[TapedReply]) -> list[TapedReply]:
    """`replies` are in the order in which they ended. `heard` names the tasks that ended just before one.

    A reply gains `awaits`, the tasks that must have ended before it is given, and a subagent's last one
    `held_for`, the agent that must be waiting for a reply of its own by then.
    """
    order = _callers_first([dict(reply) for reply in replies])
    latest: dict[str, TapedReply] = {}
    for reply in list(order):
        before = latest.get(reply["agent"])
        if before is not None:
            ended: list[str] = []
            for task in reply.get("heard", ()):
                if task in tasks_of(before):
                    continue  # it began and ended between two requests, so there is nothing to hold
                if task in latest:
                    order = _with_end_before(order, latest[task], before, ended)
                else:
                    ended.append(task)  # a command, which takes its own time
            before["awaits"] = [*before.get("awaits", ()), *ended]
        latest[reply["agent"]] = reply
    return order


def _callers_first(replies: list[TapedReply]) -> list[TapedReply]:
    """A subagent starts while the reply that calls it still streams, and so can have its answer first."""
    callers = {}
    for reply in replies:
        callers.update(dict.fromkeys(tasks_of(reply), reply))
    order: dict[int, TapedReply] = {}  # by identity

    def add(reply: TapedReply) -> None:
        caller = callers.pop(reply["agent"], None)
        if caller is not None:
            add(caller)
        order.setdefault(id(reply), reply)

    for reply in replies:
        add(reply)
    return list(order.values())


def _with_end_before(
    order: list[TapedReply], end: TapedReply, before: TapedReply, ended: Sequence[str]
) -> list[TapedReply]:
    """Put `end` just in front of `before`. Whatever needs `before` to have been given stays behind it."""
    start, stop = _place_of(before, order), _place_of(end, order)
    ahead = [reply for reply in order[:start] if reply is not end]
    behind = []
    dependent = {before["agent"]}
    for reply in order[start : stop + 1]:
        if reply["agent"] in dependent:
            behind.append(reply)
            dependent |= tasks_of(reply)
        elif reply is not end:
            ahead.append(reply)
    if end["agent"] in dependent:
        return order
    end["held_for"] = before["agent"]
    end["awaits"] = [*end.get("awaits", ()), *ended]
    return [*ahead, end, *behind, *order[max(start, stop + 1) :]]


def _place_of(reply: TapedReply, order: list[TapedReply]) -> int:
    return next(place for place, other in enumerate(order) if other is reply)


def tasks_of(reply: TapedReply) -> set[str]:
    """The roles of the tasks that the reply's calls may start."""
    return {f"task {block['id']}" for block in reply["blocks"] if block["type"] == "tool_use"}
