"""A comparison of two results, as lines of plain text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.report import figures, usage
from pytest_plugin_eval.report.layout import DEFAULT_COLUMNS, TableRow, grid, join_blocks, table, width, wrap
from pytest_plugin_eval.report.text import one_line
from pytest_plugin_eval.results.comparison import SIGNIFICANCE, Comparison, Pair, is_ours, measured_runs
from pytest_plugin_eval.results.document import CaseResult, Result
from pytest_plugin_eval.results.statistics import mean
from pytest_plugin_eval.results.usage import Usage, extra_usage, usage_with_plugin

_FLIPS = {"broke": "always passed, now always fails", "mended": "always failed, now always passes"}


def comparison_lines(
    comparison: Comparison, before: Result, after: Result, columns: int = DEFAULT_COLUMNS
) -> list[str]:
    """The table of cases, the lists of those that were not compared, and the conclusion."""
    lists = {
        "Now broken": _by_name(comparison.broken),
        "Added, so not compared": comparison.added,
        "Removed, so not compared": comparison.removed,
        "Changed, so not compared": _by_name(comparison.changed),
        "Not measured, so not compared": _by_name(comparison.unmeasured, lead="no measured run "),
        "Take care": list(_caveats(comparison, before, after)),
    }
    blocks = []
    if comparison.pairs:
        blocks.append(_table(comparison.pairs, columns))
    for title, items in lists.items():
        if items:
            block = [f"{title}:"]
            for item in items:
                block += wrap(one_line(item, 500), columns, "  ", "    ")
            blocks.append(block)
    conclusion = []
    for sentence in _conclusion(comparison):
        conclusion += wrap(sentence, columns, rest="  ")
    if comparison.pairs:
        blocks.append(_costs(comparison.pairs, before, after))
    return join_blocks([*blocks, conclusion])


def source_lines(label: str, path: Path, result: Result, columns: int) -> list[str]:
    """Where a result is and when it was made. The path is never broken."""
    place = f"{label} {one_line(str(path), 1000)}"
    moment = f"({figures.moment(result.started_at)})"
    if width(f"{place} {moment}") <= columns:
        return [f"{place} {moment}"]
    return [place, f"{' ' * len(label)} {moment}"]


def measured_cases(result: Result, cases: Iterable[CaseResult]) -> list[CaseResult]:
    """Copies of the cases with only their measured runs. Of the baselines, only that without the plugin."""
    copies = []
    for case in cases:
        arms = {arm: measured_runs(result, case, arm) for arm in (Arm.WITH, Arm.WITHOUT)}
        if any(len(runs) < len(case.arms.get(arm, ())) for arm, runs in arms.items()):
            del arms[Arm.WITHOUT]  # as with Δ, there is no difference between arms that lack runs
        copies.append(case.model_copy(update={"arms": arms}))
    return copies


def _costs(pairs: list[Pair], before: Result, after: Result) -> list[str]:
    """What a mean run of the compared cases used, and how much of that was the plugin's doing."""
    old = measured_cases(before, [pair.cases[0] for pair in pairs])
    new = measured_cases(after, [pair.cases[1] for pair in pairs])
    used_before, used_after = usage_with_plugin(old), usage_with_plugin(new)
    rows = [
        ["IN A RUN", "COST", "TOKENS", "TIME"],
        _cost_row("before", used_before),
        _cost_row("after", used_after),
        _cost_row("change", used_after - used_before, "+"),
    ]
    for side, cases in (("before", old), ("after", new)):
        extra = extra_usage(cases)
        if extra != Usage():
            rows.append(_cost_row(f"what the plugin costs, {side}", extra, "+"))
    return grid(rows, "<>>>")


def _cost_row(title: str, used: Usage, sign: str = "") -> list[str]:
    return [
        title,
        usage.dollars(used.cost_usd, sign),
        usage.tokens(used.tokens, sign),
        usage.seconds(used.seconds, sign),
    ]


def _by_name(remarks: dict[str, str], lead: str = "") -> list[str]:
    return [f"{name}: {lead}{remark}" for name, remark in remarks.items()]


