"""What a reader should know about the suite as a whole."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.report import figures, usage, wording
from pytest_plugin_eval.report.coverage import coverage_lines
from pytest_plugin_eval.report.examples import agreement, agreement_lines
from pytest_plugin_eval.report.notes import Note, all_runs
from pytest_plugin_eval.report.overview import case_title, has_several_plugins, rows, status_words
from pytest_plugin_eval.report.panels import split_panels
from pytest_plugin_eval.report.routing import Stray, routing
from pytest_plugin_eval.report.text import one_line
from pytest_plugin_eval.results.document import CaseResult, GraderResult, Result, SuiteStatus

DID_NOT_LOAD = "Did not load"
SCRIPTED = "a script played the model, so scores say nothing about a real one"
HOW_TO_RESUME = (
    "Every run that finished is kept. To run only what is missing, run the same command with --eval-reuse all"
)

_ROUNDING = 1e-9
_NO_PRICE = "a model has no known price"
_PARTIAL_CAUSES = {
    "cost_ceiling": "the cost ceiling was reached",
    "auth_failed": "authentication failed",
    "api_error": "the API failed",
    "interrupted": "it was interrupted",
}


def status(result: Result) -> SuiteStatus:
    """The suite's status. It is worked out for a result that the reference wrote, which has none."""
    if result.status:
        return result.status
    if result.partial:
        return "partial"
    if result.aggregates.cases_passed == result.aggregates.cases_total:
        return "passed"
    return "failed"


def tally(result: Result) -> str:
    """Count the cases by status, as in `4 of 6 cases passed, 1 failed, 1 error`."""
    if result.grader_examples and not result.cases:
        return f"graders {agreement(result.grader_examples)}"
    counts = Counter(map(status_words, result.cases))
    parts = [f"{counts['passed']} of {figures.count(len(result.cases), 'case')} passed"]
    for words in ("failed", "error", "xfailed", "not run", "skipped"):
        if not counts[words]:
            continue
        if words == "error":
            parts.append(figures.count(counts[words], words))
        else:
            parts.append(f"{counts[words]} {words}")
    if not result.gates:
        return ", ".join(parts)
    passed = [gate for gate in result.gates if gate.status == "passed"]
    return f"{', '.join(parts)}; {len(passed)} of {figures.count(len(result.gates), 'gate')} passed"


def caveats(result: Result) -> list[Note]:
    """Notes on what limits the trust that the figures deserve."""
    notes = []
    for failure in result.other_failures or ():
        notes.append(Note("Failed outside the cases", failure, "bad"))
    if result.partial:
        cause = _PARTIAL_CAUSES.get(result.partial_reason or "", "runs are missing")
        detail = result.partial_detail or ""
        if detail == result.partial_reason:
            detail = ""
        notes.append(Note(f"Partial, because {cause}", detail, "warn"))
    bare = [case for case in result.cases if not case.plugins and case.aggregates.score is not None]
    if bare:
        lead = "Nothing was loaded"
        if len(bare) < len(result.cases):
            lead += f" for {figures.count(len(bare), 'case')}"
        notes.append(Note(f"{lead}: the scores are those of plain Claude Code", tone="warn"))
    ceiling = result.suite.max_cost_usd
    if ceiling is not None and result.cost_usd > ceiling + 1e-9:
        over = f"{figures.money(result.cost_usd - ceiling)} over the ceiling of {figures.money(ceiling)}"
        notes.append(Note(f"Spent {over}, since runs that have started are allowed to finish", tone="warn"))
    if result.cost_unknown:
        notes.append(Note(f"The full cost is unknown, since {_why_cost_is_unknown(result)}", tone="warn"))
    plugin_cost = usage.what_the_plugin_costs(result.cases)
    if plugin_cost:
        notes.append(Note(plugin_cost))
    if result.regraded:
        return [*notes, _about_regrading(result)]
    return notes + _about_reuse(result)


def _why_cost_is_unknown(result: Result) -> str:
    causes = set()
    for case in result.cases:
        for _, run in all_runs(case):
            if not run.cost_unknown:
                continue
            # A run that was lost with its worker never reported, so it has no start.
            if run.ending is Ending.INTERRUPTED and not run.started_at:
                causes.add("a run was lost before it reported its cost")
            else:
                causes.add(_NO_PRICE)
    return " and ".join(sorted(causes)) or _NO_PRICE


def _about_regrading(result: Result) -> Note:
    changed = 0
    for case in result.cases:
        for _, grader in _verdicts(case):
            if _was_changed(grader):
                changed += 1
    return Note(f"Stored runs were graded again, and {figures.count(changed, 'verdict')} changed")


def _about_reuse(result: Result) -> list[Note]:
    first_costs = []
    for case in result.cases:
        for _, run in all_runs(case):
            if run.reused_from:
                first_costs.append(run.original_cost_usd or 0)
    if not first_costs:
        return []
    lead = f"{figures.count(len(first_costs), 'run')} reused"
    if any(first_costs):
        lead += f", which saved {figures.money(sum(first_costs))}"
    return [Note(lead)]


