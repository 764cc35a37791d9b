"""Writes the `plugin-eval show` command that prints a run."""

from __future__ import annotations

import re
import shlex
from pathlib import Path

from pytest_plugin_eval.errors import shown_path
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.report import wording
from pytest_plugin_eval.results.document import CaseResult, RunResult

_STARTS_WITH_A_DATE = re.compile(r"\d{4}-\d\d-\d\dT")


def show_command(case: CaseResult, arm: Arm, run: RunResult, *, has_namesake: bool = False) -> str:
    """The command for a shell in the current folder. It gives the node id where the name would not do."""
    name = case.name
    if has_namesake or name.startswith("-") or not name.isprintable():
        name = case.id
    words = ["plugin-eval", "show", name, wording.run_label(arm, run)]
    folder = _result_folder(run)
    if folder and not _is_found_unasked(folder):
        words += ["--result", shown_path(folder)]
    return shlex.join(words)


def _result_folder(run: RunResult) -> Path | None:
    if not run.evidence_dir:
        return None
    return Path(run.trace_path).parents[len(Path(run.evidence_dir).parts)]


def _is_found_unasked(folder: Path) -> bool:
    return folder.parent == Path.cwd() / "evals/results" and bool(_STARTS_WITH_A_DATE.match(folder.name))
