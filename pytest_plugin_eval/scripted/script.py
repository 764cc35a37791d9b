"""What the scripted model says and calls."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.model.trace import ToolCall
from pytest_plugin_eval.scripted.api import Reply, Request, Responder

if TYPE_CHECKING:
    from pytest_plugin_eval.grading.judge.voting import JudgeRequest

_OUT_OF_TURNS = "(The script has no more turns.)"


@dataclass(frozen=True)
class Turn:
    """One reply of the model. `say(...) + call(...)` puts both in the same reply."""

    blocks: tuple[dict[str, Any], ...]

    def __add__(self, other: Turn) -> Turn:
        return Turn(self.blocks + other.blocks)

    @property
    def calls(self) -> list[ToolCall]:
        uses = (block for block in self.blocks if block["type"] == "tool_use")
        return [ToolCall(name=block["name"], input=block["input"]) for block in uses]


def say(text: str) -> Turn:
    """The model answers with this text, which ends the run."""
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


@dataclass(frozen=True, kw_only=True)
class Script:
    """One arm's part."""

    turns: Sequence[Turn]
    subagent_turns: Sequence[Turn] = ()  # each subagent plays these from the start
    votes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by grader; the last one repeats
    mock_answers: Mapping[str, str] = field(default_factory=dict)  # of agent mocks, by tool
    listener: Callable[[Request], object] = lambda request: None  # hears each request for a turn

    @property
    def performance(self) -> object:
        """All that shapes the run, which the votes do not."""
        return [
            [turn.blocks for turn in turns] for turns in (self.turns, self.subagent_turns)
        ], self.mock_answers

    @property
    def tools(self) -> list[str]:
        return [each.name for turn in (*self.turns, *self.subagent_turns) for each in turn.calls]

    def player(self) -> Responder:
        """Answers the requests of one run."""
        first: list[Request] = []
        lock = threading.Lock()

        def respond(request: Request) -> Reply:
            if not request.tools:  # a side call of Claude Code's, not a turn
                return Reply(blocks=list(say(_OUT_OF_TURNS).blocks))
            self.listener(request)
            with lock:
                first[:] = first or [request]
            is_main = request.opening == first[0].opening
            resumed = first[0].replies_so_far if is_main else 0
            turn = _due(self.turns if is_main else self.subagent_turns, request.replies_so_far - resumed)
            return Reply(blocks=list(turn.blocks))

        return respond

    def vote(self, request: JudgeRequest) -> str:
        if not (votes := self.votes.get(request.grader)):
            raise UserError(f"the script has no vote for it; add `judge: {{{request.grader}: PASS}}`")
        return votes[min(request.vote, len(votes) - 1)]

    def answer_mock(self, system: str, user: str, tool: str) -> tuple[str, float]:
        tool = tool.rpartition("__")[2]
        if tool not in self.mock_answers:
            raise UserError(
                f"the script has no answer for the agent mock {tool}; add `mocks: {{{tool}: ...}}`"
            )
        return self.mock_answers[tool], 0.0


def _due(turns: Sequence[Turn], played: int) -> Turn:
    """A closing answer repeats, since Claude Code asks again when a subagent ends in the background."""
    if played < len(turns):
        return turns[played]
    return turns[-1] if turns and not turns[-1].calls else say(_OUT_OF_TURNS)
