"""What a reader should know about one case beside its scores."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.report import figures, wording
from pytest_plugin_eval.report.text import one_line
from pytest_plugin_eval.results.document import CaseResult, RunResult

_MAX_OF_A_KIND = 4
_QUOTE_LENGTH = 240


@dataclass(frozen=True)
class Note:
    """Our words, then a quotation. They are apart so that Markdown can defuse the quotation alone."""

    lead: str
    quote: str = ""
    tone: Literal["bad", "warn", "info"] = "info"

    @property
    def short_quote(self) -> str:
        return one_line(self.quote, _QUOTE_LENGTH)

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.lead, self.short_quote]))


def arms(case: CaseResult) -> list[Arm]:
    """Those that have runs, the with-arm first."""
    return sorted((arm for arm, runs in case.arms.items() if runs), key=lambda arm: arm != Arm.WITH)


def all_runs(case: CaseResult) -> Iterator[tuple[Arm, RunResult]]:
    return ((arm, run) for arm in arms(case) for run in case.arms[arm])


def measured(case: CaseResult, arm: Arm = Arm.WITH) -> list[RunResult]:
    return [run for run in case.arms.get(arm, ()) if run.score is not None]


def run_list(runs: list[tuple[Arm, RunResult]]) -> str:
    """`with-1, with-3`, or a count for each arm when that would be long."""
    if len(runs) <= 3:
        return ", ".join(wording.run_label(arm, run) for arm, run in runs)
    by_arm = Counter(arm for arm, _ in runs)
    return " and ".join(figures.count(number, f"{arm}-arm run") for arm, number in by_arm.items())


def case_notes(case: CaseResult, *, brief: bool = True) -> list[Note]:
    """The most serious first. A `brief` list keeps a few of each kind."""
    endings = [] if case.status in ("skipped", "not_run") else _endings(case)
    kinds = [
        _reasons(case, explained=any(note.tone == "bad" for note in endings)),
        endings,
        _failed_grader(case),
        _about_delta(case),
        [Note("advice", advisory, "warn") for advisory in case.advisories or ()],
        _warnings(case),
        _reuse(case),
    ]
    return [note for kind in kinds for note in (_at_most(kind) if brief else kind)]


def _at_most(notes: list[Note]) -> list[Note]:
    if len(notes) <= _MAX_OF_A_KIND + 1:
        return notes
    return [*notes[:_MAX_OF_A_KIND], Note(f"and {len(notes) - _MAX_OF_A_KIND} more like these")]


def _reasons(case: CaseResult, *, explained: bool) -> list[Note]:
    if case.status in ("skipped", "not_run"):
        return [Note(case.status.replace("_", " "), "; ".join(case.reasons))]
    notes = []
    if case.expected_to_fail:
        notes.append(
            Note("passed, though expected to fail" if case.status == "passed" else "expected to fail")
        )
    if case.status == "error" and explained:
        return notes
    return notes + [Note("", reason, "bad") for reason in case.reasons]


def _endings(case: CaseResult) -> list[Note]:
    groups: dict[tuple[bool, str, str], list[tuple[Arm, RunResult]]] = {}
    for arm, run in all_runs(case):
        if words := wording.ending(run):
            groups.setdefault((run.score is not None, words, wording.ending_detail(run)), []).append(
                (arm, run)
            )
    return [
        Note(f"{run_list(runs)} {words}", detail, "warn")
        if scored
        else Note(f"{run_list(runs)} not measured, {words}", detail, "bad")
        for (scored, words, detail), runs in sorted(groups.items(), key=lambda group: group[0][0])
    ]


def _failed_grader(case: CaseResult) -> list[Note]:
    """The one that cost the with-arm most."""
    runs = measured(case)
    failures = [grader for run in runs for grader in run.graders if wording.verdict(grader) == "failed"]
    if not failures:
        return []
    times = Counter(grader.name for grader in failures)
    worst = max(failures, key=lambda grader: (grader.scored, grader.weight * times[grader.name]))
    lead = f"failed in {times[worst.name]} of {figures.count(len(runs), 'run')}"
    return [Note(lead, f"{worst.name}: {worst.explanation}", "warn")]


def _about_delta(case: CaseResult) -> list[Note]:
    if case.no_delta_because:
        return [Note("no Δ", case.no_delta_because)]
    if case.outside_delta:
        lead = "Δ is not WITH − W/OUT, since it leaves out graders that need the plugin"
        return [Note(lead, ", ".join(case.outside_delta))]
    return []


def _warnings(case: CaseResult) -> list[Note]:
    runs = [run for _, run in all_runs(case)]
    warnings = dict.fromkeys(warning for run in runs for warning in wording.warnings(run))
    cut = dict.fromkeys(grader.name for run in runs for grader in run.graders if grader.evidence_cut)
    notes = [Note("warning", warning, "warn") for warning in warnings]
    if cut:
        notes.append(Note("the judge saw shortened evidence", ", ".join(cut), "warn"))
    return notes


def _reuse(case: CaseResult) -> list[Note]:
    by_day: dict[str, list[tuple[Arm, RunResult]]] = {}
    for arm, run in all_runs(case):
        if run.reused_from:
            by_day.setdefault(figures.day(run.reused_from), []).append((arm, run))
    return [Note(f"{run_list(runs)} reused from {day}") for day, runs in sorted(by_day.items())]
