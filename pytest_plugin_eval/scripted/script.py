"""What the scripted model says and calls."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.model.replies import DONE
from pytest_plugin_eval.model.turn import Turn
from pytest_plugin_eval.scripted.api import Reply, Request, Responder

__all__ = ["Script", "Turn", "call", "say"]

_OUT_OF_TURNS = "(The script has no more turns.)"


def say(text: str) -> Turn:
    """The model answers with this text, which ends the run, or in a conversation the exchange."""
    if not isinstance(text, str):
        raise UserError(f"say() takes text, not {text!r}")
    return Turn(({"type": "text", "text": text},))


def call(tool: str, /, **input: Any) -> Turn:
    """The model calls a tool. Claude Code really runs it, hooks and all."""
    try:
        as_sent = json.loads(json.dumps(input, default=os.fspath, allow_nan=False))
    except (TypeError, ValueError):
        raise UserError(f"the input of {tool} must be JSON values or paths, not {input!r}") from None
    return Turn(({"type": "tool_use", "name": tool, "input": as_sent},))


class VoteRequest(Protocol):
    """What a script needs to know of a request to the judge."""

    @property
    def grader(self) -> str: ...

    @property
    def vote(self) -> int: ...

    @property
    def scale(self) -> int | None: ...


@dataclass(frozen=True, kw_only=True)
class Script:
    """All that stands in for a model in one arm: the agent's turns, the judge's votes and mocks' answers."""

    turns: Sequence[Turn]
    subagent_turns: Sequence[Turn] = ()  # each subagent plays these from the start
    votes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by grader; the last one repeats
    mock_answers: Mapping[str, str] = field(default_factory=dict)  # of agent mocks, by tool
    user_answers: Sequence[str] = ()  # of the played user, who is done after the last
    listener: Callable[[Request], object] | None = None  # is given each request for a turn

    @property
    def performance(self) -> object:
        """The parts that shape a run, for its fingerprint. Votes only shape its grading."""
        main = [turn.blocks for turn in self.turns]
        subagent = [turn.blocks for turn in self.subagent_turns]
        if self.user_answers:
            return [main, subagent], self.mock_answers, list(self.user_answers)
        return [main, subagent], self.mock_answers

    @property
    def tools(self) -> list[str]:
        """The name of the tool in each call."""
        names = []
        for turn in (*self.turns, *self.subagent_turns):
            for tool_call in turn.calls:
                names.append(tool_call.name)
        return names

    def player(self) -> Responder:
        """Make a function that answers the requests of one run."""
        return _Player(self).respond

    def vote(self, request: VoteRequest) -> str:
        """Answer in place of the judge."""
        # A Python grader may ask for both kinds, so its list may hold votes and ratings.
        votes = []
        for vote in self.votes.get(request.grader, ()):
            if vote[:1].isdigit() == bool(request.scale):
                votes.append(vote)
        if not votes:
            example = request.scale or "PASS"
            raise UserError(f"the script has no vote for it; add `judge: {{{request.grader}: {example}}}`")
        return votes[min(request.vote, len(votes) - 1)]

    def play_user(self, number: int) -> str:
        """Answer in place of the played user's model, which this run has asked `number` times before."""
        if number < len(self.user_answers):
            return self.user_answers[number]
        return DONE

    def answer_mock(self, system: str, user: str, tool: str) -> tuple[str, float]:
        """Answer in place of an agent mock's model, at no cost."""
        tool = tool.rpartition("__")[2]
        if tool not in self.mock_answers:
            raise UserError(
                f"the script has no answer for the agent mock {tool}; add `mocks: {{{tool}: ...}}`"
            )
        return self.mock_answers[tool], 0.0


class _Player:
    """Plays a script for one run.

    The first request is the main agent's. A later one that opens with another message is a subagent's.
    The number of replies that a request already holds tells which turn is due.
    """

    def __init__(self, script: Script) -> None:
        self._script = script
        self._first: Request | None = None
        self._lock = threading.Lock()

    def respond(self, request: Request) -> Reply:
        if not request.tools:  # a side call of Claude Code's, not a turn
            return Reply(blocks=list(say(_OUT_OF_TURNS).blocks))
        if self._script.listener is not None:
            self._script.listener(request)
        with self._lock:
            if self._first is None:
                self._first = request
            first = self._first
        if request.opening == first.opening:
            # The replies in the first request come from the case's history, not from the script.
            turn = _next_turn(self._script.turns, request.replies_so_far - first.replies_so_far)
        else:
            turn = _next_turn(self._script.subagent_turns, request.replies_so_far)
        is_silent = all(block.get("text") == "" for block in turn.blocks)
        return Reply(blocks=list(turn.blocks), output_tokens=int(is_silent))  # or it would be an outage


def _next_turn(turns: Sequence[Turn], played: int) -> Turn:
    if played < len(turns):
        return turns[played]
    # A closing answer repeats, since Claude Code asks again when a subagent ends in the background.
    if turns and not turns[-1].calls:
        return turns[-1]
    return say(_OUT_OF_TURNS)
