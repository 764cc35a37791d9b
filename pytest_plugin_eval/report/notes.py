"""What a reader should know about one case beside its scores."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.report import figures, replies, wording
from pytest_plugin_eval.report.text import one_line
from pytest_plugin_eval.results.chances import graders_met_by_plugin_text
from pytest_plugin_eval.results.document import CaseResult, RunResult

_MAX_OF_A_KIND = 4
_QUOTE_LENGTH = 240
_MISSED_GATE = re.compile(r"score |Δ |required: |require-fired: ")
_BELOW_THRESHOLD = re.compile(r"score \S+ is (below|not above) the threshold ")


@dataclass(frozen=True)
class Note:
    """Our words, then a quotation. They are apart so that Markdown can defuse the quotation alone."""

    lead: str
    quote: str = ""
    tone: Literal["bad", "warn", "info"] = "info"
    # The lead without its runs. Notes with a topic can be told once for all the cases that have them.
    topic: str = ""

    @property
    def short_quote(self) -> str:
        return one_line(self.quote, _QUOTE_LENGTH)

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.lead, self.short_quote]))


def arms(case: CaseResult) -> list[Arm]:
    """The arms that have runs, the with-arm first."""
    return [arm for arm in Arm if case.arms.get(arm)]


def all_runs(case: CaseResult) -> Iterator[tuple[Arm, RunResult]]:
    """Each run of the case, with its arm."""
    for arm in arms(case):
        for run in case.arms[arm]:
            yield arm, run


def measured(case: CaseResult, arm: Arm = Arm.WITH) -> list[RunResult]:
    """The arm's runs that have a score."""
    return [run for run in case.arms.get(arm, ()) if run.score is not None]


def did_not_load(case: CaseResult) -> bool:
    """Whether an error in its files kept the case from having any run."""
    return case.status == "error" and not arms(case)


def run_list(runs: list[tuple[Arm, RunResult]]) -> str:
    """`with-1, with-3`, or a count for each arm when that would be long."""
    if len(runs) <= 3:
        return ", ".join(wording.run_label(arm, run) for arm, run in runs)
    by_arm = Counter(arm for arm, _ in runs)
    return " and ".join(figures.count(number, f"{arm}-arm run") for arm, number in by_arm.items())


def case_notes(case: CaseResult, *, brief: bool = True) -> list[Note]:
    """All the notes on a case, the most serious first.

    A `brief` list is for a row of the table. It keeps a few notes of each kind, and gives the cause of a low
    score in place of the threshold.
    """
    endings = []
    if case.status not in ("skipped", "not_run"):
        endings = _endings(case)
    reasons = _reasons(case, explained=any(note.tone == "bad" for note in endings))
    grader = failed_grader(case)
    if brief and (grader or endings):
        reasons = [note for note in reasons if not _BELOW_THRESHOLD.match(note.quote)]
    kinds = [
        reasons,
        endings,
        grader,
        _different_replies(case),
        _about_delta(case),
        [Note("advice", advisory, "warn", "advice") for advisory in case.advisories or ()],
        _warnings(case),
        _reuse(case),
    ]
    notes = []
    for kind in kinds:
        if brief:
            notes += _at_most(kind)
        else:
            notes += kind
    return notes


def _at_most(notes: list[Note]) -> list[Note]:
    if len(notes) <= _MAX_OF_A_KIND + 1:
        return notes
    return [*notes[:_MAX_OF_A_KIND], Note(f"and {len(notes) - _MAX_OF_A_KIND} more like these")]


