"""Which agents of a replay are at work, so that one's reply does not overtake another's tool."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_plugin_eval.agent.replay.schedule import TapedReply, tasks_of


class Activity:
    """`busy` has the agents that are starting up or running a tool, and so are soon to make a request."""

    def __init__(self, replies: Sequence[TapedReply]) -> None:
        self.busy: set[str] = set()
        self._unheard_of = {reply["agent"] for reply in replies}
        self._called: dict[str, set[str]] = {}  # the subagents of each agent's last reply

    def see_request(self, agent: str) -> None:
        self.busy.discard(agent)
        self._unheard_of.discard(agent)
        self.busy |= self._called.pop(agent, set()) & self._unheard_of  # so they are in the background

    def see_reply(self, reply: TapedReply, *, is_last: bool) -> None:
        subagents = tasks_of(reply) & self._unheard_of
        if subagents:  # their caller may be waiting for their replies
            self._called[reply["agent"]] = subagents
        elif tasks_of(reply) and not is_last:
            self.busy.add(reply["agent"])
