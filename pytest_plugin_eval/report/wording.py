"""Endings, verdicts and graders in plain words."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.trace import ToolCall
from pytest_plugin_eval.results.document import CaseStatus, GraderDefinition, GraderResult, RunResult

STATUS_MARKS: dict[CaseStatus, str] = {
    "passed": "✓",
    "failed": "✗",
    "error": "!",
    "skipped": "-",
    "not_run": "-",
}

_ENDINGS = {
    Ending.TURN_LIMIT: "hit the turn limit",
    Ending.TIME_LIMIT: "hit the time limit",
    Ending.OUTPUT_LIMIT: "hit the output limit",
    Ending.CONTEXT_LIMIT: "filled its context",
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
_ODD_MOCK_CALLS = {"errors": "failed", "unmocked": "with no mock"}
_TARGETS = {
    "last_message": "the last message",
    "trace": "the trace",
    "files": "the list of created files",
    "mock_calls": "the mock calls",
}


def run_label(arm: Arm, run: RunResult) -> str:
    return f"{arm}-{run.number}"


def ending(run: RunResult) -> str:
    """How the run ended; nothing when that was as planned."""
    return _ENDINGS.get(run.ending, "error" if run.error else "")


def ending_detail(run: RunResult) -> str:
    if run.aborted:
        return f"{run.aborted.server}/{run.aborted.tool}: {run.aborted.reason}"
    return "" if run.error in (None, ending(run)) else str(run.error)


def warnings(run: RunResult) -> list[str]:
    of_mocks = run.mocks.get("warnings") if run.mocks else None
    return list(dict.fromkeys([*(run.warnings or ()), *map(str, of_mocks or ())]))


def mock_calls(run: RunResult) -> str:
    """Nothing for a run without mocks."""
    calls = run.mocks.get("calls") if run.mocks else None
    if not calls:
        return ""
    counts = {**calls, "unmocked": sum(each["count"] for each in calls.get("unmocked") or ())}
    odd = [f"{counts[key]} {words}" for key, words in _ODD_MOCK_CALLS.items() if counts.get(key)]
    return ", ".join([f"mock calls: {calls.get('total', 0)}", *odd])


def verdict(grader: GraderResult) -> str:
    return "no verdict" if grader.error else "passed" if grader.passed else "failed"


def verdict_mark(grader: GraderResult) -> str:
    return "?" if grader.error else "✓" if grader.passed else "✗"


def vote(passed: bool) -> str:
    return "PASS" if passed else "FAIL"


def is_split(grader: GraderResult) -> bool:
    return len(set(grader.judge_votes or ())) > 1


def judge_reasons(grader: GraderResult) -> list[str]:
    """What the judge wrote under its votes, where the explanation does not already quote it."""
    quoted = " ".join(grader.explanation.split())
    reasons = (" ".join(answer.strip().partition("\n")[2].split()) for answer in grader.judge_answers or ())
    return [reason for reason in dict.fromkeys(reasons) if reason not in quoted]


def call_outcome(call: ToolCall) -> str:
    """Nothing for a call that simply worked."""
    if call.denied:
        return "denied by a hook"
    return "failed" if call.is_error else "no result" if call.result is None else ""


def call_input(call: ToolCall) -> str:
    return json.dumps(call.input, ensure_ascii=False)


def wanted(grader: GraderDefinition) -> str:
    """What a run must do to pass this grader."""
    config = grader.config
    match grader.type:
        case "regex":
            return _wanted_match(config)
        case "tool_used":
            return f"{_times(config.get('min'), config.get('max'))} to {_tool(config)}"
        case "tool_order":
            return f"a call to {_tool(config.get('before'))} before one to {_tool(config.get('after'))}"
        case "file_exists":
            return f"{'a' if config.get('exists', True) else 'no'} new file matching {config.get('path')}"
        case "route":
            skill = config.get("skill") or "no skill of the plugin"
            return f"{skill} chosen" if config.get("fires", True) else f"anything but {skill} chosen"
    rubric = grader.grader_markdown or config.get("criteria")
    return str(rubric).strip() if rubric else f"no failed assertion in {grader.name}"


def _wanted_match(config: Mapping[str, Any]) -> str:
    rule = str(config.get("match", "contains"))
    amount = {"contains": "a match", "not_contains": "no match", "count:1": "exactly 1 match"}.get(
        rule, f"exactly {rule.removeprefix('count:')} matches"
    )
    target = config.get("target", "last_message")
    place = (
        f"the file {target.get('path')}" if isinstance(target, dict) else _TARGETS.get(str(target), target)
    )
    return f"{amount} for /{config.get('pattern')}/{config.get('flags') or ''} in {place}"


def _times(least: int | None, most: int | None) -> str:
    least = 1 if least is None else least
    if most == 0:
        return "no call"
    if most is None:
        amount = f"at least {least}"
    elif least == most:
        amount = f"exactly {most}"
    else:
        amount = f"{least} to {most}" if least else f"at most {most}"
    return f"{amount} call{'' if (most or least) == 1 else 's'}"


def _tool(match: Any) -> str:
    if not isinstance(match, dict):
        return str(match)
    pattern = match.get("input_match")
    return f"{match.get('tool')}" + (f" with input matching /{pattern}/" if pattern else "")
