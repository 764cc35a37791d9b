"""`report.html`: one file that asks for nothing from outside."""

from __future__ import annotations

import base64
import hashlib
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
from markupsafe import Markup

from pytest_plugin_eval.report import figures, findings, notes, overview, wording
from pytest_plugin_eval.report.routing import routing
from pytest_plugin_eval.report.text import excerpt, one_line, plain
from pytest_plugin_eval.report.transcript import Transcript, transcript
from pytest_plugin_eval.results.document import CaseResult, GraderResult, Result, RunResult

if TYPE_CHECKING:
    from pytest_plugin_eval.model.run import Run

_PAGE = Path(__file__).with_name("page")

# Runs share this many characters of excerpts, so that a large suite's report still opens.
_EXCERPT_CHARACTERS = 12_000_000
_MOST_A_RUN = 60_000
_LEAST_A_RUN = 1_500
_SHARES_OF_A_FAILURE = 4
# Beyond this, a closed case is built when it is opened: quicker to load, but the browser's search misses it.
_MOST_RUNS_BUILT_AT_ONCE = 200


def write_report(result: Result, path: Path, open_run: Callable[[RunResult], Run | None]) -> None:
    """Runs are opened one at a time. `open_run` gives None for a run with no stored evidence."""

    def read(run: RunResult, characters: int) -> Transcript | None:
        evidence = open_run(run)
        return transcript(evidence, characters) if evidence else None

    rows = overview.failures_first(result)
    style, script = ((_PAGE / name).read_text(encoding="utf-8") for name in ("report.css", "report.js"))
    page = _environment().get_template("report.html")
    stream = page.stream(
        result=result,
        rows=rows,
        contrast=overview.suite_contrast(result),
        routing=routing(result),
        directions=_directions(rows),
        statuses=Counter(overview.status_words(row.case) for row in rows),
        budget=_budget(rows),
        build_late=sum(row.planned_runs for row in rows) > _MOST_RUNS_BUILT_AT_ONCE,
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
        autoescape=True,
        finalize=_finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # each template runs once, and folding constants doubles the time to compile
    )
    environment.globals.update(
        figures=figures, findings=findings, notes=notes, overview=overview, wording=wording
    )
    environment.globals.update(verdict_grid=_verdict_grid, run_to_open=_run_to_open)
    environment.filters.update(excerpt=excerpt, one_line=one_line, along_axis=_along_axis)
    return environment


def _finalize(value: object) -> object:
    """Every value passes here on its way into the page, so no field can be forgotten."""
    if value is None:
        return ""
    return value if isinstance(value, Markup) else plain(str(value))


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _budget(rows: list[overview.Row]) -> Callable[[CaseResult], int]:
    """The characters of excerpts that each run of a case may have."""

    def shares(case: CaseResult) -> int:
        return _SHARES_OF_A_FAILURE if overview.needs_attention(case) else 1

    share = _EXCERPT_CHARACTERS // max(1, sum(row.planned_runs * shares(row.case) for row in rows))
    return lambda case: max(_LEAST_A_RUN, min(_MOST_A_RUN, share * shares(case)))


def _directions(rows: list[overview.Row]) -> Counter[str]:
    deltas = (row.contrast.delta for row in rows if row.contrast and row.contrast.delta is not None)
    return Counter("higher" if delta > 1e-9 else "lower" if delta < -1e-9 else "level" for delta in deltas)


def _along_axis(delta: float) -> str:
    return f"{50 + 50 * delta:.1f}%"


def _verdict_grid(case: CaseResult) -> dict[str, list[GraderResult | None]]:
    """For each grader, its verdict on each run."""
    runs = [{grader.name: grader for grader in run.graders} for _, run in notes.all_runs(case)]
    names = dict.fromkeys(
        [*(grader.name for grader in case.graders), *(name for run in runs for name in run)]
    )
    return {name: [run.get(name) for run in runs] for name in names}


def _run_to_open(runs: list[RunResult]) -> RunResult | None:
    """The one that best explains its arm: a run that was not measured, else the lowest."""

    def rank(run: RunResult) -> tuple[float, bool]:
        return -1 if run.score is None else run.score, all(grader.passed for grader in run.graders)

    return min(runs, key=rank, default=None)
