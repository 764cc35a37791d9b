"""Reads pytest's reports for the result."""

from __future__ import annotations

import pytest

from pytest_plugin_eval.adapter.printing import SCORES_PROPERTY, for_terminal
from pytest_plugin_eval.report.text import one_line
from pytest_plugin_eval.results.document import GateResult


def cause_in(report: pytest.TestReport) -> str:
    """The lines that pytest marks as the error, or all its text where it marks none."""
    # Not `longreprtext`, which under xdist starts with the worker's name and its Python.
    lines = str(report.longrepr or "").strip().splitlines()
    errors = [line.removeprefix("E ").strip() for line in lines if line.startswith("E ")]
    return one_line(for_terminal(" ".join(errors or lines)), 500)


def after_report(gate: GateResult, report: pytest.TestReport) -> GateResult:
    """The gate as it stands after one more of its reports. A failure stays, whatever follows it."""
    if gate.status in ("failed", "error") and not gate.expected_to_fail:
        return gate
    fields: dict[str, object] = {}
    if report.failed:
        status = "failed" if report.when == "call" else "error"
        fields = {"status": status, "reasons": [cause_in(report)], "expected_to_fail": None}
    elif report.skipped and hasattr(report, "wasxfail"):
        fields = {"status": "failed", "reasons": [cause_in(report)], "expected_to_fail": True}
    elif report.skipped and isinstance(report.longrepr, tuple):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        fields = {"status": "skipped", "reasons": [one_line(reason, 500)]}
    elif report.passed and report.when == "call":
        fields = {"status": "passed", "reasons": []}
        if gate.kind == "regression":  # why it passed matters: the versions may have been identical
            fields["reasons"] = [dict(report.user_properties).get(SCORES_PROPERTY, "")]
    return gate.model_copy(update=fields)