@dataclass(frozen=True)
class Finding:
    """A titled list that follows the table of cases."""

    title: str
    items: list[str]  # each is one plain line, and may quote users or models
    tone: Literal["bad", "warn", "info"] = "info"
    # For each item, its case and the label of a run or "". It is empty for a list that is not of cases.
    places: list[tuple[CaseResult, str]] = field(default_factory=list)

    def add(self, item: str, case: CaseResult, run_label: str = "") -> None:
        self.items.append(one_line(item, 400))
        self.places.append((case, run_label))


def findings(result: Result) -> list[Finding]:
    """The lists that have something in them, the most serious first."""
    several = has_several_plugins(result)
    changes = Finding("Verdicts that changed", [], "warn")
    splits = Finding("Split votes", [], "warn")
    for case in result.cases:
        title = case_title(case, several)
        _add_changes(changes, title, case)
        _add_splits(splits, title, case)
    worse = Finding("Pass, but score lower with the plugin", [], "warn")
    no_better = Finding("Pass just as well without the plugin", [])
    for row in rows(result):
        gain = _gain_of_a_pass(row.case)
        if gain is not None and gain < -_ROUNDING:
            worse.add(row.title, row.case)
        elif gain is not None and gain < _ROUNDING:
            no_better.add(row.title, row.case)
    every = [
        Finding(DID_NOT_LOAD, _load_errors(result), "bad"),
        _gate_tests(result),
        Finding("Graders on their examples", agreement_lines(result.grader_examples or ())),
        changes,
        splits,
        worse,
        no_better,
        Finding("Not used by any run", coverage_lines(result)),
    ]
    return [finding for finding in every if finding.items]


def routing_findings(result: Result) -> list[Finding]:
    """The lists of routing prompts that went astray."""
    found = routing(result)
    if found is None:
        return []
    lists = []
    for title, strays in (("Missed prompts", found.missed), ("Misrouted prompts", found.misrouted)):
        finding = Finding(title, [], "warn")
        for stray in strays:
            finding.add(_stray(stray), stray.case)
        if strays:
            lists.append(finding)
    return lists


def _gate_tests(result: Result) -> Finding:
    """The gates that have no row in the table, as a set's gate has."""
    gates = [gate for gate in result.gates if not gate.pass_rate]
    lines = []
    for gate in gates:
        line = f"{wording.STATUS_MARKS[gate.status]} {gate.name} {status_words(gate)}"
        lines.append(one_line(": ".join([line, *gate.reasons]), 400))
    if any(status_words(gate) in ("failed", "error") for gate in gates):
        return Finding("Gates", lines, "bad")
    return Finding("Gates", lines)


def _load_errors(result: Result) -> list[str]:
    lines = []
    for problem in result.load_errors:
        place = problem.file
        if problem.line:
            place += f":{problem.line}"
        lines.append(one_line(f"{place}: {problem.message}", 500))
    for plugin in result.suite.plugins:
        if plugin.problem:
            lines.append(one_line(f"{plugin.name}: {plugin.problem}", 500))
    return list(dict.fromkeys(lines))  # the rows of one function share their mistakes


def _stray(stray: Stray) -> str:
    return f'"{one_line(stray.prompt, 160)}": wanted {stray.wanted}, got {stray.went}'


def _verdicts(case: CaseResult) -> Iterator[tuple[str, GraderResult]]:
    """Each grader's verdict on each run of the case, with the run's label."""
    for arm, run in all_runs(case):
        for grader in run.graders:
            yield wording.run_label(arm, run), grader


def _was_changed(grader: GraderResult) -> bool:
    return bool(wording.earlier_verdict(grader))


def _add_changes(changes: Finding, title: str, case: CaseResult) -> None:
    runs: dict[tuple[str, str], list[str]] = {}
    for label, grader in _verdicts(case):
        if _was_changed(grader):
            runs.setdefault((grader.name, wording.changed_verdict(grader)), []).append(label)
    for (name, change), labels in runs.items():
        changes.add(f"{title}: {name} {change} in {', '.join(labels)}", case, labels[0])


def _add_splits(splits: Finding, title: str, case: CaseResult) -> None:
    runs: dict[str, dict[str, str]] = {}  # by grader and run, the votes
    for label, grader in _verdicts(case):
        split = [" ".join(map(wording.vote, votes)) for votes in split_panels(grader)]
        if split:
            runs.setdefault(grader.name, {})[label] = "; ".join(split)
    for name, by_run in runs.items():
        listed = ", ".join(f"{label} ({votes})" for label, votes in by_run.items())
        splits.add(f"{title}: {name} in {listed}", case, next(iter(by_run)))


def _gain_of_a_pass(case: CaseResult) -> float | None:
    """What the plugin adds to a case that passed. None if it did not pass, or has no Δ."""
    totals = case.aggregates
    if case.status != "passed" or totals.delta is None:
        return None
    if abs(totals.delta) < _ROUNDING and totals.score is not None and totals.score_without is not None:
        return totals.score - totals.score_without  # on graders that Δ leaves out, the arms may still differ
    return totals.delta
