"""Reads an exception from a grader: either the run failed the grader, or there is no verdict."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Sequence
from pathlib import Path

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.grader import Grader
from pytest_plugin_eval.grading.python.blame import is_graders_fault, with_causes
from pytest_plugin_eval.grading.python.calling import TimeUp
from pytest_plugin_eval.grading.python.functions import PythonGrader, exception_text, problem_in
from pytest_plugin_eval.grading.python.own_code import is_own_file
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.run import Run, opened_workspaces


def why_no_verdict(error: BaseException, grader: Grader, workspace: Path | None) -> NotMeasuredError | None:
    """The outage or breakdown that this exception stands for. None if it is the run's fault."""
    # Look among the causes too: `except Exception: pytest.fail(...)` must not turn an outage into a score.
    for cause in with_causes(error):
        if isinstance(cause, NotMeasuredError):
            return cause
    if isinstance(error, AssertionError):
        return None
    if grader.python and not isinstance(error, TimeUp) and not is_graders_fault(error, workspace):
        return None
    return _broken(grader, error)


def as_error_of_the_grader(error: BaseException, grader: Grader) -> BaseException:
    """Blame a grader for what it raised before it read anything of the run, unless that is a verdict."""
    if isinstance(error, AssertionError | Warning) or why_no_verdict(error, grader, None):
        return error
    return _broken(grader, error)


def explain_failure(error: BaseException, grader: Grader, workspace: Path | None) -> str:
    """The explanation of the failed verdict that this exception stands for."""
    missing = _missing_file(error, workspace)
    if isinstance(error, AssertionError):
        text = str(error) or "an assertion failed"
    elif missing:
        text = f"the run left no file {missing}"
    else:
        text = _describe(error, grader.python)
    return "\n".join([text, *getattr(error, "__notes__", ())])


def workspace_behind(errors: Sequence[BaseException], run: Run) -> Path | None:
    """The copy of the run's files that these errors come from. Each exchange has a copy of its own."""
    for workspace in opened_workspaces(run):
        for error in errors:
            if _missing_file(error, workspace):
                return workspace
            if is_graders_fault(error, None) and not is_graders_fault(error, workspace):
                return workspace
    return None


def as_teardown_error(error: BaseException) -> BaseException:
    """Blame the set-up for an error of a fixture that belongs to no grader, unless it is an assertion."""
    if isinstance(error, AssertionError | NotMeasuredError):
        return error
    return NotMeasuredError(Ending.BROKEN, f"teardown failed: {_describe(error, None)}")


def _broken(grader: Grader, error: BaseException) -> NotMeasuredError:
    return NotMeasuredError(Ending.BROKEN, f"grader {grader.name} broke: {_describe(error, grader.python)}")


def _missing_file(error: BaseException, workspace: Path | None) -> Path | None:
    """The file that was read through `run.workspace` and is not there."""
    if isinstance(error, FileNotFoundError) and isinstance(error.filename, str) and workspace:
        path = Path(error.filename)
        if path.is_relative_to(workspace):
            return path.relative_to(workspace)
    return None


def _describe(error: BaseException, grader: PythonGrader | None) -> str:
    """The exception, with its place in the grader's file or else in another file of the user's."""
    if isinstance(error, TimeUp):
        error = UserError(str(error)).with_traceback(error.__traceback__)
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
    own_files = list(filter(is_own_file, files))
    if grader:
        file = inspect.unwrap(grader.function).__code__.co_filename
        if file in files or not own_files:
            return str(problem_in(Path(file), error))
    if own_files:
        return str(problem_in(Path(own_files[-1]), error))
    return exception_text(error)
