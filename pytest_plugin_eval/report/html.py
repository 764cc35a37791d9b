"""`report.html`: one file that asks for nothing from outside."""

from __future__ import annotations

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
from markupsafe import Markup

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.report import coverage, figures, findings, graded, notes, overview, usage, wording
from pytest_plugin_eval.report.columns import Column, columns_of
from pytest_plugin_eval.report.combinations import side_by_side
from pytest_plugin_eval.report.compiled_templates import compiled_templates
from pytest_plugin_eval.report.links import Links
from pytest_plugin_eval.report.panels import panels
from pytest_plugin_eval.report.room import Room
from pytest_plugin_eval.report.routing import Routing, routing
from pytest_plugin_eval.report.text import excerpt, one_line, plain
from pytest_plugin_eval.report.transcript import Transcript, transcript
from pytest_plugin_eval.results.document import CaseResult, GraderResult, Result, RunResult

if TYPE_CHECKING:
    from pytest_plugin_eval.model.run import Run

_PAGE = Path(__file__).with_name("page")

_UNFOLDED_CHARACTERS = 2_000
_UNFOLDED_LINES = 20
_SHORTEST_FOLD = 500
_BELOW_THRESHOLD = re.compile(r"score \S+ is (below|not above) the threshold")
# Beyond this, a closed case is built when it is opened: quicker to load, but the browser's search misses it.
_MOST_RUNS_BUILT_AT_ONCE = 200
_MOST_OPEN_CASES = 20  # in such a report


def write_report(result: Result, path: Path, open_run: Callable[[RunResult], Run | None]) -> None:
    """Write the page. `open_run` is called for one run at a time, and gives None if it is not stored."""

    room = Room(result.cases)

    def read(case: CaseResult, run: RunResult) -> tuple[Transcript | None, dict[str, graded.Match | None]]:
        """The run's transcript, and each regex grader's match."""
        evidence = open_run(run)
        judged = [grader.evidence or "" for grader in run.graders]
        if evidence is None:
            room.used(case, min(room.for_run(case), sum(map(len, judged))))
            return None, {}
        paths = graded.graded_paths(case, run)
        seen = transcript(evidence, room.for_run(case), graded_paths=paths, judged=judged, room=room)
        room.used(case, seen.characters)
        return seen, {grader.name: graded.first_match(case, grader, evidence) for grader in run.graders}

    rows = overview.failures_first(result)
    links = Links([*result.cases, *(row.case for row in rows if row.members)])
    style = (_PAGE / "report.css").read_text(encoding="utf-8")
    script = (_PAGE / "report.js").read_text(encoding="utf-8")
    page = _environment().get_template("report.html")
    stream = page.stream(
        result=result,
        coverage=coverage,
        rows=rows,
        columns=columns_of(result),
        contrast=overview.suite_contrast(result),
        routing=routing(result),
        models=side_by_side(result),
        directions=_directions(rows),
        statuses=Counter(overview.status_words(row.case) for row in rows),
        compared=sum(map(_has_delta, result.cases)),
        room=room,
        anchor=links.anchor,
        build_late=sum(row.planned_runs for row in rows) > _MOST_RUNS_BUILT_AT_ONCE,
        most_open=_MOST_OPEN_CASES,
        read=read,
        style=Markup(style),
        script=Markup(script),
        policy=Markup(
            f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'; "
            "img-src data:; base-uri 'none'; form-action 'none'"
        ),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(stream)


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE),
        bytecode_cache=compiled_templates(),
        autoescape=True,
        finalize=_finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # each template runs once, and folding constants doubles the time to compile
    )
    environment.globals.update(
        figures=figures, findings=findings, notes=notes, overview=overview, wording=wording, usage=usage
    )
    environment.globals.update(
        verdict_grid=_verdict_grid, run_to_open=_run_to_open, css_classes=_css_classes, arm_title=_arm_title
    )
    environment.globals.update(panels=panels, row_notes=_row_notes, first_stray=_first_stray)
    environment.filters.update(excerpt=excerpt, one_line=one_line, along_axis=_along_axis, fold=_fold)
    return environment


def _finalize(value: object) -> object:
    """Make a value plain. Every value passes here on its way into the page, so none is forgotten."""
    if value is None:
        return ""
    if isinstance(value, Markup):
        return value
    return plain(str(value))


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _has_delta(case: CaseResult) -> bool:
    contrast = overview.case_contrast(case)
    return contrast is not None and contrast.delta is not None


def _row_notes(row: overview.Row) -> list[notes.Note]:
    """What a row says under its name. The meter already shows a score below the threshold, but not why."""
    if row.members:
        return row.notes
    causes = [note for note in row.notes if note.lead or not _BELOW_THRESHOLD.match(note.quote)]
    if overview.needs_attention(row.case) or row.case.expected_to_fail:
        return causes[:2] or row.notes
    return causes[:1]


def _first_stray(found: Routing, wanted: str, chosen: str) -> CaseResult | None:
    """The first case that went astray into this cell of the routing matrix."""
    for stray in [*found.missed, *found.misrouted]:
        if stray.wanted == wanted and stray.went.startswith(f"{chosen} in "):
            return stray.case
    return None


def _fold(text: str) -> tuple[str, str]:
    """Split a text into what shows at once and what is folded, at the end of a line if there is one."""
    head = "".join(text[:_UNFOLDED_CHARACTERS].splitlines(keepends=True)[:_UNFOLDED_LINES])
    if len(text) < len(head) + _SHORTEST_FOLD:
        return text, ""
    for gap in "\n ":
        end = head.rfind(gap, len(head) // 2)
        if end > 0:
            return text[:end], text[end + 1 :]
    return head, text[len(head) :]


def _directions(rows: list[overview.Row]) -> Counter[str]:
    """Count the cases that scored higher than their baseline, lower, and level with it."""
    directions: Counter[str] = Counter()
    for row in rows:
        if row.contrast is None or row.contrast.delta is None:
            continue
        if row.contrast.delta > 1e-9:
            directions["higher"] += 1
        elif row.contrast.delta < -1e-9:
            directions["lower"] += 1
        else:
            directions["level"] += 1
    return directions


def _along_axis(delta: float) -> str:
    return f"{50 + 50 * delta:.1f}%"


def _css_classes(column: Column, contrast: overview.Contrast | None = None) -> str:
    classes = []
    if column.side == ">":
        classes.append("number")
    if column.needs_wide_page:
        classes.append("wide")
    classes.append(column.tone(contrast))
    return " ".join(classes).strip()


def _arm_title(arm: Arm, result: Result) -> str:
    if not arm.is_baseline:
        return "With the plugin"
    if arm.has_plugin:
        return f"Against {one_line(result.suite.against or '')}"
    return "Without the plugin"


def _verdict_grid(case: CaseResult) -> dict[str, list[GraderResult | None]]:
    """For each grader, its verdict on each run."""
    runs = list(notes.all_runs(case))
    grid: dict[str, list[GraderResult | None]] = {}
    for definition in case.graders:
        grid[definition.name] = [None] * len(runs)
    for place, (_, run) in enumerate(runs):
        for grader in run.graders:
            if grader.name not in grid:
                grid[grader.name] = [None] * len(runs)
            grid[grader.name][place] = grader
    return grid


def _run_to_open(runs: list[RunResult]) -> RunResult | None:
    """The run that best explains its arm: one that was not measured, else the lowest."""

    def rank(run: RunResult) -> tuple[float, bool]:
        all_passed = all(grader.passed for grader in run.graders)
        if run.score is None:
            return -1, all_passed
        return run.score, all_passed

    return min(runs, key=rank, default=None)
