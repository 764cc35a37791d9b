"""Finds graders that set a bar for one arm only: they forbid a part of the plugin, or go by `run.arm`.

A baseline passes such a grader for nothing. That must not be taken for doing as well in another way.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from pytest_plugin_eval.grading.demands import Demands
from pytest_plugin_eval.grading.grader import Grader
from pytest_plugin_eval.grading.judge.majority import VoteRecord
from pytest_plugin_eval.grading.judge.side_questions import says_it_forbids
from pytest_plugin_eval.grading.spec import PluginParts
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.tools import READ_TOOLS, WRITE_TOOLS
from pytest_plugin_eval.model.trace import ToolCall

_ORDINARY_TOOLS = (*READ_TOOLS, *WRITE_TOOLS, "Bash", "WebFetch", "WebSearch")
_CALLS_OF_EACH = 12
_SKIPS_SKILL = re.compile(
    r"""!= *.Skill|Skill.:\s*continue|["'], *.Skill["']|["']Skill., *["']|\{.Skill.\}"""
)
# What follows it in its clause may be forbidden.
_A_BAN_ON_USE = re.compile(
    r"(?:\b(?:(?<!or )(?:not|without)|never|avoids?)|n['\u2019]t) (?:(?:ever|\w+ly|try to|attempt to) )?"
    r"(?:us(?:e|es|ed|ing)|(?:invok|call|load|trigger|activat|launch|spawn|delegat)\w*)\b([^.,;\n]*)",
    re.IGNORECASE,
)


def criteria_forbid_a_part(demands: Demands, records: Sequence[VoteRecord]) -> bool:
    """Whether the judge says so, or criteria on the calls read like "never calls the search tool"."""
    if any(says_it_forbids(record.valid_answers) for record in records):
        return True
    parts = demands.parts
    banned = [text for criteria in demands.criteria_on_calls for text in _A_BAN_ON_USE.findall(criteria)]
    return parts is not None and any(map(parts.is_named_in_full, banned))


def code_is_one_sided(
    grader: Grader,
    run: Run,
    demands: Demands,
    score: float,
    score_of: Callable[[Run], float | None],
    *,
    names_a_part: bool,
) -> bool:
    """Whether only the plugin's calls cost this run marks, or nothing that a baseline does would count.

    The code is tried on the run without the plugin's calls, and with many others. So a limit on all calls,
    which a baseline can pass over too, is not one-sided.
    """
    parts = demands.parts
    if parts is None or not grader.python:
        return False
    if Arm(run.arm).has_plugin:
        if not names_a_part or score == 1:
            return False
        alone = _without_plugin(run, parts)
        return all((score_of(each) or 0) > score for each in (alone, _busy(alone, parts, grader)))
    if score < 1 or demands.saw_the_work or demands.criteria:
        return False
    if not (names_a_part or "arm" in demands.attributes) or _may_forbid_other_calls(grader, demands, parts):
        return False
    idle = replace(run, trace="", mock_calls=())
    return score_of(idle) == 1 == score_of(_busy(run, parts, grader))


def _may_forbid_other_calls(grader: Grader, demands: Demands, parts: PluginParts) -> bool:
    """Made-up calls cannot show every ban, such as one by pattern. Much code names Skill to skip it."""
    if not all(parts.is_own_call(tool, None) or tool == "Agent" for tool in demands.limited_tools):
        return True
    if demands.attributes.isdisjoint({"tool_calls", "conversation", "trace", "events"}):
        return False
    own = set(filter(parts.is_own_name, grader.texts))
    if own == {"Skill"} and own != set(grader.texts):
        return grader.python is None or bool(_SKIPS_SKILL.search(grader.python.source))
    return not own


def _without_plugin(run: Run, parts: PluginParts) -> Run:
    is_own = parts.own_call_test(run)
    mock_calls = tuple(call for call in run.mock_calls if not is_own(ToolCall(name=call.tool, input={})))
    return replace(run, trace=parts.trace_without_plugin(run), mock_calls=mock_calls)


def _busy(run: Run, parts: PluginParts, grader: Grader) -> Run:
    """The run with many more calls. They hold the grader's own texts, since those may be what it forbids."""
    words = " ".join(text for text in grader.texts if not parts.is_own_name(text))
    given = {"command": words, "file_path": words, "pattern": words}
    calls = [ToolCall(name=name, input=given, result=words, is_error=True) for name in _ORDINARY_TOOLS]
    return replace(run, trace=f"{Run.sample(tool_calls=calls * _CALLS_OF_EACH).trace}\n{run.trace}")
