"""What the stand-in API can answer, and how each answer looks on the wire."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

# A real stream opens with a placeholder. Only its `message_delta` has the true count.
_EARLY_OUTPUT_TOKENS = 2
_SIGNATURE = "c2lnbmVk" * 50
_TOKENS_IN_A_THINKING_DELTA = 50


@dataclass(frozen=True, kw_only=True)
class Failure:
    """An HTTP error, sent after `delay_seconds`. With no status, the connection is reset."""

    status: int | None
    type: str = "api_error"
    message: str = "scripted failure"
    details: Mapping[str, Any] | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    delay_seconds: float = 0

    def body(self) -> dict[str, Any]:
        error: dict[str, Any] = {"type": self.type, "message": self.message}
        if self.details:
            error["details"] = dict(self.details)
        return {"type": "error", "error": error}


@dataclass(frozen=True, kw_only=True)
class Reply:
    """One message of the model.

    A block is `{"type": "text", "text"}`, `{"type": "tool_use", "name", "input"}` or `thinking()`.
    """

    blocks: list[dict[str, Any]]
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0  # to the one-hour cache, which a subscription uses
    stop_reason: str | None = None  # such as `max_tokens` or `refusal`; by default, what the blocks imply
    stop_details: Mapping[str, Any] | None = None
    model: str | None = None  # by default, the one that was asked for
    delay_seconds: float = 0  # before the first byte
    pause_seconds: float = 0  # after each delta
    cut_by: Failure | None = None  # ends the stream inside its last block; with a long delay, a stall


def thinking(deltas: int = 1) -> dict[str, Any]:
    """A block of thinking whose words are withheld, as current models send it."""
    return {"type": "thinking", "deltas": deltas}


def refusal(category: str | None = None) -> Reply:
    """The model declines. For the category `cyber`, Claude Code may ask another model."""
    details = {"type": "refusal", "category": category, "explanation": None}
    return Reply(blocks=[], stop_reason="refusal", stop_details=details)


def whole_message(reply: Reply, model: str, number: int) -> dict[str, Any]:
    """The answer to a request that did not ask for a stream. `number` makes its ids unique."""
    content = []
    for index, block in enumerate(reply.blocks):
        if block["type"] == "tool_use":
            content.append({"id": f"toolu_{number:06}_{index}", **block})
        elif block["type"] == "thinking":
            content.append({"type": "thinking", "thinking": "", "signature": _SIGNATURE})
        else:
            content.append(block)
    return {
        "id": f"msg_{number:06}",
        "type": "message",
        "role": "assistant",
        "model": reply.model or model,
        "content": content,
        **_stop(reply),
        "usage": _usage(reply),
    }


def stream_events(reply: Reply, model: str, number: int) -> Iterator[dict[str, Any]]:
    """The events of a streamed answer. Those of a reply that is cut end before its last block does."""
    message = whole_message(reply, model, number)
    early_usage = {**message["usage"], "output_tokens": min(reply.output_tokens, _EARLY_OUTPUT_TOKENS)}
    opening: dict[str, Any] = {
        **message,
        "content": [],
        "stop_reason": None,
        "stop_details": None,
        "usage": early_usage,
    }
    yield {"type": "message_start", "message": opening}
    for index, block in enumerate(message["content"]):
        start, deltas = _in_pieces(block, reply.blocks[index].get("deltas", 1))
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        if reply.cut_by and index == len(reply.blocks) - 1:
            return
        yield {"type": "content_block_stop", "index": index}
    if not reply.cut_by:
        yield {
            "type": "message_delta",
            "delta": _stop(reply),
            "usage": {"output_tokens": reply.output_tokens},
        }
        yield {"type": "message_stop"}


def _in_pieces(block: dict[str, Any], thinking_deltas: int) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The block as it starts, and the deltas that complete it."""
    if block["type"] == "thinking":
        progress = {"type": "thinking_delta", "thinking": "", "estimated_tokens": _TOKENS_IN_A_THINKING_DELTA}
        signature = {"type": "signature_delta", "signature": block["signature"]}
        return {**block, "signature": ""}, [*[progress] * thinking_deltas, signature]
    if block["type"] == "tool_use":
        arguments = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        return {**block, "input": {}}, [arguments]
    return {**block, "text": ""}, [{"type": "text_delta", "text": block["text"]}]


def _stop(reply: Reply) -> dict[str, Any]:
    reason = reply.stop_reason
    if reason is None:
        calls_a_tool = any(block["type"] == "tool_use" for block in reply.blocks)
        reason = "tool_use" if calls_a_tool else "end_turn"
    return {"stop_reason": reason, "stop_sequence": None, "stop_details": reply.stop_details}


def _usage(reply: Reply) -> dict[str, Any]:
    return {
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "cache_read_input_tokens": reply.cache_read_tokens,
        "cache_creation_input_tokens": reply.cache_write_tokens,
        "cache_creation": {
            "ephemeral_5m_input_tokens": 0,
            "ephemeral_1h_input_tokens": reply.cache_write_tokens,
        },
    }
