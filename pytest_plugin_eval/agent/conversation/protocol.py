"""The lines that we write to Claude Code under `--input-format stream-json`, and the questions it asks.

These are the messages that the Claude Agent SDK uses.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.replies import QUESTION_TOOL, GivenReply
from pytest_plugin_eval.model.trace import Event

BEFORE_QUESTION = "before-question"
AFTER_CALLS = "after-calls"
_HOOK_LIMIT_SECONDS = 3600  # far above what the played user's calls can take, during which hooks wait
_NO_ANSWER = "The user did not answer."


@dataclass(frozen=True, kw_only=True)
class Question:
    """One question of a call to AskUserQuestion."""

    text: str
    options: tuple[str, ...] = ()
    tool_use_id: str = ""


def user_message(text: str, message_id: str) -> bytes:
    """Claude Code reports under `message_id` when it starts on the message."""
    return _line({"type": "user", "uuid": message_id, "message": {"role": "user", "content": text}})


def hook_registration() -> bytes:
    """Have Claude Code call us before each AskUserQuestion, and after the calls of each turn."""
    before = {"matcher": QUESTION_TOOL, "hookCallbackIds": [BEFORE_QUESTION], "timeout": _HOOK_LIMIT_SECONDS}
    after = {"hookCallbackIds": [AFTER_CALLS], "timeout": _HOOK_LIMIT_SECONDS}
    request = {"subtype": "initialize", "hooks": {"PreToolUse": [before], "PostToolBatch": [after]}}
    return _line({"type": "control_request", "request_id": "initialize", "request": request})


def hook_called(request: Event) -> str:
    """Which of our hooks a control request calls. Empty if it is another kind of request."""
    return field_of(field_of(request, "request", dict), "callback_id", str)


def ask_the_user(request: Event) -> bytes:
    """Have Claude Code put the question to us, as it would to a person.

    A confined session denies the tool unless a hook says "ask" and hands the input back.
    """
    output = {
        "hookEventName": "PreToolUse",
        "permissionDecision": "ask",
        "updatedInput": field_of(_input_of(request), "tool_input", dict),
    }
    return _response(request, {"hookSpecificOutput": output})


def is_question(request: Event) -> bool:
    """Whether a control request asks for the answers to a call of AskUserQuestion."""
    content = field_of(request, "request", dict)
    return content.get("subtype") == "can_use_tool" and content.get("tool_name") == QUESTION_TOOL


def questions_in(request: Event) -> list[Question]:
    questions = []
    for asked in field_of(_input_of(request), "questions", list):
        options = []
        for option in field_of(asked, "options", list):
            options.append(f"{field_of(option, 'label', str)}: {field_of(option, 'description', str)}")
        questions.append(
            Question(
                text=field_of(asked, "question", str),
                options=tuple(options),
                tool_use_id=field_of(field_of(request, "request", dict), "tool_use_id", str),
            )
        )
    return questions


def answers(request: Event, given: list[GivenReply]) -> bytes:
    by_question = {reply.question: reply.text for reply in given}
    answered = {**_input_of(request), "answers": by_question}
    return _response(request, {"behavior": "allow", "updatedInput": answered})


def no_answer(request: Event) -> bytes:
    return _response(request, {"behavior": "deny", "message": _NO_ANSWER})


def after_calls(request: Event, *, user_has_left: bool) -> bytes:
    """Once the user has left, end the exchange before the model is asked again."""
    if user_has_left:
        return _response(request, {"continue": False, "stopReason": _NO_ANSWER})
    return _response(request, {})


def refusal(request: Event) -> bytes:
    """Turn down any other request, such as one for a permission. The user grants nothing in a run."""
    kind = field_of(request, "request", dict).get("subtype")
    if kind == "can_use_tool":
        return _response(request, {"behavior": "deny", "message": "This is not granted."})
    if kind == "elicitation":
        return _response(request, {"action": "cancel"})
    error = {"subtype": "error", "request_id": request.get("request_id"), "error": "not supported"}
    return _line({"type": "control_response", "response": error})


def _input_of(request: Event) -> dict[str, Any]:
    return field_of(field_of(request, "request", dict), "input", dict)


def _response(request: Event, content: dict[str, Any]) -> bytes:
    response = {"subtype": "success", "request_id": request.get("request_id"), "response": content}
    return _line({"type": "control_response", "response": response})


def _line(message: Event) -> bytes:
    return json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n"
