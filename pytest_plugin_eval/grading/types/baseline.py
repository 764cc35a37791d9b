"""The `baseline` grader: the judge compares the run with a stored trace."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Literal

from pytest_plugin_eval import javascript
from pytest_plugin_eval.errors import LoadError, Problem, UserError
from pytest_plugin_eval.grading.judge.evidence import trace_evidence
from pytest_plugin_eval.grading.judge.majority import current_judge
from pytest_plugin_eval.grading.spec import GradingContext, JudgedSpec
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.verdict import Verdict
from pytest_plugin_eval.reading.documents import read_text

_MAX_FILE_BYTES = 64 << 20
_MAX_CHARACTERS = 300_000  # twice this still fits the judge's context
_QUESTION = "Does the new session meet the criteria at least as well as the reference session?"


class BaselineGrader(JudgedSpec):
    """Asks the judge whether the run meets the criteria at least as well as a stored trace does."""

    file_fields = ("baseline_file",)
    keeps_evidence = False  # it is two whole traces

    type: Literal["baseline"] = "baseline"
    baseline_file: str  # relative to the case's folder

    def grade(self, run: Run, context: GradingContext) -> Verdict:
        return _grade(run, context.case.folder / self.baseline_file, self.criteria)

    def check_file(self, file: Path) -> None:
        for number, line in enumerate(read_text(file, limit_bytes=_MAX_FILE_BYTES).split("\n"), start=1):
            try:
                if line.strip():
                    json.loads(line)
            except (ValueError, RecursionError):
                message = "is not JSON; a baseline has one JSON value a line, as a run's trace.jsonl does"
                raise LoadError(Problem(path=file, line=number, message=message)) from None
        read_baseline(file)  # which also refuses what only Python takes for JSON


def assert_baseline(run: Run, baseline_file: str | os.PathLike[str], criteria: str) -> str:
    """The judge finds that the run meets the criteria at least as well as a stored `.jsonl` trace."""
    __tracebackhide__ = True
    return _grade(run, Path(baseline_file), criteria).assert_passed()


def _grade(run: Run, baseline_file: Path, criteria: str) -> Verdict:
    __tracebackhide__ = True
    evidence = [
        trace_evidence("the reference session", read_baseline(baseline_file), _MAX_CHARACTERS),
        trace_evidence("the new session", run.trace, _MAX_CHARACTERS),
    ]
    return current_judge().decide(criteria, _QUESTION, evidence)


def read_baseline(path: Path) -> str:
    """Read a stored trace, and write each of its lines as compact JSON."""
    try:
        text = path.read_bytes().decode("utf-8-sig", errors="replace")
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    lines = []
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            json.loads(line, parse_constant=int)  # which refuses NaN and Infinity, as JavaScript does
        except (ValueError, RecursionError):
            raise UserError(
                f"{path}:{number}: not JSON; a baseline file has one JSON value a line, like trace.jsonl"
            ) from None
        lines.append(javascript.compact(line))
    return "\n".join(lines)
