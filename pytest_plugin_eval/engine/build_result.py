"""Makes the result document from the ledger's records and from what pytest reported. It changes neither."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from pytest_plugin_eval.engine.records import CaseRecord, RunRecord, SessionRecord
from pytest_plugin_eval.host.redaction import redact_message
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError, PartialReason
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.model.trace import Tokens, chosen_skill
from pytest_plugin_eval.report.notes import all_runs
from pytest_plugin_eval.results.combinations import combination_results
from pytest_plugin_eval.results.coverage import PluginUse, add_up
from pytest_plugin_eval.results.document import (
    CaseAggregates,
    CaseResult,
    ExampleResult,
    GateResult,
    LoadProblem,
    Result,
    RunResult,
    SuiteInfo,
    SuiteStatus,
    TokenCounts,
)
from pytest_plugin_eval.results.gaps import NOT_SELECTED
from pytest_plugin_eval.results.scoring import conclude, run_score, scored_runs, suite_aggregates
from pytest_plugin_eval.results.sets import cases_by_set, conclude_set, is_tolerated_miss
from pytest_plugin_eval.results.usage import with_extra_usage
from pytest_plugin_eval.settings import Settings

_MAX_TESTS_NAMED = 3
_GRAVEST_FIRST: tuple[PartialReason, ...] = ("auth_failed", "api_error", "cost_ceiling", "interrupted")


@dataclass
class Reported:
    """What pytest's reports say and the ledger does not know. Keys are node ids, and values are causes."""

    failed_tests: list[str] = field(default_factory=list)  # those that are no cases
    failed_cases: dict[str, str] = field(default_factory=dict)
    cases_in_error: set[str] = field(default_factory=set)  # those of the failed cases that are an ERROR
    failed_teardowns: dict[str, str] = field(default_factory=dict)
    skipped_cases: set[str] = field(default_factory=set)
    xfailed_cases: set[str] = field(default_factory=set)
    gates: dict[str, GateResult] = field(default_factory=dict)  # with the status that pytest gave each


def run_result(run: RunRecord) -> RunResult:
    """A run as the document shows it. It has a score unless it has a failure."""
    fields: dict[str, object] = {"number": run.slot.number}
    if run.failure:
        fields.update(ending=run.failure.ending, error=run.failure.message)
    else:
        score = run_score(run.description.graders)
        fields.update(score=float(score), passed=score == 1)
    if run.location:
        fields.update(trace_path=run.location.trace_path, evidence_dir=run.location.evidence_dir)
    if run.spending:
        fields.update(
            cost_usd=run.spending.usd,
            judge_cost_usd=run.spending.judge_usd,
            tokens=TokenCounts(**asdict(run.spending.tokens)),
            cost_unknown=run.spending.unknown or None,
        )
    return run.description.model_copy(update=fields)


def case_result(case: CaseRecord, runs: Mapping[Slot, RunRecord]) -> CaseResult:
    """A case as the document shows it, as far as its runs have got."""
    arms: dict[Arm, list[RunResult]] = {arm: [] for arm in case.arms}
    for slot in case.slots:
        arms[slot.arm].append(run_result(runs.get(slot) or _never_made(slot, case)))
    result = case.description.model_copy(update={"arms": arms})
    if case.load_errors:
        return result
    result = conclude(_with_chosen_skills(result, case.own_skills), case.bar)
    result = result.model_copy(update={"aggregates": with_extra_usage(result.aggregates, [result])})
    if is_tolerated_miss(result, case.bar):
        return result.model_copy(update={"expected_to_fail": True})
    return result


