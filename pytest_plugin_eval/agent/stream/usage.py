"""Counts what a run has used, also when it is killed before Claude Code reports a total."""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from pytest_plugin_eval.host.prices import one_hour_cache_writes, price_usd, usage_by_model
from pytest_plugin_eval.model.event_fields import field_of, figure_of
from pytest_plugin_eval.model.trace import Event, Tokens, message_of

_CHARACTERS_IN_A_TOKEN = 4


@dataclass(kw_only=True)
class MessageUsage:
    """What one message of the model used."""

    model: str
    usage: dict[str, Any]
    written_at: float = field(default_factory=time.time)
    estimated_output: float = 0  # of a message whose true count has not arrived

    @classmethod
    def of(cls, message: dict[str, Any]) -> MessageUsage:
        return cls(model=field_of(message, "model", str), usage=dict(field_of(message, "usage", dict)))

    def tokens(self) -> Tokens:
        counted = Tokens.of(self.usage)
        return replace(counted, output=max(counted.output, round(self.estimated_output)))


class Usage:
    """Claude Code's last running total, plus the messages that came after it.

    A stream opens with a placeholder for its output, and has the true count only in its
    `message_delta`. A message that was cut off before that is estimated from what had arrived.
    """

    def __init__(self) -> None:
        self._result: Event = {}
        self._result_at = 0.0
        self._since_result: dict[str, MessageUsage] = {}
        self._streaming: MessageUsage | None = None
        self._before_reset: tuple[float | None, Tokens] = (0.0, Tokens())

    def see_stream(self, part: dict[str, Any]) -> None:
        kind = part.get("type")
        if kind == "message_start":
            self._streaming = MessageUsage.of(message_of(part))
            self._since_result[str(message_of(part).get("id"))] = self._streaming
        elif kind == "content_block_delta" and self._streaming:
            self._streaming.estimated_output += _estimated_tokens(field_of(part, "delta", dict))
        elif kind == "message_delta" and self._streaming:
            for name, count in field_of(part, "usage", dict).items():
                if count:
                    self._streaming.usage[name] = count
            self._streaming.estimated_output = 0

    def see_turn(self, event: Event) -> None:
        """Count a message that was not streamed to us, such as a subagent's."""
        message = message_of(event)
        self._since_result.setdefault(str(message.get("id")), MessageUsage.of(message))

    def see_result(self, event: Event) -> None:
        """Take Claude Code's running total in place of all that was counted so far."""
        self._result = event
        self._result_at = time.time()
        self._since_result.clear()

    def see_reset(self) -> None:
        """Keep what was used so far, since `/clear` sets Claude Code's running total back to zero."""
        self._before_reset = self.total()
        self.see_result({})

    def add_subagents(self, messages: Iterable[tuple[str, MessageUsage]]) -> None:
        """Count messages from subagents' transcripts. The stream lacks some, and the true counts of all."""
        for message_id, message in messages:
            if message.written_at > self._result_at:
                self._since_result[message_id] = message

    def total(self) -> tuple[float | None, Tokens]:
        """Cost and tokens. The cost is None if a model has no known price."""
        cost, tokens = self._before_reset
        tokens = sum(map(Tokens.of, usage_by_model(self._result).values()), tokens)
        if cost is not None:
            cost += figure_of(self._result, "total_cost_usd")
        for message in self._since_result.values():
            used = message.tokens()
            tokens += used
            price = price_usd(message.model, used, one_hour_cache_writes(message.usage))
            if cost is None or price is None:
                cost = None
            else:
                cost += price
        return cost, tokens


def _estimated_tokens(delta: dict[str, Any]) -> float:
    written = sum(len(field_of(delta, name, str)) for name in ("text", "thinking", "partial_json"))
    return figure_of(delta, "estimated_tokens") or written / _CHARACTERS_IN_A_TOKEN
