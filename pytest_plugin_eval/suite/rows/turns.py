"""The user's messages in a row of an eval file that has several."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

# What follows the prompt.
REPLY_KEYS = ("replies", "user_replies", "follow_ups", "follow_up", "follow_up_prompt")
# Every message, the prompt included.
TURN_KEYS = ("turns", "messages", "conversation")
_TEXT_KEYS = ("content", "prompt", "user", "text", "message")


def users_messages(written: object) -> list[str] | None:
    """The texts, or None if there is anything else: a check on one turn, or words for Claude to say."""
    entries = written if isinstance(written, list) else [written]
    texts = []
    for entry in entries:
        text = _text_in(entry) if isinstance(entry, dict) else entry
        if not isinstance(text, str) or not text.strip():
            return None
        texts.append(text.strip())
    return texts


def first_turn(fields: Mapping[str, Any]) -> str:
    """The first of a row's turns, which is its prompt. Empty if it has none that can be played."""
    for key in TURN_KEYS:
        texts = users_messages(fields.get(key))
        if texts and isinstance(fields[key], list):
            return texts[0]
    return ""


def replies_under(key: str, written: object, prompt: str) -> list[str]:
    """The messages that follow the prompt. Raises `ValueError` if what they are is not plain."""
    texts = users_messages(written)
    if texts is None:
        raise ValueError("list only the user's messages, as texts, or write a case folder")
    if key in REPLY_KEYS:
        return texts
    if texts[0] != prompt:
        raise ValueError("it may come before the prompt or after it; put what follows it under 'replies'")
    return texts[1:]


def _text_in(entry: dict[Any, Any]) -> object:
    keys = [key for key in entry if key != "role"]
    if entry.get("role", "user") == "user" and len(keys) == 1 and keys[0] in _TEXT_KEYS:
        return entry[keys[0]]
    return None
