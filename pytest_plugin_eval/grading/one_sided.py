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
# What follows it in its clause may be forbidden.
_A_BAN_ON_USE = re.compile(
    r"(?:\b(?:not|never|without|avoids?)|n't) (?:\w+ ){0,2}?"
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
        return (score_of(_busy_without_plugin(run, parts, grader)) or 0) > score
    may_be_free = (names_a_part and score == 1) or "arm" in demands.attributes
    if not may_be_free or demands.saw_the_work or demands.criteria:
        return False
    idle = replace(run, trace="", mock_calls=())
    return score_of(idle) == score == score_of(_busy_without_plugin(run, parts, grader))


def _busy_without_plugin(run: Run, parts: PluginParts, grader: Grader) -> Run:
    """The calls hold the grader's own texts, since those may be what it forbids."""
    words = " ".join(text for text in grader.texts if not parts.is_own_name(text))
    given = {"command": words, "file_path": words, "pattern": words}
    calls = [ToolCall(name=name, input=given, result=words, is_error=True) for name in _ORDINARY_TOOLS]
    busy = Run.sample(tool_calls=calls * _CALLS_OF_EACH).trace
    is_own = parts.own_call_test(run)
    mock_calls = tuple(call for call in run.mock_calls if not is_own(ToolCall(name=call.tool, input={})))
    return replace(run, trace=f"{busy}\n{parts.trace_without_plugin(run)}", mock_calls=mock_calls)
