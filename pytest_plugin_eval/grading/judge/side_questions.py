"""What the judge is asked beside its vote, in the same call. It reads criteria in any language."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

NEEDS_TOOL = "NEEDS_TOOL"
NEEDS_PLUGIN = "NEEDS_PLUGIN"
_LABELS = (NEEDS_TOOL, NEEDS_PLUGIN)
INTRODUCTION = (
    "\n\nThere is one addition to that. Whatever your verdict, even after PASS, end with a line for each "
    "question below, which holds only its label, a colon, and YES or NO. These questions must not change "
    "your verdict."
)
REMINDER = " End with your answer to "
# A judge may number its answers, or put them on the line of its vote, of its reason or of each other.
_ANSWER = re.compile(
    rf"(?P<label>{'|'.join(_LABELS)})[ \t*_`]*[:=\u2013\u2014-][\s*_`]*"
    r"(?P<word>yes|no|forbids)(?![a-z]|(?:/| or )no\b)",
    re.IGNORECASE,
)
_ANSWER_IN_ITS_LINE = re.compile(
    rf"(?:^[0-9][.)] )?[ \t*_`>#,;:|(-]{{0,8}}{_ANSWER.pattern}.*", re.IGNORECASE | re.MULTILINE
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
        "meet them, however good its work? Say NO if they are about the work itself. If they forbid or limit "
        "the use of such a part, say FORBIDS in place of YES or NO."
    )
    if names:
        text += f" The plugin has parts with these names: {', '.join(names)}."
    return SideQuestion(NEEDS_PLUGIN, text)


def instructions(questions: Sequence[SideQuestion]) -> str:
    """The end of the judge's system prompt."""
    return "\n\n".join([INTRODUCTION, *(f"{each.label}: {each.text}" for each in questions)])


def reminder(questions: Sequence[SideQuestion]) -> str:
    """The end of the judge's message."""
    return f"{REMINDER}{' and '.join(each.label for each in questions)}."


def side_answer(label: str, answers: Sequence[str]) -> bool | None:
    """What most of the answers to one question say, or YES if they are split. None if none says."""
    words = _words(label, answers)
    if not words:
        return None
    return 2 * words.count("NO") <= len(words)


def says_it_forbids(answers: Sequence[str]) -> bool:
    """Whether at least half of the answers say that the criteria forbid a part of the plugin."""
    words = _words(NEEDS_PLUGIN, answers)
    return bool(words) and 2 * words.count("FORBIDS") >= len(words)


def is_split(answers: Sequence[str]) -> bool:
    """Whether as many answers say YES as say NO to one of the questions."""
    for label in _LABELS:
        words = _words(label, answers)
        if words and 2 * words.count("NO") == len(words):
            return True
    return False


def _words(label: str, answers: Sequence[str]) -> list[str]:
    words = []
    for answer in answers:
        said = {each["label"].upper(): each["word"].upper() for each in _ANSWER.finditer(answer)}
        if label in said:
            words.append(said[label])
    return words


def without_side_answers(answer: str) -> str:
    return _ANSWER_IN_ITS_LINE.sub("", answer).strip()
