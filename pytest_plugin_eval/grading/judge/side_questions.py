"""What the judge is asked beside its vote, in the same call. It reads criteria in any language."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

NEEDS_TOOL = "NEEDS_TOOL"
NEEDS_PLUGIN = "NEEDS_PLUGIN"
_ANSWER = re.compile(
    rf"^[ \t*`>-]*(?P<label>{NEEDS_TOOL}|{NEEDS_PLUGIN})[ \t*`]*:[ \t*`]*(?P<word>yes|no)\b.*\n?",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True)
class SideQuestion:
    """A question that is answered on a line of its own, as in `NEEDS_TOOL: NO`."""

    label: str
    text: str


def about_tools(tools: Sequence[str]) -> SideQuestion:
    return SideQuestion(
        NEEDS_TOOL,
        f"The agent was not given these tools: {', '.join(tools)}. Could that have decided your verdict? "
        "Say YES if the criteria ask for or forbid something that takes such a tool, "
        "or if the agent fell short of them because it lacked one.",
    )


def about_plugin(names: Sequence[str]) -> SideQuestion:
    text = (
        "The agent is tested with and without a plugin. Do the criteria require it to load, call or read one "
        "of the plugin's own skills, subagents, MCP tools or files, so that no agent without it could "
        "meet them, however good its work? Say NO if they are about the work itself."
    )
    if names:
        text += f" The plugin has parts with these names: {', '.join(names)}."
    return SideQuestion(NEEDS_PLUGIN, text)


def instructions(questions: Sequence[SideQuestion]) -> str:
    """The end of the judge's system prompt."""
    text = (
        "\n\nThere is one addition to that. Whatever your verdict, end with a line for each question below, "
        "which holds only its label, a colon, and YES or NO. These questions must not change your verdict."
    )
    for question in questions:
        text += f"\n\n{question.label}: {question.text}"
    return text


def side_answer(label: str, answers: Iterable[str]) -> bool | None:
    """True if any of the judge's answers says YES, False if the others say NO, and None if none says."""
    words = set()
    for answer in answers:
        for line in _ANSWER.finditer(answer):
            if line["label"].upper() == label:
                words.add(line["word"].upper())
    if not words:
        return None
    return "YES" in words


def without_side_answers(answer: str) -> str:
    return _ANSWER.sub("", answer)