def build_result(
    session: SessionRecord,
    reported: Reported,
    settings: Settings,
    suite: SuiteInfo,
    *,
    started_at: str,
    seconds: float,
    signalled: bool,
) -> Result:
    """The whole document. `suite` has the fields that come from the command line."""
    cases = []
    as_judged = []  # what the gates saw, before a mark such as a strict xfail changed a status
    # By folder, so that the order is the same however pytest was told to shuffle.
    for record in sorted(session.plan.cases, key=lambda case: os.fsencode(case.description.dir)):
        case = case_result(record, session.runs)
        as_judged.append(case)
        cases.append(_as_pytest_reported(case, record, reported))
    load_errors: list[LoadProblem] = []
    for record in session.plan.cases:
        load_errors += record.load_errors
    runs = []
    for case in cases:
        for of_arm in case.arms.values():
            runs += of_arm
    runs += map(run_result, session.fixture_runs)

    uses: list[PluginUse] = []
    for run in session.runs.values():
        uses += run.used
    coverage, coverage_unknown = add_up(uses)

    reason, detail = _why_partial(runs, signalled=signalled)
    if reason and session.stopped_by:
        detail = session.stopped_by.message
    gates = _gates(session.plan.gates, as_judged, reported)
    result = Result(
        claude_version=session.plan.claude_version,
        started_at=started_at,
        duration_seconds=round(seconds),
        cost_usd=session.spending.usd,
        partial=reason is not None,
        partial_reason=reason,
        suite=_completed(suite, session, runs),
        cases=cases,
        aggregates=with_extra_usage(suite_aggregates(cases), cases),
        combinations=combination_results(cases, settings.combinations) or None,
        status="partial" if reason else _status(cases, gates),
        partial_detail=detail,
        scripted=settings.scripted,
        regraded=settings.regrade or None,
        cost_unknown=session.spending.unknown or None,
        tokens=TokenCounts(**asdict(session.spending.tokens)),
        load_errors=load_errors,
        grader_examples=_examples(session) or None,
        gates=gates,
        coverage=coverage,
        coverage_unknown=coverage_unknown or None,
    )
    if reported.failed_tests:
        return with_other_failures(result, [_first_few(reported.failed_tests)])
    return result


def with_other_failures(result: Result, failures: Sequence[str]) -> Result:
    """A copy that also says what else failed the session, so that no output says that it passed."""
    other_failures = [*(result.other_failures or ()), *map(redact_message, failures)]
    status = "partial" if result.partial else "failed"
    return result.model_copy(update={"other_failures": other_failures, "status": status})


def part_of(result: Result, cases: list[CaseResult]) -> Result:
    """The result as if the session had only these cases, such as those of one model."""
    if len(cases) == len(result.cases):
        return result
    runs = [run for case in cases for _, run in all_runs(case)]
    sets = cases_by_set(cases)
    gates = [gate for gate in result.gates if gate.id in sets]
    reason, detail = _why_partial(runs, signalled=False)
    tokens = Tokens()
    for run in runs:
        if run.tokens:
            tokens += Tokens(**run.tokens.model_dump())
    return result.model_copy(
        update={
            "cases": cases,
            "gates": gates,
            "aggregates": with_extra_usage(suite_aggregates(cases), cases),
            "combinations": None,
            "cost_usd": sum(run.cost_usd for run in runs),
            "tokens": TokenCounts(**asdict(tokens)),
            "partial": reason is not None,
            "partial_reason": reason,
            "partial_detail": detail,
            "status": "partial" if reason else _status(cases, gates),
        }
    )


def _gates(
    planned: Sequence[GateResult], cases: Sequence[CaseResult], reported: Reported
) -> list[GateResult]:
    """Each gate with the figures of its set, if it has one. If pytest reported it, that status stands."""
    sets = cases_by_set(cases)
    gates = []
    for gate in planned:
        concluded = gate
        if gate.pass_rate:
            concluded = conclude_set(gate, sets[gate.id])
        seen = reported.gates.get(gate.id)
        if seen and seen.status == concluded.status:
            concluded = concluded.model_copy(update={"expected_to_fail": seen.expected_to_fail})
        elif seen:
            reasons = redact_message(seen.reasons)
            concluded = seen.model_copy(update={"pass_rate": concluded.pass_rate, "reasons": reasons})
        gates.append(concluded)
    return gates


def _examples(session: SessionRecord) -> list[ExampleResult]:
    """The last result of each example, in an order that does not depend on the workers."""
    by_id = {run.example.id: run.example for run in session.fixture_runs if run.example}
    return [by_id[each] for each in sorted(by_id)]


def _never_made(slot: Slot, case: CaseRecord) -> RunRecord:
    if slot in case.selected_slots:
        return RunRecord(slot=slot, failure=NotMeasuredError(Ending.INTERRUPTED, "not started"))
    return RunRecord(slot=slot, failure=NotMeasuredError(Ending.SKIPPED, NOT_SELECTED))


