"""Makes the result document from the ledger, and from what pytest reported."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field

from pytest_plugin_eval.engine.ledger import Ledger
from pytest_plugin_eval.host.redaction import Redactor
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import Ending, PartialReason
from pytest_plugin_eval.model.trace import Tokens
from pytest_plugin_eval.results.document import (
    CaseResult,
    Result,
    RunResult,
    SuiteInfo,
    SuiteStatus,
    TokenCounts,
)
from pytest_plugin_eval.results.scoring import Bar, conclude, suite_aggregates
from pytest_plugin_eval.settings import Settings

_MAX_TESTS_NAMED = 3
_GRACE_SECONDS = 3  # for cancelled runs to be stored
_GRAVEST_FIRST: tuple[PartialReason, ...] = ("auth_failed", "api_error", "cost_ceiling", "interrupted")


@dataclass
class Reported:
    """What pytest's reports say and the ledger does not know. Keys are node ids, and values are causes."""

    failed_tests: list[str] = field(default_factory=list)  # those that are no cases
    failed_cases: dict[str, str] = field(default_factory=dict)
    failed_teardowns: dict[str, str] = field(default_factory=dict)
    skipped_cases: set[str] = field(default_factory=set)


def gather(
    ledger: Ledger,
    settings: Settings,
    suite: SuiteInfo,
    reported: Reported,
    *,
    started_at: str,
    seconds: float,
    signalled: bool,
) -> Result:
    # By folder, so that the order is the same however pytest was told to shuffle.
    cases = sorted(ledger.close(_GRACE_SECONDS), key=lambda case: os.fsencode(case.dir))
    for case in cases:
        _agree_with_pytest(case, ledger.outlines[case.id].bar, reported)
    runs = [*_runs(cases), *ledger.extra_runs.values()]
    missing = {run.ending.partial_reason: run.error for run in reversed(runs) if run.ending.partial_reason}
    reason = "interrupted" if signalled else next((each for each in _GRAVEST_FIRST if each in missing), None)
    spendings = list(ledger.budget.by_slot.values())
    suite.ablation = "with-without" if any(Arm.WITHOUT in case.arms for case in cases) else "none"
    suite.plugins = ledger.plugins
    suite.resolved_models = sorted({run.model for run in runs if run.model})
    suite.resolved_judge_model = ledger.budget.resolved_judge_model

    result = Result(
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
    if tests := list(dict.fromkeys(reported.failed_tests)):
        named = tests[:_MAX_TESTS_NAMED]
        if len(tests) > len(named):
            named.append(f"and {len(tests) - len(named)} more")
        fail_outside_cases(result, [", ".join(named)])
    return result


def _status(cases: Sequence[CaseResult]) -> SuiteStatus:
    if any(
        case.status == "error" or (case.status == "failed" and not case.expected_to_fail) for case in cases
    ):
        return "failed"
    return "skipped" if cases and all(case.status == "skipped" for case in cases) else "passed"


def fail_outside_cases(result: Result, failures: Sequence[str]) -> None:
    """Record what else makes the session fail, so that no output says that it passed."""
    result.other_failures = [*(result.other_failures or ()), *map(Redactor().quoting, failures)]
    if not result.partial:
        result.status = "failed"


def _agree_with_pytest(case: CaseResult, bar: Bar, reported: Reported) -> None:
    measured = [run for run in case.arms[Arm.WITH] if run.score is not None]
    if case.id in reported.failed_teardowns:
        cause = f"teardown failed: {reported.failed_teardowns[case.id]}"
        if measured:  # the fixture served several runs, and pytest blames the last
            last = measured[-1]
            last.score, last.passed, last.ending, last.error = None, False, Ending.BROKEN, cause
            conclude(case, bar)
        else:
            case.status, case.reasons = "error", [*case.reasons, cause]
    elif case.id in reported.failed_cases and case.status in ("passed", "skipped"):
        case.status, case.reasons = "failed", [reported.failed_cases[case.id]]  # as by a strict xfail
    elif case.id in reported.skipped_cases and not case.arms[Arm.WITH]:
        case.status = "skipped"  # it did not load, but it has a skip mark


def _runs(cases: Sequence[CaseResult]) -> Iterator[RunResult]:
    return (run for case in cases for runs in case.arms.values() for run in runs)
