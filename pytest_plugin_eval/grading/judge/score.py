"""`llm_score`: the judge's rating as partial credit."""

from __future__ import annotations

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.judge.evidence import target_evidence
from pytest_plugin_eval.grading.judge.majority import current_judge
from pytest_plugin_eval.grading.judge.ratings import MAX_SCALE
from pytest_plugin_eval.grading.targets import Target
from pytest_plugin_eval.model.run import Run


def llm_score(run: Run, criteria: str, scale: int = 5, *, focus: Target = "last_message") -> float:
    """Have the judge rate the focus from 1 to `scale`, and return (median − 1) / (scale − 1)."""
    __tracebackhide__ = True
    if not isinstance(scale, int) or not 2 <= scale <= MAX_SCALE:
        raise UserError(f"scale must be a whole number from 2 to {MAX_SCALE}, not {scale!r}")
    if not isinstance(criteria, str) or not criteria.strip():
        raise UserError(f"criteria must be text that says what to rate, not {criteria!r}")
    median = current_judge().rate(criteria, [target_evidence(run, focus)], scale)
    return (median - 1) / (scale - 1)
