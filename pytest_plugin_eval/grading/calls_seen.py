"""What can be observed of a grader that was shown a run's calls, when no judge said what it wants of them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_plugin_eval.grading.demands import Demands
from pytest_plugin_eval.grading.judge.majority import VoteRecord, left_open
from pytest_plugin_eval.grading.judge.side_questions import NEEDS_PLUGIN
from pytest_plugin_eval.grading.targets import made_files
from pytest_plugin_eval.grading.watched_run import CALL_ATTRIBUTES
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.fingerprint import hash_of
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import ToolCall
from pytest_plugin_eval.model.trace_without import is_a_plugins_text

_USE = r"(us(e|es|ed|ing)|(invok|call|load|trigger|activat|consult|launch|spawn|delegat)\w*)"
_PART = r"(skill|plug-?in|sub-?agent|MCP)s?"
_USE_OF_A_PART = re.compile(
    rf"\b{_USE}( [\w-]+){{0,2}} {_PART}(?![\w'-])|\b{_PART} (is|was|are|were|gets?) {_USE}\b"
    r"|(使用|调用|触发).{0,10}(技能|插件)|(スキル|プラグイン)を(使|呼)",
    re.IGNORECASE,
)


@dataclass(frozen=True, kw_only=True)
class CallsSeen:
    """One run's share in that. `results/chances.py` compares the runs."""

    work_hash: str  # of all that the agent said, called and made, less the use of the plugin's parts
    used_plugin: bool
    unanswered: bool  # the judge did not say whether the criteria need the plugin
    suspect: bool  # and there is cause to think that they may


def calls_seen(run: Run, demands: Demands, records: Sequence[VoteRecord]) -> CallsSeen | None:
    """None if the grader saw no calls, or only through a judge that answered."""
    unanswered = left_open(NEEDS_PLUGIN, records) if demands.criteria_on_calls else []
    if demands.parts is None or not (unanswered or demands.attributes & CALL_ATTRIBUTES):
        return None
    is_own = demands.parts.own_call_test(run)
    work: list[object] = [[path, run.files.after[path]] for path in made_files(run)]
    for step in run.conversation:
        if isinstance(step, ToolCall):
            if not is_own(step):
                work.append([step.name, step.input, step.result])
        elif step.role == "assistant" and not step.by_subagent:
            work.append(step.text)
    used_a_part = (
        bool(run.skills) or any(map(is_own, run.tool_calls)) or any(map(is_a_plugins_text, run.events))
    )
    return CallsSeen(
        work_hash=hash_of(_without_workspace(repr(work), run)),
        used_plugin=Arm(run.arm).has_plugin and used_a_part,
        unanswered=bool(unanswered),
        suspect=bool(unanswered) and _is_suspect(run, demands, unanswered),
    )


def _is_suspect(run: Run, demands: Demands, unanswered: Sequence[VoteRecord]) -> bool:
    """A real model, or any judge that gives reasons, has read the criteria. So they may mean anything.

    A stand-in that gives the bare word reads none. Then only their wording is left to go by.
    """
    if any(record.by_real_model for record in unanswered):
        return True
    if not run.scripted and any(record.has_reasons for record in unanswered):
        return True
    return any(map(_USE_OF_A_PART.search, demands.criteria_on_calls))


def _without_workspace(text: str, run: Run) -> str:
    """Each worker has a workspace at a path of its own."""
    for event in run.events:
        if event.get("subtype") == "init" and event.get("cwd"):
            return text.replace(str(event["cwd"]), "")
    return text
