"""Parts a Python grader's checks on the work from its checks for the plugin, so that Δ can count the first.

A baseline fails `assert run.skills`, and so never reaches the checks below it. It is given them all the same.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence

from pytest_plugin_eval.grading.demands import Demands
from pytest_plugin_eval.grading.exceptions import why_no_verdict, workspace_behind
from pytest_plugin_eval.grading.grader import Grader
from pytest_plugin_eval.grading.python.blame import leaves
from pytest_plugin_eval.grading.python.statements import may_decide, texts_in
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace_without import without_plugin_texts


def note_texts_sought(run: Run, demands: Demands, errors: Sequence[BaseException]) -> None:
    """Take note if a statement looked in `run.trace` for a text that only the plugin put there."""
    if demands.parts is None or demands.body is None:
        return
    failed = [demands.body.failed_statement(error) for error in errors]
    for statement in filter(None, demands.sights["trace"]):
        found = [pattern for pattern in demands.body.patterns_in(statement) if pattern.search(run.trace)]
        if not found:
            continue
        if statement in failed:
            rest = without_plugin_texts(run, keeps_start=False)
            demands.failed_by_plugin_text |= not all(pattern.search(rest) for pattern in found)
        else:
            rest = demands.parts.trace_without_plugin(run)
            demands.needs_plugin |= not all(pattern.search(rest) for pattern in found)


def work_score(
    grader: Grader, run: Run, demands: Demands, score: float, errors: Sequence[BaseException]
) -> float | None:
    """What the run scores without the statements that look for the plugin.

    `score` and `errors` are what the grader gave. No statement is run twice. The result is None if the grader
    has no such statement, or no other check, or if the two kinds cannot be told apart.
    """
    body = demands.body
    if body is None:
        return None
    while errors:
        for_plugin = _checks_for_plugin(demands)
        failed = body.failed_statement(errors[0])
        if not for_plugin or failed is None or len(errors) > 1:
            return None
        if why_no_verdict(errors[0], grader, workspace_behind(errors, run)):
            return None
        if failed not in for_plugin:
            return 0.0
        values = dict(run.values)
        try:
            score, errors = grader.go_on(run, body.rest_after(errors[0])).score, []
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            errors = leaves(error)
        # pytest would not have come this far, so nothing is recorded from here.
        run.values.clear()
        run.values.update(values)
    if not _checks_for_plugin(demands):
        return None
    return score


def _checks_for_plugin(demands: Demands) -> set[ast.stmt]:
    """The statements that looked for a part of the plugin, if the others are a grader without them."""
    body, parts, sights = demands.body, demands.parts, demands.sights
    if body is None or parts is None:
        return set()
    found = set()
    for statement in sights["part"] | sights["calls"]:
        if statement is None or not body.is_only_a_check(statement):
            return set()
        # One that reads the calls and names no part may still pass by the plugin's calls alone.
        if statement not in sights["part"] and not any(map(parts.is_own_name, texts_in(statement))):
            return set()
        found.add(statement)
    if not sights["match"] <= found:  # the baseline fails such a statement, and shows no sign of why
        return set()
    if found & body.fed_by(sights["work"]):  # to drop it would drop a check on the work
        return set()
    if not any(may_decide(statement) for statement in body.statements if statement not in found):
        return set()
    return found