def _reasons(case: CaseResult, *, explained: bool) -> list[Note]:
    if case.status in ("skipped", "not_run"):
        words = case.status.replace("_", " ")
        return [Note(words, "; ".join(case.reasons), topic=words)]
    notes = []
    if case.expected_to_fail and case.status == "passed":
        notes.append(Note("passed, though expected to fail"))
    elif case.expected_to_fail and case.set_id:
        notes.append(Note("a miss, which counts against its set's pass_rate"))
    elif case.expected_to_fail:
        notes.append(Note("expected to fail"))
    if case.status == "error" and explained:
        return notes
    for reason in case.reasons:
        if case.status == "error" and case.no_delta_because and reason.endswith(case.no_delta_because):
            notes.append(Note("min_delta cannot be checked", tone="bad"))  # the note on Δ says why
        elif _MISSED_GATE.match(reason):
            notes.append(Note("", reason, "bad"))
        else:  # such as a tool that was not granted, which many cases may share
            notes.append(Note("", reason, "bad", case.status))
    return notes


def _endings(case: CaseResult) -> list[Note]:
    """A note for each unusual way in which runs ended. Runs that were not measured come first."""
    groups: dict[tuple[bool, str, str], list[tuple[Arm, RunResult]]] = {}
    for arm, run in all_runs(case):
        words = wording.ending(run)
        if words:
            key = (run.score is not None, words, wording.ending_detail(run))
            groups.setdefault(key, []).append((arm, run))
    unmeasured, scored = [], []
    for (has_score, words, detail), runs in groups.items():
        if has_score:
            scored.append(Note(f"{run_list(runs)} {words}", detail, "warn", words))
        else:
            topic = f"not measured, {words}"
            unmeasured.append(Note(f"{run_list(runs)} {topic}", detail, "bad", topic))
    return unmeasured + scored


def failed_grader(case: CaseResult) -> list[Note]:
    """A note on the grader that cost the with-arm most."""
    runs = measured(case)
    failures = []
    for run in runs:
        for grader in run.graders:
            if not grader.passed and not grader.error:
                failures.append(grader)
    if not failures:
        return []
    lost: dict[str, float] = defaultdict(float)
    for grader in failures:
        lost[grader.name] += grader.weight * (1 - grader.credit)
    worst = max(failures, key=lambda grader: (grader.scored, lost[grader.name], -grader.credit))
    of_worst = [grader for grader in failures if grader.name == worst.name]
    outcome = "failed"
    if any(grader.credit for grader in of_worst):
        outcome = "below full marks"
    lead = f"{outcome} in {len(of_worst)} of {figures.count(len(runs), 'run')}"
    return [Note(lead, f"{worst.name}: {worst.explanation}", "warn")]


def _about_delta(case: CaseResult) -> list[Note]:
    if case.no_delta_because:
        return [Note("no Δ", case.no_delta_because, topic="no Δ")]
    notes = []
    for why, names in (
        ("leaves out graders that need the plugin", case.outside_delta),
        ("leaves out the checks for the plugin's parts in these graders", case.partly_in_delta),
        ("gives no credit for a match in a skill's or hook's own text", graders_met_by_plugin_text(case)),
    ):
        if names:
            lead = f"Δ is not WITH − W/OUT, since it {why}"
            notes.append(Note(lead, ", ".join(names), topic=lead))
    return notes


def _different_replies(case: CaseResult) -> list[Note]:
    difference = replies.difference(case)
    if difference is None:
        return []
    return [Note("the arms got different set replies", difference, "warn")]


def _warnings(case: CaseResult) -> list[Note]:
    warnings: list[str] = []
    cut = []
    for _, run in all_runs(case):
        warnings += wording.warnings(run)
        for grader in run.graders:
            if grader.evidence_cut:
                cut.append(grader.name)
    notes = [Note("warning", warning, "warn", "warning") for warning in dict.fromkeys(warnings)]
    if cut:
        lead = "the judge saw shortened evidence"
        notes.append(Note(lead, ", ".join(dict.fromkeys(cut)), "warn", lead))
    return notes


def _reuse(case: CaseResult) -> list[Note]:
    by_day: dict[str, list[tuple[Arm, RunResult]]] = {}
    for arm, run in all_runs(case):
        if run.reused_from:
            by_day.setdefault(figures.day(run.reused_from), []).append((arm, run))
    notes = []
    for day in sorted(by_day):
        notes.append(Note(f"{run_list(by_day[day])} reused from {day}", topic=f"runs reused from {day}"))
    return notes
