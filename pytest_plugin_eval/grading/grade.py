"""Applies a case's graders to a run."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
import signal
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading import checks
from pytest_plugin_eval.grading import settings as written
from pytest_plugin_eval.grading.judge import evidence
from pytest_plugin_eval.grading.judge.voting import JudgeRequest, Panel, sitting
from pytest_plugin_eval.grading.python.blame import is_graders_fault, leaves, with_causes
from pytest_plugin_eval.grading.python.functions import PythonGrader, problem_in
from pytest_plugin_eval.grading.python.idle_checks import COMPLAINT, may_return_none
from pytest_plugin_eval.grading.python.own_code import is_own_file
from pytest_plugin_eval.grading.settings import GraderSpec
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.files import Files
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.results.document import GraderResult
from pytest_plugin_eval.threads import in_background

_MAX_EXPLANATION_CHARACTERS = 4000
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # pytest colours its diffs when it writes to a terminal


@dataclass(frozen=True, kw_only=True)
class Grader:
    name: str
    check: Callable[[Run], object]
    weight: float = 1
    with_only: bool = False  # reported in the arms that have the plugin, and scored in none
    judged: bool = False
    python: PythonGrader | None = None


class _TimeUp(BaseException):
    """Not an `Exception`, which a grader's retry loop would swallow."""


@dataclass(frozen=True)
class Graded:
    result: GraderResult
    failure: NotMeasuredError | None = None  # why there is no verdict


def from_spec(spec: GraderSpec, case: Case, own_skills: list[str]) -> Grader:
    check: Callable[..., str]
    options = spec.model_dump(exclude={"name", "type", "weight", "arm"}, exclude_none=True)
    match spec:
        case written.BaselineGrader():
            check, options["baseline_file"] = evidence.assert_baseline, case.folder / spec.baseline_file
        case written.OutputGrader():
            check = checks.assert_output
        case written.RouteGrader():
            check = functools.partial(
                checks.assert_route, skill=spec.skill, own_skills=own_skills, awaited=case.awaited_skill
            )
        case _:
            check = _CHECKS[spec.type]
    is_judged = spec.type in ("llm", "baseline", "expectation")
    return Grader(
        name=spec.name, check=functools.partial(check, **options), weight=spec.weight, judged=is_judged
    )


_CHECKS: dict[str, Callable[..., str]] = {
    "regex": checks.assert_regex,
    "tool_used": checks.assert_tool_used,
    "tool_order": checks.assert_tool_order,
    "file_exists": checks.assert_file_exists,
    "llm": evidence.assert_llm,
    "expectation": evidence.assert_expectation,
}


def from_python(python: PythonGrader) -> Grader:
    return Grader(name=python.name, check=python.function, weight=python.weight, python=python)


def grade(run: Run, graders: Sequence[Grader], panel_for: Callable[[str], Panel]) -> list[Graded]:
    """The judged graders all go out at once, while the others are worked through on this thread."""
    graders = [grader for grader in graders if not (grader.with_only and run.arm == Arm.WITHOUT)]
    asked = {
        grader.name: in_background(functools.partial(apply, grader, run, panel_for(grader.name)))
        for grader in graders
        if grader.judged
    }
    done = {
        grader.name: apply(grader, run, panel_for(grader.name)) for grader in graders if not grader.judged
    }
    done |= {name: future.result() for name, future in asked.items()}
    graded = [done[grader.name] for grader in graders]
    if run.ending is Ending.NO_MODEL_TURN:
        _refuse_absence_alone(run, graders, [each.result for each in graded])
    return graded


