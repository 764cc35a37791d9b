"""What the user and Claude said to each other, without tool calls, skills' bodies or subagents."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.replies import QUESTION_TOOL
from pytest_plugin_eval.model.trace import Message, ToolCall


class Speech(NamedTuple):
    """One thing that one side said."""

    speaker: Literal["User", "Claude"]
    text: str


def dialogue(prompt: str, steps: Iterable[Message | ToolCall]) -> list[Speech]:
    """The prompt and all that followed. A call of AskUserQuestion counts, with the user's answers."""
    speeches = []
    if prompt.strip():  # a bare trace has none
        speeches.append(Speech("User", prompt.strip()))
    for step in steps:
        if isinstance(step, ToolCall):
            speeches += questions_and_answers(step)
        elif step.is_reply:
            speeches.append(Speech("User", step.text.strip()))
        elif step.role == "assistant" and not step.by_subagent and step.text.strip():
            speeches.append(Speech("Claude", step.text.strip()))
    return speeches


def has_replies(steps: Iterable[Message | ToolCall]) -> bool:
    """Whether the user said anything after the prompt."""
    return any(map(is_users_turn, steps))


def is_users_turn(step: Message | ToolCall) -> bool:
    """Whether the step is a message of the user, or a question that the user answered."""
    if isinstance(step, ToolCall):
        return bool(step.answers)
    return step.is_reply


def questions_and_answers(call: ToolCall) -> Iterator[Speech]:
    """What a call asked the user and was told. Nothing, for a call that never reached the user."""
    if call.name != QUESTION_TOOL or (call.is_error and not call.denied):
        return
    for asked in field_of(call.input, "questions", list):
        question = field_of(asked, "question", str)
        text = question
        labels = [field_of(option, "label", str) for option in field_of(asked, "options", list)]
        if labels:
            text += f" ({' / '.join(labels)})"
        yield Speech("Claude", text)
        if question in call.answers:
            yield Speech("User", call.answers[question])


def as_text(speeches: Iterable[Speech], margin: str = "") -> str:
    """Each speech after its speaker's name. With a `margin`, no line inside one can pass for a new one."""
    paragraphs = []
    for speech in speeches:
        text = speech.text
        if margin:
            text = f"\n{margin}".join(text.splitlines())
        paragraphs.append(f"{speech.speaker}: {text}")
    return "\n\n".join(paragraphs)