def _table(pairs: list[Pair], columns: int) -> list[str]:
    rows = [TableRow("CASE", ["BEFORE", "AFTER", "CHANGE", "RUNS"])]
    for pair in sorted(pairs, key=lambda pair: round(pair.change, 9)):
        before, after = pair.scores
        cells = [
            figures.score(mean(before)),
            figures.score(mean(after)),
            figures.delta(pair.change),
            f"{len(pair.before)}, {len(pair.after)}",
        ]
        notes = []
        if pair.flip:
            notes.append(_FLIPS[pair.flip])
        rows.append(TableRow(one_line(pair.name, 120), cells, notes))
    return table(rows, ">>>>", columns)


def _conclusion(comparison: Comparison) -> Iterator[str]:
    if comparison.broken:
        yield f"BROKEN: {figures.count(len(comparison.broken), 'case')} can no longer be scored"
    if not comparison.pairs:
        yield "NOTHING COMPARED: no case is the same, and measured, in both results"
        return
    for label, part in comparison.combinations.items():
        yield f"{one_line(label, 120)}: {_verdict(part)}"
    if not comparison.combinations:
        yield _verdict(comparison)
    broke = sum(pair.flip == "broke" for pair in comparison.pairs)
    if broke:
        yield f"Look at the {figures.count(broke, 'case')} that went from always passing to always failing."
    if comparison.conclusion is None:
        yield f"A change counts at p < {SIGNIFICANCE}. Few runs can hide a real one: try more --eval-runs."


def _verdict(comparison: Comparison) -> str:
    p_value = f"p = {min(comparison.p_values):.3g}"
    if min(comparison.p_values) < 0.001:
        p_value = "p < 0.001"
    return " · ".join(
        [
            (comparison.conclusion or "no change detected").upper(),
            figures.count(len(comparison.pairs), "case"),
            f"mean change {figures.delta(comparison.change)}",
            f"one-sided {p_value}",
        ]
    )


def _set_up(result: Result) -> dict[str, list[str | None]]:
    """What may differ between two results, each with its descriptions from best to worst.

    Only our own results know what an alias resolved to, so what was asked for comes second.
    """
    suite = result.suite
    asked_for = {suite.model_override or case.model or "the default" for case in result.cases}
    writer = "claude plugin eval"
    if is_ours(result):
        writer = "plugin-eval"
    return {
        "models": [", ".join(sorted(suite.resolved_models)), ", ".join(sorted(asked_for))],
        "efforts": [", ".join(sorted({case.effort or "the default" for case in result.cases}))],
        "judges": [suite.resolved_judge_model, suite.judge_model or "the default"],
        "grants": [suite.grants],
        "Claude Code versions": [result.claude_version],
        "tools that wrote them": [writer],
    }


def _differences(before: Result, after: Result) -> Iterator[str]:
    """Compare the set-ups, each part by the best description that both results have."""
    set_up_after = _set_up(after)
    for name, descriptions in _set_up(before).items():
        for old, new in zip(descriptions, set_up_after[name], strict=True):
            if old and new:
                if old != new:
                    yield f"The {name} differ: {old} before, {new} after."
                break


def _caveats(comparison: Comparison, before: Result, after: Result) -> Iterator[str]:
    if before.scripted and after.scripted:
        yield "Both results are SCRIPTED, so they say nothing about a real model."
    elif before.scripted or after.scripted:
        side = "before" if before.scripted else "after"
        yield f"Only the result {side} is SCRIPTED: a script and a real model do not compare."
    yield from _differences(before, after)
    for side, result in (("before", before), ("after", after)):
        if result.partial:
            yield f"The result {side} is partial ({result.partial_reason or 'runs are missing'})."
        if result.load_errors:
            yield f"The result {side} has {figures.count(len(result.load_errors), 'load error')}."
        lost = 0
        for case in result.cases:
            lost += len(case.arms.get(Arm.WITH, ())) - len(measured_runs(result, case))
        if lost:
            yield f"Left out {side}: {figures.count(lost, 'run')} with no measurement."
    shared = sum(map(_shared_runs, comparison.pairs))
    if shared:
        yield f"The results share {figures.count(shared, 'run')}, and a run is no new evidence about itself."


def _shared_runs(pair: Pair) -> int:
    """Count the runs that are in both results, as reused ones are."""
    earlier = {run.reused_from or run.started_at for run in pair.before} - {""}
    return sum((run.reused_from or run.started_at) in earlier for run in pair.after)