def apply(grader: Grader, run: Run, panel: Panel) -> Graded:
    result = GraderResult(
        name=grader.name,
        passed=False,
        weight=grader.weight,
        explanation="",
        with_only=grader.with_only,
        scored=not grader.with_only,
    )
    run = replace(run) if grader.python else run  # what it changes in `run.workspace`, no other grader sees
    try:
        with sitting(panel), _time_limit(grader.python):
            returned = grader.check(run)
        result.explanation = _explain_return(returned, grader, run)[:_MAX_EXPLANATION_CHARACTERS]
        if panel.rulings and panel.rulings[-1].passed is None:
            raise NotMeasuredError(Ending.JUDGE_ERROR, "the judge gave no verdict, and the grader went on")
        result.passed = True
        graded = Graded(result)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        graded = _after_errors(Graded(result), leaves(error), grader, vars(run).get("workspace"))
    result = graded.result
    if panel.rulings:
        result.judge_votes = [vote for ruling in panel.rulings for vote in ruling.votes]
        result.judge_answers = [answer for ruling in panel.rulings for answer in ruling.answers]
        result.evidence_cut = any(ruling.cut for ruling in panel.rulings) or None
        shows_two_traces = getattr(grader.check, "func", None) is evidence.assert_baseline
        if not shows_two_traces:
            result.evidence = "\n\n".join(ruling.evidence for ruling in panel.rulings)
    return graded


def after_teardown(
    graded: Sequence[Graded], graders: Sequence[Grader], errors: Sequence[BaseException], *, has_body: bool
) -> list[Graded]:
    """The verdicts once the run's fixtures have ended with these errors.

    The fixtures of a test are part of its body, which is the first grader. Those of a case on disk belong
    to no grader: there a failed assertion fails them all, and any other error is a fault of the set-up.
    """
    if not errors:
        return list(graded)
    if not has_body:
        errors = [error if isinstance(error, AssertionError) else _as_broken(error) for error in errors]
    by_name = {grader.name: grader for grader in graders}
    changed = []
    for each in graded:
        grader = by_name[each.result.name]
        is_affected = grader is graders[0] or not has_body
        changed.append(_after_errors(each, errors, grader, None) if is_affected else each)
    return changed


def _after_errors(
    graded: Graded, errors: Sequence[BaseException], grader: Grader, workspace: Path | None
) -> Graded:
    """A breakdown or an outage leaves no verdict. Otherwise a failure stands, even beside a skip."""
    complaints = []
    failures = [graded.failure] if graded.failure else []
    if not graded.failure and not graded.result.passed and graded.result.explanation:
        complaints.append(graded.result.explanation)
    for error in errors:
        if failure := _why_no_verdict(error, grader, workspace):
            failures.append(failure)
        else:
            complaints.append(_complaint(error, grader, workspace))
    failure = max(failures, key=gravity, default=None)
    if failure is None or (failure.ending is Ending.SKIPPED and complaints):
        failure, explanation = None, "\n".join(dict.fromkeys(complaints))
    else:
        explanation = failure.message
    update = {
        "passed": False,
        "explanation": explanation[:_MAX_EXPLANATION_CHARACTERS],
        "error": _ERRORS.get(failure.ending, "outage") if failure else None,
    }
    return Graded(graded.result.model_copy(update=update), failure)


def _why_no_verdict(error: BaseException, grader: Grader, workspace: Path | None) -> NotMeasuredError | None:
    # Among the causes too: `except Exception: pytest.fail(...)` must not turn an outage into a score.
    for cause in with_causes(error):
        if isinstance(cause, NotMeasuredError):
            return cause
    if isinstance(error, AssertionError):
        return None
    if grader.python and not isinstance(error, _TimeUp) and not is_graders_fault(error, workspace):
        return None
    return NotMeasuredError(Ending.BROKEN, f"grader {grader.name} broke: {_cause(error, grader)}")


def _as_broken(error: BaseException) -> BaseException:
    if isinstance(error, NotMeasuredError):
        return error
    return NotMeasuredError(Ending.BROKEN, f"teardown failed: {_cause(error, None)}")


