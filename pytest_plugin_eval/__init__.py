"""Run the eval suites of Claude Code plugins as pytest tests.

Every pytest run imports this package, so each name below is loaded when it is first used.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_plugin_eval.adapter.fixture import PluginEval
    from pytest_plugin_eval.adapter.gates.eval_results import EvalResults, GradedRun
    from pytest_plugin_eval.grading.judge.score import llm_score
    from pytest_plugin_eval.grading.judge.voting import JudgeRequest
    from pytest_plugin_eval.grading.python.functions import grader
    from pytest_plugin_eval.grading.types.baseline import assert_baseline
    from pytest_plugin_eval.grading.types.file_exists import assert_file_exists
    from pytest_plugin_eval.grading.types.llm import assert_llm
    from pytest_plugin_eval.grading.types.regex import assert_regex
    from pytest_plugin_eval.grading.types.tool_order import assert_tool_order
    from pytest_plugin_eval.grading.types.tool_used import assert_tool_used
    from pytest_plugin_eval.model.case import Case
    from pytest_plugin_eval.model.ending import Ending
    from pytest_plugin_eval.model.run import ExecResult, MockCall, Run
    from pytest_plugin_eval.model.subagents import Subagent
    from pytest_plugin_eval.model.trace import ToolCall
    from pytest_plugin_eval.results.document import Result
    from pytest_plugin_eval.scripted.script import Turn, call, say

__all__ = [
    "Case",
    "Ending",
    "EvalResults",
    "ExecResult",
    "GradedRun",
    "JudgeRequest",
    "MockCall",
    "PluginEval",
    "Result",
    "Run",
    "Subagent",
    "ToolCall",
    "Turn",
    "assert_baseline",
    "assert_file_exists",
    "assert_llm",
    "assert_regex",
    "assert_tool_order",
    "assert_tool_used",
    "call",
    "grader",
    "llm_score",
    "say",
]

_MODULES = {
    "adapter.fixture": ("PluginEval",),
    "adapter.gates.eval_results": ("EvalResults", "GradedRun"),
    "model.ending": ("Ending",),
    "model.run": ("ExecResult", "MockCall", "Run"),
    "model.subagents": ("Subagent",),
    "model.trace": ("ToolCall",),
    "grading.types.baseline": ("assert_baseline",),
    "grading.types.file_exists": ("assert_file_exists",),
    "grading.types.llm": ("assert_llm",),
    "grading.types.regex": ("assert_regex",),
    "grading.types.tool_order": ("assert_tool_order",),
    "grading.types.tool_used": ("assert_tool_used",),
    "grading.judge.score": ("llm_score",),
    "grading.judge.voting": ("JudgeRequest",),
    "grading.python.functions": ("grader",),
    "results.document": ("Result",),
    "scripted.script": ("Turn", "call", "say"),
    "model.case": ("Case",),
}

if not TYPE_CHECKING:  # so that a misspelt name is still a type error

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
