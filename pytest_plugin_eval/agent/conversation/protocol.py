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

_HOOK_ID = "answer-question"
_HOOK_LIMIT_SECONDS = 3600  # far above what the played user's calls can take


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
    """Have Claude Code call us before each AskUserQuestion.

    A confined session denies that tool before it would ask for permission, which is where answers
    usually go. A hook comes earlier.
    """
    hook = {"matcher": QUESTION_TOOL, "hookCallbackIds": [_HOOK_ID], "timeout": _HOOK_LIMIT_SECONDS}
    request = {"subtype": "initialize", "hooks": {"PreToolUse": [hook]}}
    return _line({"type": "control_request", "request_id": "initialize", "request": request})


def is_question(request: Event) -> bool:
    """Whether a control request is a call of our hook."""
    return field_of(request, "request", dict).get("callback_id") == _HOOK_ID


def questions_in(request: Event) -> list[Question]:
    call = field_of(field_of(request, "request", dict), "input", dict)
    questions = []
    for asked in field_of(field_of(call, "tool_input", dict), "questions", list):
        options = []
        for option in field_of(asked, "options", list):
            options.append(f"{field_of(option, 'label', str)}: {field_of(option, 'description', str)}")
        questions.append(
            Question(
                text=field_of(asked, "question", str),
                options=tuple(options),
                tool_use_id=field_of(call, "tool_use_id", str),
            )
        )
    return questions


def answers(request: Event, given: list[GivenReply], unanswered: list[Question]) -> bytes:
    """Deny the call, with the answers as the reason. That is the only text that a hook can get through."""
    lines = ["The user answered. This is no error; go on with these answers."]
    for reply in given:
        lines += [f"Question: {reply.question}", f"Answer: {reply.text}"]
    for question in unanswered:
        lines += [f"Question: {question.text}", "(not answered)"]
    return _response(request, _denial("\n".join(lines)))


def no_answer(request: Event) -> bytes:
    """Deny the call, and end the exchange before the model is asked again."""
    reason = "The user did not answer."
    return _response(request, {**_denial(reason), "continue": False, "stopReason": reason})


def refusal(request: Event) -> bytes:
    """Turn down any other request, such as one for a permission. The user grants nothing in a run."""
    kind = field_of(request, "request", dict).get("subtype")
    if kind == "can_use_tool":
        return _response(request, {"behavior": "deny", "message": "This is not granted."})
    if kind == "elicitation":
        return _response(request, {"action": "cancel"})
    error = {"subtype": "error", "request_id": request.get("request_id"), "error": "not supported"}
    return _line({"type": "control_response", "response": error})


def _denial(reason: str) -> dict[str, Any]:
    output = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": output}


def _response(request: Event, content: dict[str, Any]) -> bytes:
    response = {"subtype": "success", "request_id": request.get("request_id"), "response": content}
    return _line({"type": "control_response", "response": response})


def _line(message: Event) -> bytes:
    return json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n"
