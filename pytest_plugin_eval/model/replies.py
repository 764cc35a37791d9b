"""What the user says after the prompt: as a case writes it down, and as a trace records it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.trace import Event, message_of

QUESTION_TOOL = "AskUserQuestion"
DONE = "DONE"  # what a played user says, alone, to end the conversation


class SetReply(NamedTuple):
    """One entry of a case's `replies`."""

    say: str
    when: str | None = None  # a regex on Claude's last message, or on its question


@dataclass(frozen=True, kw_only=True)
class GivenReply:
    """Something that the user said in a run: a message, or the answer to a question of AskUserQuestion."""

    text: str
    source: Literal["set", "played"]
    number: int | None = None  # of a set reply: its place in `replies`, from 1
    question: str | None = None  # None for a message
    tool_use_id: str | None = None  # of the call that asked the question

    def as_event(self) -> Event:
        """The line that stands for it in a trace. We write these; Claude Code does not."""
        origin: dict[str, object] = {"source": self.source}
        if self.number is not None:
            origin["number"] = self.number
        if self.question is None:
            message = {"role": "user", "content": self.text}
            return {"type": "user", "message": message, "parent_tool_use_id": None, "reply": origin}
        return {
            "type": "user_answer",
            "tool_use_id": self.tool_use_id,
            "question": self.question,
            "text": self.text,
            "reply": origin,
        }


def starts_exchange(event: Event) -> bool:
    """Whether the event is a message that the user sent after the prompt."""
    return event.get("type") == "user" and isinstance(event.get("reply"), dict)


def given_reply(event: Event) -> GivenReply | None:
    """The reply that an event records, if it records one."""
    origin = field_of(event, "reply", dict)
    source: Literal["set", "played"] = "set" if origin.get("source") == "set" else "played"
    number = field_of(origin, "number", int) or None
    if starts_exchange(event):
        return GivenReply(text=field_of(message_of(event), "content", str), source=source, number=number)
    if event.get("type") != "user_answer":
        return None
    return GivenReply(
        text=field_of(event, "text", str),
        source=source,
        number=number,
        question=field_of(event, "question", str),
        tool_use_id=field_of(event, "tool_use_id", str),
    )


def given_replies(events: Iterable[Event]) -> list[GivenReply]:
    """All that the user said after the prompt, in order."""
    return [reply for reply in map(given_reply, events) if reply is not None]
