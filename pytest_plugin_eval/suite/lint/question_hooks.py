"""Finds a hook that waits for the answer to AskUserQuestion, which no run can give it."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_plugin_eval.errors import Problem
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.replies import QUESTION_TOOL
from pytest_plugin_eval.plugin.declared_hooks import hooks_of


def hooks_on_answers(case: Case) -> Iterator[Problem]:
    """An error for each plugin with a `PostToolUse` hook that names the tool."""
    for plugin in case.plugins_with_dependencies:
        for hook in hooks_of(plugin):
            if hook.event == "PostToolUse" and QUESTION_TOOL in hook.matcher:
                message = (
                    f"{plugin.name} has a PostToolUse hook on {QUESTION_TOOL}, which cannot run here; "
                    "take that tool out of allowed_tools, so that Claude asks in text"
                )
                yield case.problem_at("allowed_tools", message)
                break
