"""A case for `plugin-eval show`: its prompt, its graders, and each run's verdicts with their reasons."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.report import figures, overview, wording
from pytest_plugin_eval.report.passages import Passage, heading, labelled
from pytest_plugin_eval.report.terminal import scores_line
from pytest_plugin_eval.results.document import CaseResult, GraderResult, RunResult

_STATUS_STYLES = {"passed": "bold green", "failed": "bold red", "error": "bold red"}


def runs_by_label(case: CaseResult) -> dict[str, RunResult]:
    """The case's runs, as in `with-1`. The reference does not number its runs, so they go by their place."""
    runs = {}
    for arm in Arm:
        for place, run in enumerate(case.arms.get(arm, ()), 1):
            runs[f"{arm}-{run.number or place}"] = run
    return runs


def passages(case: CaseResult, origin: Sequence[Passage]) -> Iterator[Passage]:
    """`origin` says which result this is from."""
    title = overview.row_of(case).title
    if case.id:  # the reference gives a case no status
        title += f": {case.status.replace('_', ' ')}"
    yield Passage(title, _STATUS_STYLES.get(case.status, "bold"))
    yield Passage(scores_line(case))
    yield from origin
    for reason in case.reasons:
        yield Passage(reason, "yellow")
    for advisory in case.advisories or ():
        yield from labelled("advice", advisory, "")
    yield from heading("Prompt")
    yield Passage(case.prompt_markdown.strip() or "(none)")
    if case.graders:
        yield from heading("Graders")
    for grader in case.graders:
        yield Passage(f"{grader.name} ({grader.type}, weight {grader.weight:g})", "bold")
        yield Passage(wording.wanted(grader), margin="  ")
    for label, run in runs_by_label(case).items():
        yield from heading(label)
        yield from run_facts(run)
        for verdict in run.graders:
            yield from verdict_passages(verdict)


def run_facts(run: RunResult) -> Iterator[Passage]:
    """Its score and cost, how it ended, and its warnings."""
    parts = ["not measured"]
    if run.score is not None:
        parts = [f"scored {figures.score(run.score)}"]
    if run.started_at:
        parts += [figures.count(run.turns, "turn"), figures.duration(run.duration_seconds)]
        parts.append(_cost(run))
    if run.model:
        parts.append(run.model)
    yield Passage(" · ".join(parts))
    ending = ": ".join(filter(None, [wording.ending(run), wording.ending_detail(run)]))
    if ending:
        yield Passage(ending, "yellow")
    for warning in wording.warnings(run):
        yield Passage(f"warning: {warning}", "yellow")


def verdict_passages(verdict: GraderResult, wanted: str = "") -> Iterator[Passage]:
    """A grader's verdict, its reason, and all that the judge answered."""
    facts = []
    if verdict.error:
        facts.append("no verdict")
    if not verdict.scored:
        facts.append("not scored")
    elif verdict.weight != 1:
        facts.append(f"weight {verdict.weight:g}")
    if verdict.evidence_cut:
        facts.append("the judge saw shortened evidence")
    if wording.earlier_verdict(verdict):
        facts.append(f"regraded: {wording.changed_verdict(verdict)}")
    title = f"{wording.verdict_mark(verdict)} {verdict.name}"
    if facts:
        title += f" ({', '.join(facts)})"
    yield Passage(title, "green" if verdict.passed and not verdict.error else "red")
    if wanted:
        yield from labelled("wanted", wanted, "  ")
    if verdict.explanation:
        yield from labelled("got", verdict.explanation, "  ")
    for number, answer in enumerate(verdict.judge_answers or (), 1):
        yield from labelled(f"vote {number}", answer.strip(), "  ")


def as_text(value: object) -> str:
    """Text as it is, and anything else as JSON."""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


def _cost(run: RunResult) -> str:
    if run.reused_from:
        reused = f"reused from {figures.day(run.reused_from)}"
        if run.original_cost_usd is None:
            return reused
        return f"{reused}, when it cost {figures.money(run.original_cost_usd)}"
    if run.cost_unknown and not run.cost_usd:
        return "cost unknown"
    return figures.money(run.cost_usd, run.cost_unknown)
