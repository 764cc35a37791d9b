"""Finds the mistakes in a case's `replies`, `user` and `max_replies` that no single value shows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pytest_plugin_eval.grading.patterns import lint_pattern
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.grants import Grants
from pytest_plugin_eval.model.replies import QUESTION_TOOL
from pytest_plugin_eval.suite.draft import Draft


def check_conversation(draft: Draft, values: Mapping[str, Any]) -> None:
    """Report to the draft each `when` that does not compile, and a limit that limits nothing."""
    for index, reply in enumerate(values.get("replies", ())):
        if reply.when is None:
            continue
        for mistake in lint_pattern("when", reply.when):
            draft.report(mistake.message.replace("input_match takes", "when takes"), "replies", index, "when")
    if "max_replies" in values and "user" not in draft.values:
        message = "max_replies limits only a played user, and the case has none; add `user`, or remove it"
        draft.report(message, "max_replies", severity="warning")


def why_no_questions(case: Case, grants: Grants) -> str | None:
    """Why the case's runs are not offered AskUserQuestion, if they are not."""
    if not case.is_conversation:
        return f"{QUESTION_TOOL} is offered only in a conversation; give the case `replies` or a `user`"
    if QUESTION_TOOL in grants.disallowed:
        return f"{QUESTION_TOOL} is disallowed; take it off that list"
    if not grants.has(QUESTION_TOOL):
        return f"{QUESTION_TOOL} is offered only to a case that lists it; add it to allowed_tools"
    return None