def _with_chosen_skills(case: CaseResult, own_skills: Sequence[str]) -> CaseResult:
    """Add how often the plugin's skills fired and, for a routing case, where each run went."""
    runs = scored_runs(case, Arm.WITH)
    fields: dict[str, object] = {}
    if case.route:
        awaited = case.route.skill if case.source == "trigger_eval" else None
        chosen = [chosen_skill(run.invoked or run.skills, own_skills, awaited) for run in runs]
        fields["route"] = case.route.model_copy(update={"chosen": chosen})
    if runs and own_skills:
        fired = [run for run in runs if case.agent or chosen_skill(run.invoked or run.skills, own_skills)]
        fields["aggregates"] = CaseAggregates(fired_rate=len(fired) / len(runs))
    return case.model_copy(update=fields)


def _as_pytest_reported(case: CaseResult, record: CaseRecord, reported: Reported) -> CaseResult:
    """Marks and fixtures can change a case's outcome after its runs. The document agrees with pytest."""
    if case.id in reported.xfailed_cases:
        case = case.model_copy(update={"expected_to_fail": True})
    elif case.id in reported.failed_cases:  # as a set's miss does under --runxfail
        case = case.model_copy(update={"expected_to_fail": None})
    if case.id in reported.failed_teardowns:
        return _with_failed_teardown(case, record, f"teardown failed: {reported.failed_teardowns[case.id]}")
    if case.id in reported.cases_in_error and case.status != "error":  # as when it crashes two workers
        reasons = [*case.reasons, reported.failed_cases[case.id]]
        return case.model_copy(update={"status": "error", "reasons": reasons, "expected_to_fail": None})
    if case.id in reported.failed_cases and case.status in ("passed", "skipped"):  # as by a strict xfail
        return case.model_copy(update={"status": "failed", "reasons": [reported.failed_cases[case.id]]})
    if case.id in reported.skipped_cases and not case.arms[Arm.WITH]:  # it has a skip mark, and did not load
        return case.model_copy(update={"status": "skipped"})
    return case


def _with_failed_teardown(case: CaseResult, record: CaseRecord, cause: str) -> CaseResult:
    """The fixture served several runs. As pytest does, blame the last one."""
    scored = scored_runs(case, Arm.WITH)
    if not scored:
        return case.model_copy(update={"status": "error", "reasons": [*case.reasons, cause]})
    last = scored[-1]
    runs = list(case.arms[Arm.WITH])
    runs[last.number - 1] = last.model_copy(
        update={"score": None, "passed": False, "ending": Ending.BROKEN, "error": cause}
    )
    return conclude(case.model_copy(update={"arms": {**case.arms, Arm.WITH: runs}}), record.bar)


def _why_partial(runs: Sequence[RunResult], *, signalled: bool) -> tuple[PartialReason | None, str | None]:
    """The gravest reason for which runs are missing, and the error of the first such run."""
    errors: dict[PartialReason, str | None] = {}
    for run in runs:
        if run.ending.partial_reason:
            errors.setdefault(run.ending.partial_reason, run.error)
    if signalled:
        return "interrupted", errors.get("interrupted") or "interrupted"
    for reason in _GRAVEST_FIRST:
        if reason in errors:
            return reason, errors[reason] or reason
    return None, None


def _completed(suite: SuiteInfo, session: SessionRecord, runs: Sequence[RunResult]) -> SuiteInfo:
    is_ablated = any(Arm.WITHOUT in case.arms for case in session.plan.cases)
    return suite.model_copy(
        update={
            "ablation": "with-without" if is_ablated else "none",
            "plugins": list(session.plan.plugins),
            "resolved_models": sorted({run.model for run in runs if run.model}),
            "resolved_judge_model": session.judge_model,
        }
    )


def _status(cases: Sequence[CaseResult], gates: Sequence[GateResult]) -> SuiteStatus:
    tests: list[CaseResult | GateResult] = [*cases, *gates]
    for test in tests:
        if test.status == "error" or (test.status == "failed" and not test.expected_to_fail):
            return "failed"
    if {case.status for case in cases} == {"skipped"}:
        return "skipped"
    return "passed"


def _first_few(tests: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(tests))
    named = distinct[:_MAX_TESTS_NAMED]
    if len(distinct) > len(named):
        named.append(f"and {len(distinct) - len(named)} more")
    return ", ".join(named)
