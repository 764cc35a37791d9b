"""What a reader should know about the suite as a whole."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pytest_plugin_eval.report import figures, wording
from pytest_plugin_eval.report.notes import Note, all_runs
from pytest_plugin_eval.report.overview import case_title, has_several_plugins, status_words
from pytest_plugin_eval.report.routing import Stray, routing
from pytest_plugin_eval.report.text import one_line
from pytest_plugin_eval.results.document import CaseResult, GraderResult, Result, SuiteStatus

SCRIPTED = "a script played the model, so these scores say nothing about a real one"

_PARTIAL_CAUSES = {
    "cost_ceiling": "the cost ceiling was reached",
    "auth_failed": "authentication failed",
    "api_error": "the API failed",
    "interrupted": "it was interrupted",
}


def status(result: Result) -> SuiteStatus:
    if result.status or result.partial:
        return result.status or "partial"
    return "passed" if result.aggregates.cases_passed == result.aggregates.cases_total else "failed"


def tally(result: Result) -> str:
    """`4 of 6 cases passed, 1 failed, 1 error`"""
    counts = Counter(map(status_words, result.cases))
    parts = [f"{counts.pop('passed', 0)} of {figures.count(len(result.cases), 'case')} passed"]
    for words in ("failed", "error", "xfailed", "not run", "skipped"):
        if counts[words]:
            parts.append(
                figures.count(counts[words], words) if words == "error" else f"{counts[words]} {words}"
            )
    return ", ".join(parts)


def caveats(result: Result) -> list[Note]:
    """What limits the trust that the figures deserve."""
    notes = [Note("Failed outside the cases", failure, "bad") for failure in result.other_failures or ()]
    if result.partial:
        cause = _PARTIAL_CAUSES.get(result.partial_reason or "", "runs are missing")
        notes.append(Note(f"Partial, because {cause}", result.partial_detail or "", "warn"))
    bare = [case for case in result.cases if not case.plugins and case.aggregates.score is not None]
    if bare:
        scope = "" if len(bare) == len(result.cases) else f" for {figures.count(len(bare), 'case')}"
        notes.append(
            Note(f"Nothing was loaded{scope}: the scores are those of plain Claude Code", tone="warn")
        )
    ceiling = result.suite.max_cost_usd
    if ceiling is not None and result.cost_usd > ceiling + 1e-9:
        over = f"{figures.money(result.cost_usd - ceiling)} over the ceiling of {figures.money(ceiling)}"
        notes.append(Note(f"Spent {over}, since runs that have started are allowed to finish", tone="warn"))
    if result.cost_unknown:
        notes.append(Note("The full cost is unknown, since a model has no known price", tone="warn"))
    if result.regraded:
        changed = sum(map(_was_changed, (grader for case in result.cases for _, grader in _verdicts(case))))
        notes.append(Note(f"Stored runs were graded again, and {figures.count(changed, 'verdict')} changed"))
    elif reused := [run for case in result.cases for _, run in all_runs(case) if run.reused_from]:
        paid = sum(run.original_cost_usd or 0 for run in reused)
        saving = f", which saved {figures.money(paid)}" if paid else ""
        notes.append(Note(f"{figures.count(len(reused), 'run')} reused{saving}"))
    return notes


@dataclass(frozen=True)
class Finding:
    title: str
    items: list[str]  # each is one plain line, and may quote users or models
    tone: Literal["bad", "warn", "info"] = "info"


def findings(result: Result) -> list[Finding]:
    several = has_several_plugins(result)
    cases = [(case_title(case, several), case) for case in result.cases]
    load_errors = [
        one_line(f"{problem.file}{f':{problem.line}' if problem.line else ''}: {problem.message}", 500)
        for problem in result.load_errors
    ]
    plugins = [one_line(f"{each.name}: {each.problem}", 500) for each in result.suite.plugins if each.problem]
    every = [
        Finding("Did not load", load_errors + plugins, "bad"),
        Finding("Verdicts that changed", [line for pair in cases for line in _changes(*pair)], "warn"),
        Finding("Split votes", [line for pair in cases for line in _splits(*pair)], "warn"),
        Finding("Pass just as well without the plugin", [title for title, case in cases if _no_better(case)]),
    ]
    return [finding for finding in every if finding.items]


def routing_findings(result: Result) -> list[Finding]:
    found = routing(result)
    every = {"Missed prompts": found.missed, "Misrouted prompts": found.misrouted} if found else {}
    return [Finding(title, list(map(_stray, strays)), "warn") for title, strays in every.items() if strays]


def _stray(stray: Stray) -> str:
    return f'"{one_line(stray.prompt, 160)}": wanted {stray.wanted}, got {stray.went}'


def _verdicts(case: CaseResult) -> Iterator[tuple[str, GraderResult]]:
    return ((wording.run_label(arm, run), grader) for arm, run in all_runs(case) for grader in run.graders)


def _was_changed(grader: GraderResult) -> bool:
    return not grader.error and grader.previously_passed not in (None, grader.passed)


def _changes(title: str, case: CaseResult) -> Iterator[str]:
    runs: dict[tuple[str, bool], list[str]] = {}
    for label, grader in _verdicts(case):
        if _was_changed(grader):
            runs.setdefault((grader.name, grader.passed), []).append(label)
    for (name, passed), labels in runs.items():
        change = f"{wording.vote(not passed)} → {wording.vote(passed)}"
        yield one_line(f"{title}: {name} {change} in {', '.join(labels)}", 400)


def _splits(title: str, case: CaseResult) -> Iterator[str]:
    runs: dict[str, list[str]] = {}
    for label, grader in _verdicts(case):
        if wording.is_split(grader):
            votes = " ".join(map(wording.vote, grader.judge_votes or ()))
            runs.setdefault(grader.name, []).append(f"{label} ({votes})")
    for name, labels in runs.items():
        yield one_line(f"{title}: {name} in {', '.join(labels)}", 400)


def _no_better(case: CaseResult) -> bool:
    return case.status == "passed" and case.aggregates.delta is not None and case.aggregates.delta < 1e-9
