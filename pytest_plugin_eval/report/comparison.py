"""A comparison of two results, as lines of plain text."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.report import figures
from pytest_plugin_eval.report.text import grid, one_line, wrap
from pytest_plugin_eval.results.comparison import SIGNIFICANCE, Comparison, Pair, is_ours, measured_runs
from pytest_plugin_eval.results.document import Result
from pytest_plugin_eval.results.statistics import mean

_COLUMNS = 100
_FLIPS = {"broke": "always passed, now always fails", "mended": "always failed, now always passes", None: ""}


def comparison_lines(comparison: Comparison, before: Result, after: Result) -> list[str]:
    lists = {
        "Now broken": [f"{name}: {cause}" for name, cause in comparison.broken.items()],
        "Added, so not compared": comparison.added,
        "Removed, so not compared": comparison.removed,
        "Changed, so not compared": [f"{name}: {what}" for name, what in comparison.changed.items()],
        "Not measured, so not compared": [
            f"{name}: no measured run {side}" for name, side in comparison.unmeasured.items()
        ],
        "Take care": list(_caveats(comparison, before, after)),
    }
    blocks = [_table(comparison.pairs)] if comparison.pairs else []
    for title, items in lists.items():
        lines = [line for item in items for line in wrap(one_line(item, 500), _COLUMNS, "  ", "    ")]
        blocks += [[f"{title}:", *lines]] if lines else []
    blocks.append([line for sentence in _conclusion(comparison) for line in wrap(sentence, _COLUMNS)])
    return [line for block in blocks for line in ["", *block]][1:]


def _table(pairs: list[Pair]) -> list[str]:
    rows = [
        [
            one_line(pair.name, 120),
            *(figures.score(mean(scores)) for scores in pair.scores),
            figures.delta(pair.change),
            f"{len(pair.before)}, {len(pair.after)}",
            _FLIPS[pair.flip],
        ]
        for pair in sorted(pairs, key=lambda pair: round(pair.change, 9))
    ]
    return grid([["CASE", "BEFORE", "AFTER", "CHANGE", "RUNS", "NOTES"], *rows], "<>>>><")


def _conclusion(comparison: Comparison) -> Iterator[str]:
    if comparison.broken:
        yield f"BROKEN: {figures.count(len(comparison.broken), 'case')} can no longer be scored"
    if not comparison.pairs:
        yield "NOTHING COMPARED: no case is the same, and measured, in both results"
        return
    p_value = min(comparison.p_values)
    yield " · ".join(
        [
            (comparison.verdict or "no change detected").upper(),
            figures.count(len(comparison.pairs), "case"),
            f"mean change {figures.delta(comparison.change)}",
            "one-sided " + ("p < 0.001" if p_value < 0.001 else f"p = {p_value:.3g}"),
        ]
    )
    if broke := sum(pair.flip == "broke" for pair in comparison.pairs):
        yield f"Look at the {figures.count(broke, 'case')} that went from always passing to always failing."
    if comparison.verdict is None:
        yield f"A change counts at p < {SIGNIFICANCE}. Few runs can hide a real one: try more --eval-runs."


def _models(result: Result) -> str:
    return ", ".join(sorted(result.suite.resolved_models))


def _models_asked_for(result: Result) -> str:
    named = {result.suite.model_override or case.model or "the default" for case in result.cases}
    return ", ".join(sorted(named))


# Only our results know what an alias resolved to, so what was asked for is the fallback.
_SETTINGS: dict[str, list[Callable[[Result], str | None]]] = {
    "models": [_models, _models_asked_for],
    "judges": [
        lambda result: result.suite.resolved_judge_model,
        lambda result: result.suite.judge_model or "the default",
    ],
    "Claude Code versions": [lambda result: result.claude_version],
    "tools that wrote them": [lambda result: "plugin-eval" if is_ours(result) else "claude plugin eval"],
}


def _caveats(comparison: Comparison, before: Result, after: Result) -> Iterator[str]:
    sides = {"before": before, "after": after}
    if scripted := [side for side, result in sides.items() if result.scripted]:
        if len(scripted) == 2:
            yield "Both results are SCRIPTED, so they say nothing about a real model."
        else:
            yield f"Only the result {scripted[0]} is SCRIPTED: a script and a real model do not compare."
    for name, readers in _SETTINGS.items():
        known = (values for read in readers if all(values := (read(before), read(after))))
        old, new = next(known, (None, None))
        if old != new:
            yield f"The {name} differ: {old} before, {new} after."
    for side, result in sides.items():
        if result.partial:
            yield f"The result {side} is partial ({result.partial_reason or 'runs are missing'})."
        if result.load_errors:
            yield f"The result {side} has {figures.count(len(result.load_errors), 'load error')}."
        lost = sum(
            len(case.arms.get(Arm.WITH, ())) - len(measured_runs(result, case)) for case in result.cases
        )
        if lost:
            yield f"Left out {side}: {figures.count(lost, 'run')} with no measurement."
    if shared := sum(map(_shared_runs, comparison.pairs)):
        yield f"The results share {figures.count(shared, 'run')}, and a run is no new evidence about itself."


def _shared_runs(pair: Pair) -> int:
    earlier = {run.reused_from or run.started_at for run in pair.before} - {""}
    return sum((run.reused_from or run.started_at) in earlier for run in pair.after)
