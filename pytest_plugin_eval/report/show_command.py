"""Writes the `plugin-eval show` command that prints a run."""

from __future__ import annotations

import re
import shlex
from pathlib import Path

from pytest_plugin_eval.errors import shown_path
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.report import wording
from pytest_plugin_eval.results.document import RunResult

_STARTS_WITH_A_DATE = re.compile(r"\d{4}-\d\d-\d\dT")


def show_command(case: str, arm: Arm, run: RunResult) -> str:
    """The command for a shell in the current folder. `case` is a name or a node id."""
    subject = [case, wording.run_label(arm, run)]
    options = []
    folder = _result_folder(run)
    if folder and not _is_found_unasked(folder):
        options = ["--result", shown_path(folder)]
    if case.startswith("-"):
        return shlex.join(["plugin-eval", "show", *options, "--", *subject])
    return shlex.join(["plugin-eval", "show", *subject, *options])


def _result_folder(run: RunResult) -> Path | None:
    if not run.evidence_dir:
        return None
    return Path(run.trace_path).parents[len(Path(run.evidence_dir).parts)]


def _is_found_unasked(folder: Path) -> bool:
    return folder.parent == Path.cwd() / "evals/results" and bool(_STARTS_WITH_A_DATE.match(folder.name))
