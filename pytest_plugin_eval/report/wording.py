"""Endings, verdicts and graders in plain words."""

from __future__ import annotations

import json

from pytest_plugin_eval.grading.judge.side_questions import without_side_answers
from pytest_plugin_eval.grading.judge.voting import vote_word
from pytest_plugin_eval.grading.registry import stored_spec
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.trace import ToolCall
from pytest_plugin_eval.report import figures
from pytest_plugin_eval.results.document import CaseStatus, GraderDefinition, GraderResult, RunResult

STATUS_MARKS: dict[CaseStatus, str] = {
    "passed": "✓",
    "failed": "✗",
    "error": "!",
    "skipped": "-",
    "not_run": "-",
}

_VERDICT_MARKS = {"passed": "✓", "failed": "✗", "no verdict": "?"}
_ENDINGS = {
    Ending.TURN_LIMIT: "hit the turn limit",
    Ending.TIME_LIMIT: "hit the time limit",
    Ending.OUTPUT_LIMIT: "hit the output limit",
    Ending.CONTEXT_LIMIT: "filled its context",
    Ending.MALFORMED_CALL: "wrote a call that does not parse",
    Ending.REFUSED: "the model refused",
    Ending.ABORTED: "aborted by a mock",
    Ending.NO_MODEL_TURN: "no model turn",
    Ending.API_ERROR: "API error",
    Ending.JUDGE_ERROR: "judge error",
    Ending.AUTH_FAILED: "authentication failed",
    Ending.COST_CEILING: "cost ceiling reached",
    Ending.INTERRUPTED: "interrupted",
    Ending.BROKEN: "broken set-up or grader",
    Ending.SKIPPED: "skipped",
}


def run_label(arm: Arm, run: RunResult) -> str:
    return f"{arm}-{run.number}"


def ending(run: RunResult) -> str:
    """How the run ended. It is empty when that was as planned."""
    if run.ending in _ENDINGS:
        return _ENDINGS[run.ending]
    if run.error:
        return "error"
    return ""


def ending_detail(run: RunResult) -> str:
    """The cause of the ending, where there is more to say than `ending` does."""
    if run.aborted:
        return f"{run.aborted.server}/{run.aborted.tool}: {run.aborted.reason}"
    if run.error is None or run.error == ending(run):
        return ""
    return run.error


def warnings(run: RunResult) -> list[str]:
    """The run's own warnings and those of its mocks, each once."""
    of_mocks = (run.mocks or {}).get("warnings") or ()
    return list(dict.fromkeys([*(run.warnings or ()), *map(str, of_mocks)]))


def mock_calls(run: RunResult) -> str:
    """Count the run's mock calls. It is empty for a run without mocks."""
    calls = (run.mocks or {}).get("calls")
    if not calls:
        return ""
    parts = [f"mock calls: {calls.get('total', 0)}"]
    if calls.get("errors"):
        parts.append(f"{calls['errors']} failed")
    unmocked = sum(each["count"] for each in calls.get("unmocked") or ())
    if unmocked:
        parts.append(f"{unmocked} with no mock")
    return ", ".join(parts)


def verdict(grader: GraderResult) -> str:
    if grader.error:
        return "no verdict"
    if grader.passed:
        return "passed"
    if grader.score is not None:
        return f"scored {figures.score(grader.score)}"
    return "failed"


def verdict_mark(grader: GraderResult) -> str:
    """A sign for the verdict, or the score itself for partial credit."""
    if grader.score is not None:
        return figures.score(grader.score)
    return _VERDICT_MARKS[verdict(grader)]


def earlier_verdict(grader: GraderResult) -> str:
    """The verdict that grading a stored run again has changed. It is empty if nothing changed."""
    if grader.error:
        return ""
    if grader.previous_score is not None:
        return figures.score(grader.previous_score)
    if grader.previously_passed in (None, grader.passed):
        return ""
    return vote(not grader.passed)


def changed_verdict(grader: GraderResult) -> str:
    """As in `FAIL → PASS` or `0.50 → 0.75`, for a grader that has an `earlier_verdict`."""
    now = vote(grader.passed)
    if grader.previous_score is not None:
        now = figures.score(grader.credit)
    return f"{earlier_verdict(grader)} → {now}"


def vote(passed: bool) -> str:
    return vote_word(passed)


def judge_reasons(grader: GraderResult) -> list[str]:
    """What the judge wrote under its votes, where the explanation does not already quote it."""
    quoted = " ".join(grader.explanation.split())
    reasons = []
    for answer in grader.judge_answers or ():
        _, _, below_the_vote = answer.strip().partition("\n")
        reason = " ".join(without_side_answers(below_the_vote).split())
        if reason not in quoted and reason not in reasons:
            reasons.append(reason)
    return reasons


def call_outcome(call: ToolCall) -> str:
    """What went wrong with a tool call. It is empty for one that worked."""
    if call.denied:
        return "denied by a hook"
    if call.is_error:
        return "failed"
    if call.result is None:
        return "no result"
    return ""


def call_input(call: ToolCall) -> str:
    return json.dumps(call.input, ensure_ascii=False)


def wanted(grader: GraderDefinition) -> str:
    """What a run must do to pass this grader. For a Python grader, that is its source."""
    spec = stored_spec(grader.name, grader.type, grader.config)
    description = spec.describe() if spec else (grader.grader_markdown or "").strip()
    if spec and spec.exchange == -1:
        return f"in the last exchange: {description}"
    if spec and spec.exchange:
        return f"in exchange {spec.exchange}: {description}"
    return description or f"no failed assertion in {grader.name}"
