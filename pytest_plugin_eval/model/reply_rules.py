"""The values that `replies` and `user` may have."""

from __future__ import annotations

from typing import Any

from pytest_plugin_eval.errors import did_you_mean
from pytest_plugin_eval.model.case_rules import ValueRule
from pytest_plugin_eval.model.replies import SetReply

MOST_REPLIES = 100
_FORMS = "write the text, or {when: REGEX, say: TEXT}"


def _as_set_reply(written: object) -> SetReply:
    if not isinstance(written, dict):
        return SetReply(say=_text(written, "").strip())
    for key in written:
        if key not in SetReply._fields:
            quoting = f"; {_FORMS}, and quote text that has ': ' or a comma"
            advice = did_you_mean(str(key), SetReply._fields) or quoting
            raise ValueError(f"has the unknown key {str(key)[:60]!r}{advice}")
    if "say" not in written:
        raise ValueError(f"has no `say`; {_FORMS}")
    say = _text(written["say"], "has a `say` that ").strip()
    if "when" not in written:
        return SetReply(say=say)
    return SetReply(say=say, when=_text(written["when"], "has a `when` that "))


def _text(written: object, subject: str) -> str:
    if written is not None and not isinstance(written, str):
        raise ValueError(f"{subject}is not text; put it in quotes")
    if written is None or not written.strip():
        raise ValueError(f"{subject}is empty; write it out, or remove it")
    return written


def _check_length(replies: list[SetReply]) -> list[SetReply]:
    if len(replies) > MOST_REPLIES:
        raise ValueError(f"has {len(replies)} entries, and the limit is {MOST_REPLIES}; split the case")
    return replies


def _check_user(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty; say who the user is and what they want, or remove it")
    return text.strip()


REPLIES = ValueRule(list, item=ValueRule(Any, check=_as_set_reply), check=_check_length)
USER = ValueRule(str, check=_check_user)
