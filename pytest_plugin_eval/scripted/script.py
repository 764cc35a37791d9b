"""What the scripted model says and calls."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.scripted.api import Reply, Request, Responder

if TYPE_CHECKING:
    from pytest_plugin_eval.grading.judge import JudgeRequest

_OUT_OF_TURNS = "(The script has no more turns.)"


@dataclass(frozen=True)
class Turn:
    """One reply of the model. `say(...) + call(...)` puts both in the same reply."""

    blocks: tuple[dict[str, Any], ...]

    def __add__(self, other: Turn) -> Turn:
        return Turn(self.blocks + other.blocks)


def say(text: str) -> Turn:
    """The model answers with this text, which ends the run."""
    return Turn(({"type": "text", "text": text},))


def call(tool: str, /, **input: Any) -> Turn:
    """The model calls a tool. Claude Code really runs it, hooks and all."""
    return Turn(({"type": "tool_use", "name": tool, "input": input},))


@dataclass(frozen=True, kw_only=True)
class Script:
    """One arm's part."""

    turns: Sequence[Turn]
    subagent_turns: Sequence[Turn] = ()  # each subagent plays these from the start
    votes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by grader; the last one repeats
    mock_answers: Mapping[str, str] = field(default_factory=dict)  # of agent mocks, by tool

    @property
    def performance(self) -> object:
        """All that shapes the run, which the votes do not."""
        return [
            [turn.blocks for turn in turns] for turns in (self.turns, self.subagent_turns)
        ], self.mock_answers

    @property
    def tools(self) -> list[str]:
        turns = (*self.turns, *self.subagent_turns)
        return [block["name"] for turn in turns for block in turn.blocks if block["type"] == "tool_use"]

    def player(self) -> Responder:
        """Answers the requests of one run."""
        first: list[Request] = []
        lock = threading.Lock()

        def respond(request: Request) -> Reply:
            if not request.tools:  # a side call of Claude Code's, not a turn
                return Reply(blocks=list(say(_OUT_OF_TURNS).blocks))
            with lock:
                first[:] = first or [request]
            if request.opening == first[0].opening:
                turns = self.turns[
                    request.replies_so_far - first[0].replies_so_far :
                ]  # less a resumed history
            else:
                turns = self.subagent_turns[request.replies_so_far :]
            return Reply(blocks=list((turns[0] if turns else say(_OUT_OF_TURNS)).blocks))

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
