"""Graders written in Python."""

from __future__ import annotations

import importlib
import inspect
import math
import os
import sys
import traceback
import types
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar, overload

from pytest_plugin_eval.agent.files import digest
from pytest_plugin_eval.agent.run import Run
from pytest_plugin_eval.errors import LoadError, Problem, UserError

Check = TypeVar("Check", bound=Callable[[Run], object])
PACKAGE = (
    "plugin_eval_graders"  # grader files are imported below it, so that pytest can rewrite their asserts
)
DEFAULT_TIMEOUT_SECONDS = 600
_ATTRIBUTE = "__plugin_eval_grader__"


@dataclass(frozen=True, kw_only=True)
class PythonGrader:
    name: str
    function: Callable[..., Any]
    weight: float = 1
    arm: Literal["with-only", "both"] | None = None
    required: bool = False
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS

    @property
    def source(self) -> str:
        """For the report, as a fenced block."""
        return f"````python\n{inspect.getsource(self.function)}````"


@overload
def grader(function: Check, /) -> Check: ...
@overload
def grader(
    *,
    weight: float = 1,
    arm: Literal["with-only", "both"] | None = None,
    required: bool = False,
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
) -> Callable[[Check], Check]: ...
def grader(
    function: Check | None = None,
    /,
    *,
    weight: float = 1,
    arm: Literal["with-only", "both"] | None = None,
    required: bool = False,
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
) -> Check | Callable[[Check], Check]:
    """Make a function in `graders/*.py` a grader of its case, named after the function.

    It passes unless it raises `AssertionError`. Any other exception is an error of the case.
    One failure of a `required` grader in a run with the plugin fails the case.
    """
    for name, value in (("weight", weight), ("timeout_seconds", timeout_seconds)):
        if not isinstance(value, int | float) or not 0 < value < math.inf:
            raise UserError(f"{name} must be a number above 0, not {value!r}")
    if arm not in (None, "with-only", "both"):
        raise UserError(f"arm must be 'with-only' or 'both', not {arm!r}")

    def mark(check: Check) -> Check:
        settings = PythonGrader(
            name=check.__name__,
            function=check,
            weight=weight,
            arm=arm,
            required=required,
            timeout_seconds=timeout_seconds,
        )
        setattr(check, _ATTRIBUTE, settings)
        return check

    return mark if function is None else mark(function)


def load_graders(path: Path) -> list[PythonGrader]:
    """Each `graders/` is a package of its own: two cases may have a `checks.py`, and `from ._x import y` works."""
    package = f"{PACKAGE}.case_{digest(os.fsencode(path.parent))[:12]}"
    for name, folders in ((PACKAGE, []), (package, [str(path.parent)])):
        sys.modules.setdefault(name, types.ModuleType(name)).__path__ = folders
    try:
        module = importlib.import_module(f"{package}.{path.stem}")
    except (Exception, SystemExit) as error:
        raise LoadError(problem_in(path, error)) from None
    found = (getattr(value, _ATTRIBUTE, None) for value in vars(module).values())
    return [settings for settings in found if isinstance(settings, PythonGrader)]


def problem_in(path: Path, error: BaseException) -> Problem:
    """An exception of the user's code, at the last line of their file that it passed through."""
    if isinstance(error, SyntaxError) and error.filename == str(path):
        return Problem(path=path, line=error.lineno, message=f"SyntaxError: {error.msg}")
    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
    ]
    message = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    return Problem(path=path, line=lines[-1] if lines else None, message=message)
