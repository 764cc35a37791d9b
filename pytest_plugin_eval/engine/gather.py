"""Makes the result document from the ledger, and writes it out."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from pytest_plugin_eval.agent.ending import PartialReason
from pytest_plugin_eval.agent.trace import Tokens
from pytest_plugin_eval.engine.ledger import Ledger
from pytest_plugin_eval.results.document import (
    CaseResult,
    Result,
    RunResult,
    SuiteInfo,
    SuiteStatus,
    TokenCounts,
)
from pytest_plugin_eval.results.scoring import suite_aggregates
from pytest_plugin_eval.results.store import REPORT_FILE, RESULT_FILE, unwritable, write_whole
from pytest_plugin_eval.settings import Settings

_GRACE_SECONDS = 3  # for cancelled runs to be stored
_GRAVEST_FIRST: tuple[PartialReason, ...] = ("auth_failed", "api_error", "cost_ceiling", "interrupted")


def gather(
    ledger: Ledger, settings: Settings, suite: SuiteInfo, *, started_at: str, seconds: float, signalled: bool
) -> Result:
    # By folder, so that the order is the same however pytest was told to shuffle.
    cases = sorted(ledger.close(_GRACE_SECONDS), key=lambda case: os.fsencode(case.dir))
    runs = [*_runs(cases), *ledger.extra_runs.values()]
    missing = {run.ending.partial_reason: run.error for run in reversed(runs) if run.ending.partial_reason}
    reason = "interrupted" if signalled else next((each for each in _GRAVEST_FIRST if each in missing), None)
    spendings = list(ledger.budget.by_slot.values())
    suite.ablation = "with-without" if any("without" in case.arms for case in cases) else "none"
    suite.plugins = ledger.plugins
    suite.resolved_models = sorted({run.model for run in runs if run.model})
    suite.resolved_judge_model = ledger.budget.resolved_judge_model

    return Result(
        claude_version=ledger.claude_version,
        started_at=started_at,
        duration_seconds=round(seconds),
        cost_usd=sum(spending.usd for spending in spendings),
        partial=reason is not None,
        partial_reason=reason,
        suite=suite,
        cases=cases,
        aggregates=suite_aggregates(cases),
        status="partial" if reason else _status(cases),
        partial_detail=reason and str(ledger.budget.stopped_by or missing.get(reason) or reason),
        scripted=settings.scripted,
        regraded=settings.regrade or None,
        cost_unknown=any(spending.unknown for spending in spendings) or None,
        tokens=TokenCounts(**asdict(sum((spending.tokens for spending in spendings), Tokens()))),
        load_errors=[error for outline in ledger.outlines.values() for error in outline.errors],
    )


def _status(cases: Sequence[CaseResult]) -> SuiteStatus:
    if any(
        case.status == "error" or (case.status == "failed" and not case.expected_to_fail) for case in cases
    ):
        return "failed"
    return "skipped" if cases and all(case.status == "skipped" for case in cases) else "passed"


def write_outputs(result: Result, ledger: Ledger, settings: Settings) -> tuple[Path, list[str]]:
    """The report's path, and a message for each file that could not be written."""
    from pytest_plugin_eval.report.html import write_report

    folder = ledger.archive.store.folder
    report = settings.report or folder / REPORT_FILE
    document = (result.to_json(indent=2) + "\n").encode()
    writers: list[tuple[Path, Callable[[Path], object]]] = [
        (folder / RESULT_FILE, lambda path: write_whole(path, document))
    ]
    if isinstance(settings.json, Path):
        writers.append((settings.json, lambda path: path.write_bytes(document)))
    if settings.summary:
        writers.append((settings.summary, lambda path: _append_summary(result, path)))
    writers.append((report, lambda path: write_report(result, path, ledger.archive.open_run)))
    errors = []
    for path, write in writers:
        try:
            write(path)
        except OSError as error:
            errors.append(str(unwritable(path, error)))
    return report, errors


def _append_summary(result: Result, path: Path) -> None:
    from pytest_plugin_eval.report.markdown import render_summary

    with path.open("a", encoding="utf-8") as file:
        file.write("\n" * bool(file.seekable() and file.tell()) + render_summary(result))


def _runs(cases: Sequence[CaseResult]) -> Iterator[RunResult]:
    return (run for case in cases for runs in case.arms.values() for run in runs)
