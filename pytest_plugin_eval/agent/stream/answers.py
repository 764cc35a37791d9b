"""Whether the model answered at all, and whether its answers arrived whole."""

from __future__ import annotations

from typing import Any

from pytest_plugin_eval.model.ending import is_same_model
from pytest_plugin_eval.model.event_fields import field_of, figure_of
from pytest_plugin_eval.model.trace import Event, Tokens, message_of

_EMPTY_TEXT = {"type": "text", "text": ""}


class Answers:
    """Follows the messages of the main agent, which are the only ones that are streamed to us.

    When a stream breaks, Claude Code keeps the blocks that it has and asks the model to go on. That
    does no harm, unless it splits the closing reply: graders would see only the second part.
    """

    def __init__(self) -> None:
        self._streaming: str | None = None  # the id of the message that has not ended yet
        self._kept_blocks: set[str] = set()  # the types of those that it has so far
        self.turns: set[str] = set()  # the ids of messages with a whole block, subagents' too
        self.has_begun = False  # a block has started, so the model is at work
        self.was_asked = False
        self.first_model = ""  # as the API names it
        self.first_request_tokens: int | None = None  # cached or not
        self.models: list[str] = []  # those that answered the main agent, in order
        self.last_was_void = False  # it had no content and no token, which is not how a model ends its turn
        self.cuts = 0
        self.calls_were_cut = False  # which can cost the model a turn
        self.reply_is_split = False

    @property
    def is_streaming(self) -> bool:
        return self._streaming is not None

    def begin_exchange(self) -> None:
        self.turns = set()
        self.has_begun = False
        self.was_asked = False
        self.calls_were_cut = False
        self.last_was_void = False

    def see_stream(self, part: dict[str, Any]) -> None:
        kind = part.get("type")
        if kind == "message_start":
            self.was_asked = True
            model = field_of(message_of(part), "model", str)
            self.first_model = self.first_model or model
            if self.first_request_tokens is None:
                used = Tokens.of(field_of(message_of(part), "usage", dict))
                self.first_request_tokens = used.input + used.cache_read + used.cache_write
            if model and not any(is_same_model(model, each) for each in self.models):
                self.models.append(model)
            self.last_was_void = True
            self._streaming = str(message_of(part).get("id"))
            self._kept_blocks = set()
        elif kind == "content_block_start":
            self.has_begun = True
        elif kind == "message_delta":
            self.last_was_void &= not figure_of(part.get("usage"), "output_tokens")
            self._streaming = None
        elif kind == "message_stop" and self._streaming:
            self._streaming = None
            self.cuts += bool(self._kept_blocks)
            self.calls_were_cut |= "tool_use" in self._kept_blocks
            self.reply_is_split |= "text" in self._kept_blocks and "tool_use" not in self._kept_blocks

    def see_turn(self, event: Event) -> None:
        message = message_of(event)
        self.turns.add(str(message.get("id")))
        self.first_model = self.first_model or field_of(message, "model", str)
        if event.get("parent_tool_use_id"):
            return
        blocks = field_of(message, "content", list)
        self.last_was_void &= all(block == _EMPTY_TEXT for block in blocks)
        kinds = {field_of(block, "type", str) for block in blocks}
        self._kept_blocks |= kinds
        if "tool_use" in kinds:  # so what was split was not the closing reply
            self.reply_is_split = False
