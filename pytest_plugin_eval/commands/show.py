"""`plugin-eval show [CASE [RUN]]`: the latest result, a case, or the whole of a run."""

from __future__ import annotations

import io
import itertools
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_plugin_eval.commands.latest_results import Found, named_result, results_around
from pytest_plugin_eval.errors import UserError, did_you_mean, shown_path
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.report import figures, whole_case, whole_run
from pytest_plugin_eval.report.layout import terminal_columns
from pytest_plugin_eval.report.passages import Passage, printed_lines
from pytest_plugin_eval.report.terminal import scores_line, summary_lines
from pytest_plugin_eval.report.text import one_line, plain, without_log_commands
from pytest_plugin_eval.results.document import CaseResult, RunResult
from pytest_plugin_eval.store.folder import REPORT_FILE

_RUN_IN_BRACKETS = re.compile(rf"(.+)\[((?:{'|'.join(Arm)})-\d+)\]", re.DOTALL)  # as progress names a run
_MOST_CHOICES = 10


def run(case: str | None, label: str | None, path: Path | None, *, verbose: bool = False) -> int:
    """Print what was asked for. It judges nothing, so the exit code is 0."""
    if path:
        results = iter([named_result(path)])
    else:
        results = results_around(Path.cwd())
    latest = next(results, None)
    if latest is None:
        raise UserError(
            f"found no result for {Path.cwd()}; run `pytest evals` first, or name one with --result PATH"
        )
    option = ["--result", str(path)] if path else []
    if case is None:
        _print(_result_passages(latest, option, verbose=verbose))
    else:
        _print(_case_passages(latest, results, case, label, option))
    return 0


def _result_passages(found: Found, option: list[str], *, verbose: bool) -> Iterator[Passage]:
    yield _origin(found)
    yield Passage("")
    if found.result.status is None:  # it has scores, but none of the verdicts that our table is made of
        yield Passage("`claude plugin eval` wrote this result.")
        for case in found.result.cases:
            yield Passage(f"{case.name}: {scores_line(case)}", margin="  ")
    else:
        for line in summary_lines(found.result, terminal_columns(), verbose=verbose):
            yield Passage(line, wraps=False)
    if (found.folder / REPORT_FILE).exists():
        yield Passage(f"Report: {shown_path(found.folder / REPORT_FILE)}", wraps=False)
    if found.result.cases:
        worst = min(found.result.cases, key=lambda case: case.status not in ("failed", "error"))
        yield _next_step("A case", [_name_to_type(worst, found), *option])


def _case_passages(
    latest: Found, older: Iterator[Found], name: str, label: str | None, option: list[str]
) -> Iterator[Passage]:
    in_brackets = _RUN_IN_BRACKETS.fullmatch(name)
    if in_brackets and label is None and not _cases_called(name, latest):
        name, label = in_brackets.groups()
    found, case = _latest_with(name, label, itertools.chain([latest], older))
    origin = [_origin(found)]
    if found is not latest:
        origin.append(Passage(f"The latest session did not select this {'run' if label else 'case'}.", "dim"))
    if found.result.scripted:
        origin.append(Passage("SCRIPTED: no model was called.", "yellow"))
    runs = whole_case.runs_by_label(case)
    if label:
        yield from whole_run.passages(case, label, runs[label], _evidence(runs[label], found), origin)
        return
    yield from whole_case.passages(case, origin)
    if runs:
        worst = min(runs, key=lambda each: runs[each].passed or not each.startswith(f"{Arm.WITH}-"))
        yield _next_step("A whole run", [_name_to_type(case, found), worst, *option])


def _latest_with(name: str, label: str | None, results: Iterable[Found]) -> tuple[Found, CaseResult]:
    """The first result that has the case, and the run if one is wanted."""
    names: dict[str, None] = {}
    labels: dict[str, None] | None = None
    for found in results:
        names.update(dict.fromkeys(case.name for case in found.result.cases))
        cases = _cases_called(name, found)
        if len(cases) > 1:
            ids = "".join(f"\n  {one_line(case.id or case.dir, 1000)}" for case in cases)
            raise UserError(f"{len(cases)} cases are called {one_line(name)!r}; give one of these:{ids}")
        if not cases:
            continue
        runs = whole_case.runs_by_label(cases[0])
        if label is None or label in runs:
            return found, cases[0]
        labels = {**(labels or {}), **dict.fromkeys(runs)}
    if labels is None:
        raise UserError(f"no result has a case {one_line(name)!r}{_near_names(name, list(names))}")
    raise UserError(f"{one_line(name)} has no run {one_line(label or '')!r}; {_choices('its runs', labels)}")


def _cases_called(name: str, found: Found) -> list[CaseResult]:
    """By its name, or else by its node id or folder."""
    cases = found.result.cases
    named = [case for case in cases if name in (case.name, plain(case.name))]
    return named or [case for case in cases if name.rstrip("/") in (case.id, case.dir)]


def _near_names(name: str, names: list[str]) -> str:
    containing = [each for each in names if name.casefold() in each.casefold()]
    if len(containing) > 1:
        return f"; {_choices('those with that in their name', containing)}"
    if containing:
        return f"; did you mean {one_line(containing[0])!r}?"
    return did_you_mean(name, names) or f"; {_choices('the cases', names)}"


def _choices(subject: str, choices: Iterable[str]) -> str:
    listed = [one_line(choice) for choice in choices]
    if not listed:
        return "there are none"
    if len(listed) > _MOST_CHOICES:
        listed[_MOST_CHOICES:] = [f"and {len(listed) - _MOST_CHOICES} more"]
    return f"{subject} are {', '.join(listed)}"


def _name_to_type(case: CaseResult, found: Found) -> str:
    if len(_cases_called(case.name, found)) > 1 or case.name.startswith("-"):
        return case.id or case.dir
    return case.name


def _evidence(run: RunResult, found: Found) -> Run | str:
    """The stored run, or else why there is none."""
    if not run.evidence_dir and not run.trace_path:
        return "Nothing was stored of this run."
    places = []
    if run.evidence_dir:
        places.append(found.folder / run.evidence_dir)
    if run.trace_path:  # a copy of the JSON lies apart from its runs, and the reference keeps only a trace
        places.append(found.folder / run.trace_path)
    for place in places:
        if place.exists():
            try:
                return Run.load(place)
            except UserError as error:
                return f"The conversation cannot be read: {error}"
    return f"The conversation is gone: there is no {places[0]}"


def _origin(found: Found) -> Passage:
    moment = figures.moment(found.result.started_at)
    return Passage(f"Result: {shown_path(found.folder)} ({moment})", "dim", wraps=False)


def _next_step(title: str, arguments: list[str]) -> Passage:
    return Passage(f"\n{title}: {shlex.join(['plugin-eval', 'show', *arguments])}", "dim", wraps=False)


def _print(passages: Iterable[Passage]) -> None:
    """A terminal gets wrapped lines and colour. A pipe gets whole lines, which suit `grep`."""
    columns = None
    colour = False
    if sys.stdout.isatty():
        columns = terminal_columns()
        colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for line in printed_lines(passages, columns, colour=colour):
        print(without_log_commands(line))
