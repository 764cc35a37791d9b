"""The rules for a call to a Python grader: how long it may take, and what it may return."""

from __future__ import annotations

import contextlib
import inspect
import reprlib
import signal
import threading
from collections.abc import Iterator

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.python.complaints import (
    COMPLAINT,
    TEXT_IS_A_PASS,
    is_its_only_verdict,
)
from pytest_plugin_eval.grading.python.function_source import (
    has_path_with_score,
    has_path_without_score,
    may_complain,
    may_return_none,
    returns_checked_output,
)
from pytest_plugin_eval.grading.python.functions import PythonGrader
from pytest_plugin_eval.grading.python.scores import ON_EVERY_PATH, read_score
from pytest_plugin_eval.grading.python.scores_at_the_ends import as_meant
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.verdict import Verdict


class TimeUp(BaseException):
    """A grader ran past its time limit. It is no `Exception`, which a retry loop would swallow."""


@contextlib.contextmanager
def time_limit(grader: PythonGrader | None) -> Iterator[None]:
    """Raise `TimeUp` inside a Python grader that takes too long. Signals only reach the main thread."""
    if grader is None or threading.current_thread() is not threading.main_thread():
        yield
        return

    def expire(*_: object) -> None:
        raise TimeUp(f"it timed out after {grader.timeout_seconds:g}s")

    handler = signal.signal(signal.SIGALRM, expire)
    timer = signal.setitimer(signal.ITIMER_REAL, grader.timeout_seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)


def verdict_from_return(returned: object, grader: PythonGrader, run: Run) -> Verdict:
    """The verdict of a grader that raised nothing.

    It passes by returning nothing, or text that explains the pass. Otherwise it returns a score. Any other
    value raises `UserError`, and so does a mix of the two ways, in which a forgotten path gets full marks.
    """
    if inspect.iscoroutine(returned) or inspect.isgenerator(returned):
        returned.close()
        raise UserError("it must be a plain function, without `async` or `yield`")
    returned = as_meant(returned, grader.function)
    if returned is not None and not isinstance(returned, str):
        score = read_score(returned)
        if has_path_without_score(grader.function):
            raise UserError(f"it returned a score, but has a path that returns none; {ON_EVERY_PATH}")
        return Verdict(score=score, explanation=_explain_score(returned, score))
    if has_path_with_score(grader.function):
        raise UserError(f"it returned {reprlib.repr(returned)}, and a score on other paths; {ON_EVERY_PATH}")
    if returned is None:
        if not may_return_none(grader.function):
            raise UserError("the value that it returned is None; use `assert` to give the verdict")
        return Verdict.of(True, "passed")
    if _is_a_complaint(returned, grader, run):
        return Verdict.of(False, returned)
    if is_its_only_verdict(returned, grader.function):
        raise UserError(f"it has no check and returned {reprlib.repr(returned)}, but {TEXT_IS_A_PASS}")
    return Verdict.of(True, returned or "passed")


def _is_a_complaint(text: str, grader: PythonGrader, run: Run) -> bool:
    if not COMPLAINT.match(text):
        return False
    if text in run.last_message or returns_checked_output(grader.function):  # it only quotes
        return False
    return text.startswith("FAIL") or may_complain(grader.function)


def _explain_score(returned: object, score: float) -> str:
    if str(returned) in ("True", "False"):  # NumPy's too
        return f"returned {returned}"
    return f"scored {score:.7g}"