def _complaint(error: BaseException, grader: Grader, workspace: Path | None) -> str:
    if isinstance(error, AssertionError):
        text = str(error) or "an assertion failed"
    elif missing := _missing_file(error, workspace):
        text = f"the run left no file {missing}"
    else:
        text = _cause(error, grader)
    return _COLOUR.sub("", "\n".join([text, *getattr(error, "__notes__", ())]))


_ERRORS: dict[Ending, Literal["broken", "skipped"]] = {
    Ending.BROKEN: "broken",
    Ending.COST_CEILING: "skipped",
    Ending.SKIPPED: "skipped",
}


def gravity(failure: NotMeasuredError) -> tuple[bool, bool, bool]:
    """Sorts the reasons why there is no verdict, so that a skip hides no other."""
    return failure.stops_suite, failure.ending is Ending.BROKEN, failure.ending is not Ending.SKIPPED


def passes_on_nothing(grader: Grader, like: Run | None = None) -> bool | None:
    """Whether it passes a run in which nothing happened. None if only the judge could say."""
    if grader.judged:
        return None
    before = like.files.before if like else {}
    files = Files(before=before, after=before, contents=like.files.contents) if like else Files()
    blank = replace(like or Run.sample(mock_calls=[]), trace="", files=files, mock_calls=())
    graded = apply(grader, blank, Panel(grader=grader.name, ask=_no_judge))
    return None if graded.failure else graded.result.passed


def _refuse_absence_alone(run: Run, graders: Sequence[Grader], results: list[GraderResult]) -> None:
    pairs = zip(graders, results, strict=True)
    if any(
        result.passed and result.scored and passes_on_nothing(grader, run) is False
        for grader, result in pairs
    ):
        return
    for result in results:
        if result.passed and result.scored:
            result.passed = False
            result.explanation = f"the model never got a turn, so this proves nothing: {result.explanation}"


def _no_judge(request: JudgeRequest) -> str:
    raise UserError("no judge is asked about a run that did not happen")


def _explain_return(returned: object, grader: Grader, run: Run) -> str:
    """What a function returns is no verdict to Python, so these would pass whatever happened."""
    if inspect.iscoroutine(returned) or inspect.isgenerator(returned):
        returned.close()
        raise UserError("it must be a plain function, without `async` or `yield`")
    if returned is None:
        if grader.python and not may_return_none(grader.python.function):
            raise UserError("the value that it returned is None; use `assert` to give the verdict")
        return "passed"
    if not isinstance(returned, str):
        raise UserError(f"it returned {returned!r}; use `assert` to give the verdict")
    if grader.python and COMPLAINT.match(returned) and returned not in run.last_message:
        raise AssertionError(returned)
    return returned or "passed"


def _missing_file(error: BaseException, workspace: Path | None) -> Path | None:
    """The file that was read through `run.workspace` and is not there."""
    if isinstance(error, FileNotFoundError) and isinstance(error.filename, str) and workspace:
        path = Path(error.filename)
        return path.relative_to(workspace) if path.is_relative_to(workspace) else None
    return None


def _cause(error: BaseException, grader: Grader | None) -> str:
    """The exception, with its place in the grader's file or else in another file of the user's."""
    if isinstance(error, _TimeUp):
        error = UserError(str(error)).with_traceback(error.__traceback__)
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
    own_files = list(filter(is_own_file, files))
    if grader and grader.python:
        file = inspect.unwrap(grader.python.function).__code__.co_filename
        if file in files or not own_files:
            return str(problem_in(Path(file), error))
    if own_files:
        return str(problem_in(Path(own_files[-1]), error))
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


@contextlib.contextmanager
def _time_limit(python: PythonGrader | None) -> Iterator[None]:
    if python is None or threading.current_thread() is not threading.main_thread():
        yield
        return

    def expire(*_: object) -> None:
        raise _TimeUp(f"it timed out after {python.timeout_seconds:g}s")

    handler = signal.signal(signal.SIGALRM, expire)
    timer = signal.setitimer(signal.ITIMER_REAL, python.timeout_seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
