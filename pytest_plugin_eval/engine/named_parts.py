"""Tells whether a message asks for a part of the plugin by name, which the baseline could not follow.

Any verb may ask for a part, but only a few words show that it is merely spoken of. So those are listed,
and a form that is not known counts as a request, since a lost Δ does less harm than a wrong one. But a
`/name` without its plugin may be a path, so that takes a word such as "run".
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.trace import chosen_skill
from pytest_plugin_eval.plugin.agents import agents_called
from pytest_plugin_eval.plugin.skill_aliases import listed_names

_NAMED_PART = re.compile(
    r"(?<![\w/.:-])(?:/|@agent-|@\"?)?(?P<full>[\w-]+(?::[\w-]+)+)"
    r"|(?<![\w/.:-])/(?P<command>[\w-]++)(?![/:]\S|\.\w)"
    r"|(?<!\w)@(?:agent-|\"(?=[\w-]+ \(agent\)))(?P<agent>[\w-]++)(?!:\w)",
    re.ASCII,
)
_LOOK_BACK_CHARACTERS = 200
_KIND = r"(?:skill|command|agent|subagent)"
_OPENING = re.compile(
    rf"""(?:\b(?:the|a|an|my|our|your) +)?(?:(?:slash )?{_KIND} +)?[`'"*(]*$""", re.IGNORECASE
)
_CLOSING = re.compile(rf"""[`'"*]*(?: \(agent\)")?(?: {_KIND})?""")
_END_OF_A_SENTENCE = re.compile(r"\w[.!?;]\s|\S\s*\n")
_TASK_AFTER = re.compile(
    r" (?P<link>to|and|if)\s(?!see |find out |get started"
    r"|\w+ a look\b|\w+ (it|this|that|me)\b(?! \w))\w+ \S"
)
# "Explain what X does", "the docs of X".
_SPOKEN_OF = re.compile(
    r"\b(?i:about|like|as|of|than|for|in|at|without|what|how|why|whether|that|when|if|is|are|was|does|did"
    r"|between|is there|(explain|describe|document|mention)s?|see|remove|rename|delete|edit|update|fix)\s+$"
)
# These look like the forms above, and ask for it all the same.
_WANTS_ITS_OUTPUT = re.compile(r"\b((output|results?) of|time for|(forget to|why not) \w+) $", re.IGNORECASE)
_GIVES_OUTPUT = re.compile(r" ((finds?|reports?|prints?|gives?)\b|says? about)")
_RUN = r"\b(run|invoke|execute|call|try|ask|start|launch|then|use|do)"
_BEFORE_A_COMMAND = re.compile(rf"""({_RUN}( the| an?)?|{_KIND}) [`'"*]*$|^[^A-Za-z]*$""", re.IGNORECASE)
_AFTER_A_COMMAND = re.compile(rf"""[`'"*]* {_KIND}""")
_OPENS_A_BLOCK_TO_RUN = re.compile(rf"(^|[.!?]\s+)(please )?{_RUN}\b[^.\n]*:\s*```\w*\n$", re.IGNORECASE)
_IS_THE_SUBJECT = re.compile(r" (is|was|has|does|did|should|fails|says)(n.t)?\b")
# "How do I run X", "tells people to run X", "do not run X".
_SOMEONE_ELSE_ACTS = re.compile(
    r"(\b(not|never|may|can|I|we|they)|n['\u2019]t|(?<!you)(?<!want)(?<!need)(?<!like) to) "
    r"(?!(you|want|need)\b)\w+ $",
    re.IGNORECASE,
)
# "Welcome Ann using X". In "Start with X" and "Do this with X", nothing says what is to be done.
_A_MEANS = re.compile(
    r"\w+ (?!(it|this|that|off|ahead|on|start|begin) )\S+ (with|using|via|through) $", re.IGNORECASE
)
_USE = re.compile(r"\buse $", re.IGNORECASE)


def part_asked_for(text: str, case: Case, own_skills: Sequence[str]) -> str | None:
    """The first command, skill or agent of the plugin whose name stands in for a task in the text."""
    typed = re.match(r"\s*/(\S+)", text)
    if typed and chosen_skill(listed_names([typed[1]], case.plugins), own_skills):
        return f"/{typed[1]}"
    for found in _NAMED_PART.finditer(text):
        names = listed_names([found["full"] or found["command"] or ""], case.plugins)
        skill = chosen_skill(names, own_skills)
        agents = agents_called(found["full"] or found["agent"] or "", case.plugins)
        if (skill or agents) and _stands_in_for_the_task(found, text):
            return skill or agents[0]
    return None


def _stands_in_for_the_task(part: re.Match[str], text: str) -> bool:
    """Whether the text asks for the part, and does not say in its own words what is to be done."""
    whole_before = text[max(0, part.start() - _LOOK_BACK_CHARACTERS) : part.start()]
    if text.count("```", 0, part.start()) % 2:
        return bool(_OPENS_A_BLOCK_TO_RUN.search(whole_before))
    before = _OPENING.sub("", whole_before, count=1)
    after = _CLOSING.sub("", text[part.end() : part.end() + _LOOK_BACK_CHARACTERS], count=1)
    task = _TASK_AFTER.match(after)
    if part["command"] and _may_be_a_path(whole_before, text[part.end() :]):
        return False
    if _WANTS_ITS_OUTPUT.search(before) or _GIVES_OUTPUT.match(after):
        return True
    if (task and task["link"] == "to") or _IS_THE_SUBJECT.match(after):
        return False
    if _USE.search(before) and (task or _END_OF_A_SENTENCE.search(before) or before.endswith("(use ")):
        return False
    return not any(form.search(before) for form in (_SPOKEN_OF, _SOMEONE_ELSE_ACTS, _A_MEANS))


def _may_be_a_path(before: str, after: str) -> bool:
    """Whether nothing around a `/name` shows that it is a command, as in "Add a link to /changelog"."""
    return not (_BEFORE_A_COMMAND.search(before) or _AFTER_A_COMMAND.match(after))
