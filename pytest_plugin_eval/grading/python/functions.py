"""Graders written in Python."""

from __future__ import annotations

import ast
import importlib
import inspect
import math
import os
import re
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeVar, overload

from pytest_plugin_eval.errors import LoadError, Problem, UserError
from pytest_plugin_eval.grading.python.idle_checks import idle_checks
from pytest_plugin_eval.grading.python.shown_source import shown_source
from pytest_plugin_eval.model.exchanges import EXCHANGE_NUMBERS, is_exchange_number
from pytest_plugin_eval.model.files import digest
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.reading.documents import read_text

Check = TypeVar("Check", bound=Callable[[Run], object])
# Grader files are imported below this package, so that pytest can rewrite their asserts.
PACKAGE = "plugin_eval_graders"
DEFAULT_TIMEOUT_SECONDS = 600
_ATTRIBUTE = "__plugin_eval_grader__"
# A suite written for `claude plugin eval` may keep scripts of its own there, which importing would run.
_MAY_HOLD_GRADERS = re.compile(r"pytest_plugin_eval|@grader\b|^\s*from \.", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class PythonGrader:
    """A user's function with its settings: one marked `@grader`, or the body of an `eval_case`."""

    name: str
    function: Callable[..., Any]
    weight: float = 1
    arm: Literal["with-only", "both"] | None = None
    required: bool = False
    exchange: int | None = None
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    # What else the verdict of an `eval_case` rests on.
    fixtures: tuple[object, ...] = ()
    data: object = None

    @property
    def source(self) -> str:
        return shown_source(inspect.unwrap(self.function))


@overload
def grader(function: Check, /) -> Check: ...
@overload
def grader(
    *,
    weight: float = 1,
    arm: Literal["with-only", "both"] | None = None,
    required: bool = False,
    exchange: int | None = None,
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
) -> Callable[[Check], Check]: ...
def grader(
    function: Check | None = None,
    /,
    *,
    weight: float = 1,
    arm: Literal["with-only", "both"] | None = None,
    required: bool = False,
    exchange: int | None = None,
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
) -> Check | Callable[[Check], Check]:
    """Make a function in `graders/*.py` a grader of its case, named after the function.

    It fails where a pytest test would. A mistake that no run can cause is an error of the case instead.
    It may also return a bool, or a float from 0 to 1 for partial credit.
    One failure of a `required` grader in a run with the plugin fails the case.
    With `exchange`, it is given that exchange of a conversation: 1 is the first, and -1 the last.
    """
    for name, value in (("weight", weight), ("timeout_seconds", timeout_seconds)):
        if not isinstance(value, int | float) or not 0 < value < math.inf:
            raise UserError(f"{name} must be a number above 0, not {value!r}")
    if arm not in (None, "with-only", "both"):
        raise UserError(f"arm must be 'with-only' or 'both', not {arm!r}")
    if not is_exchange_number(exchange):
        raise UserError(f"exchange must be {EXCHANGE_NUMBERS}; got {exchange!r}")

    def mark(check: Check) -> Check:
        _check_function(check)
        settings = PythonGrader(
            name=check.__name__,
            function=check,
            weight=weight,
            arm=arm,
            required=required,
            exchange=exchange,
            timeout_seconds=timeout_seconds,
        )
        setattr(check, _ATTRIBUTE, settings)
        return check

    if function is None:
        return mark
    return mark(function)


def _check_function(check: object) -> None:
    if not inspect.isfunction(check):
        raise UserError(f"@grader goes on a function, and takes only keywords such as weight=; got {check!r}")
    if inspect.iscoroutinefunction(check) or inspect.isgeneratorfunction(check):
        raise UserError(f"{check.__name__} must be a plain function, without `async` or `yield`")
    try:
        inspect.signature(check, follow_wrapped=False).bind(None)
    except TypeError:
        raise UserError(
            f"{check.__name__} must take one argument, the run; for fixtures, write an eval_case test"
        ) from None


def load_graders(path: Path) -> list[PythonGrader]:
    """Import a file of `graders/` and return its graders. Raises `LoadError` if one would grade nothing."""
    source = read_text(path)
    graders = []
    if _MAY_HOLD_GRADERS.search(source):
        graders = _import_graders(path)
    problems = list(_lost_graders(path, source, {each.name for each in graders}))
    for each in graders:
        problems += idle_checks(each.function)
    if problems:
        raise LoadError(*dict.fromkeys(problems))
    return graders


def _import_graders(path: Path) -> list[PythonGrader]:
    """Import the file's folder as a package of its own, so that two cases may each have a `checks.py`."""
    if "." in path.stem:
        raise LoadError(Problem(path=path, message="Python cannot import a name with two dots; rename it"))
    package = f"{PACKAGE}.case_{digest(os.fsencode(path.parent))[:12]}"
    for name, folders in ((PACKAGE, []), (package, [str(path.parent)])):
        # The docstring keeps pytest from warning that a package with no code was imported too early.
        sys.modules.setdefault(name, types.ModuleType(name, "PYTEST_DONT_REWRITE")).__path__ = folders
    try:
        module = importlib.import_module(f"{package}.{path.stem}")
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # also sys.exit() and pytest.importorskip()
        raise LoadError(_import_problem(path, error)) from None
    graders = []
    for value in vars(module).values():
        settings = getattr(value, _ATTRIBUTE, None)
        if isinstance(settings, PythonGrader):
            graders.append(settings)
    return graders


def _import_problem(path: Path, error: BaseException) -> Problem:
    problem = problem_in(path, error)
    if isinstance(error, ModuleNotFoundError) and error.name and path.with_name(f"{error.name}.py").exists():
        return replace(problem, message=f"{problem.message}; write `from .{error.name} import ...`")
    return problem


def _lost_graders(path: Path, source: str, loaded: set[str]) -> Iterator[Problem]:
    """Functions that were meant to grade and never would: unmarked, or hidden by a later one."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # not ours, or importing it would have failed
        return
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    seen = set()
    for node in tree.body:
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        name = node.name
        takes_run = len(node.args.args) == 1 and node.args.args[0].arg == "run"
        if name in loaded and name in seen:
            yield Problem(path=path, line=node.lineno, message=f"two graders are named {name!r}; rename one")
        elif takes_run and name not in loaded | used and not name.startswith("_"):
            message = f"{name} would never be called; put @grader above it, or start a helper's name with _"
            yield Problem(path=path, line=node.lineno, message=message)
        seen.add(name)


def problem_in(path: Path, error: BaseException) -> Problem:
    """An exception of the user's code, at the last line of their file that it passed through."""
    if isinstance(error, SyntaxError) and error.filename == str(path):
        return Problem(path=path, line=error.lineno, message=f"SyntaxError: {error.msg}")
    line = None
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.filename == str(path):
            line = frame.lineno
    return Problem(path=path, line=line, message=exception_text(error))


def exception_text(error: BaseException) -> str:
    """An exception as a message. Our own need no name in front."""
    if isinstance(error, UserError):
        return str(error)
    return f"{type(error).__name__}: {error}"
