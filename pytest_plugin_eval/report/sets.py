"""What the reports say of a set, and of gates."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.report.notes import Note, failed_grader, measured
from pytest_plugin_eval.report.repeats import root_cause, some_of
from pytest_plugin_eval.report.text import one_line
from pytest_plugin_eval.results.document import (
    CaseAggregates,
    CaseResult,
    CaseStatus,
    GateResult,
    RunResult,
    SetRate,
)
from pytest_plugin_eval.results.scoring import suite_aggregates

_NAMES_IN_A_NOTE = 5
_CAUSES_IN_A_FAILURE = 10


def rate_line(rate: SetRate) -> str:
    """As in `93 of 100 passed: 93% (86.3% to 96.6%), needs 90%`."""
    line = f"{rate.passed:,} of {rate.passed + rate.missed:,} passed"
    if rate.rate is not None and rate.interval:
        low, high = map(_percent, rate.interval)
        line += f": {_percent(rate.rate)} ({low} to {high})"
    line += f", needs {100 * rate.wanted:.10g}%"
    if rate.skipped:
        line += f"; {rate.skipped:,} skipped"
    return line


def set_notes(gate: GateResult, cases: Sequence[CaseResult]) -> list[Note]:
    """The notes of a set's row: its rate, and the cases that did not pass. They are few at any size."""
    assert gate.pass_rate is not None
    notes = [Note(rate_line(gate.pass_rate))]
    for reason in gate.reasons:
        notes.append(Note("", reason, "bad"))
    unmeasured = [case for case in cases if case.status in ("error", "not_run")]
    if unmeasured:
        notes.append(Note(f"{len(unmeasured):,} not measured", _names(gate, unmeasured), "bad"))
        notes.append(Note("the first", _why(unmeasured[0]), "bad"))
    failed = [case for case in cases if case.status == "failed"]
    fatal = [case for case in failed if not case.expected_to_fail]
    if fatal:
        notes.append(Note(f"{len(fatal):,} failed, whatever the rate", _names(gate, fatal), "bad"))
        notes.append(Note("the first", "; ".join(reversed(fatal[0].reasons)), "bad"))
    misses = [case for case in failed if case.expected_to_fail]
    if misses:
        notes.append(Note(f"{len(misses):,} missed", _names(gate, misses), "warn"))
    return notes


def set_failure_text(gate: GateResult, cases: Sequence[CaseResult]) -> str:
    """Why a set's gate did not pass, with the first few causes and their cases."""
    blamed = [case for case in cases if case.status in ("error", "not_run")]
    if not blamed:
        blamed = [case for case in cases if case.status == "failed"]
    lines = [f"{one_line(gate.name)}: {reason}" for reason in gate.reasons]
    by_cause: dict[str, list[str]] = {}
    for case in blamed:
        by_cause.setdefault(root_cause(_why(case)), []).append(one_line(case.name, 80))
    left_out = len(blamed)
    for cause, names in list(by_cause.items())[:_CAUSES_IN_A_FAILURE]:
        lines.append(f"  {some_of(names)}: {one_line(cause, 160)}")
        left_out -= len(names)
    if left_out:
        lines.append(f"  and {left_out:,} more, in the report")
    return "\n".join(lines)


def as_one_case(gate: GateResult, cases: Sequence[CaseResult]) -> CaseResult:
    """The set in the shape of a case, for the table's columns: all its runs, and its mean figures."""
    arms: dict[Arm, list[RunResult]] = {}
    for case in cases:
        for arm, runs in case.arms.items():
            arms.setdefault(arm, []).extend(runs)
    status = _status(gate, cases)
    return cases[0].model_copy(
        update={
            "name": gate.name,
            "id": gate.id,
            "arms": arms,
            "aggregates": _aggregates(cases),
            "status": status,
            "reasons": gate.reasons,
            "expected_to_fail": gate.expected_to_fail and not any(map(_is_fatal, cases)),
            "tags": sorted({tag for case in cases for tag in case.tags}),
            "threshold": gate.pass_rate.wanted if gate.pass_rate else 1,
        }
    )


def _status(gate: GateResult, cases: Sequence[CaseResult]) -> CaseStatus:
    """The gate's, unless a case fails the session all the same."""
    if any(case.status == "error" for case in cases):
        return "error"
    if any(map(_is_fatal, cases)):
        return "failed"
    return gate.status


def _is_fatal(case: CaseResult) -> bool:
    return case.status == "failed" and not case.expected_to_fail


def _aggregates(cases: Sequence[CaseResult]) -> CaseAggregates:
    totals = suite_aggregates(cases)
    return CaseAggregates(
        score=totals.overall_score,
        pass_rate=totals.overall_pass_rate,
        score_without=_mean(cases, "score_without"),
        delta=totals.mean_delta,
        delta_interval=totals.mean_delta_interval,
        score_against=_mean(cases, "score_against"),
        delta_against=totals.mean_delta_against,
        delta_against_interval=totals.mean_delta_against_interval,
        effect=totals.effect,
        fired_rate=_fired_rate(cases),
        delta_cost_usd=_mean(cases, "delta_cost_usd"),
        delta_tokens=_mean(cases, "delta_tokens"),
        delta_seconds=_mean(cases, "delta_seconds"),
    )


def _mean(cases: Sequence[CaseResult], figure: str) -> float | None:
    values = [getattr(case.aggregates, figure) for case in cases]
    known = [value for value in values if value is not None]
    if not known:
        return None
    return float(sum(known) / len(known))


def _fired_rate(cases: Sequence[CaseResult]) -> float | None:
    fired = tries = 0.0
    for case in cases:
        if case.aggregates.fired_rate is not None:
            fired += case.aggregates.fired_rate * len(measured(case))
            tries += len(measured(case))
    if not tries:
        return None
    return fired / tries


def _percent(share: float) -> str:
    """To a tenth. Nothing is rounded up to 100%."""
    if 0.999 < share < 1:
        return "99.9%"
    return f"{round(100 * share, 1):g}%"


def _names(gate: GateResult, cases: Sequence[CaseResult]) -> str:
    """The first few cases. A function's rows go by their ids, as in `[3], [17]`."""
    function = gate.name.partition("[")[0]
    names = []
    for case in cases[:_NAMES_IN_A_NOTE]:
        name = case.name
        if name.startswith(f"{function}["):
            name = name.removeprefix(function)
        names.append(one_line(name, 36))
    if len(cases) > len(names):
        names.append(f"and {len(cases) - len(names):,} more")
    return ", ".join(names)


def _why(case: CaseResult) -> str:
    """What went wrong in a case: for a miss, what the grader said."""
    notes = failed_grader(case)
    if case.status == "failed" and notes:
        return notes[0].quote
    return "; ".join(case.reasons)
