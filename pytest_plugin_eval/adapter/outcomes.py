"""Puts the ways in which a pytest test can end into the terms that grading knows."""

from __future__ import annotations

import unittest
from collections.abc import Callable, Iterable

import pytest

from pytest_plugin_eval.adapter import protocol
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.python.blame import leaves
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.run import Run

_SKIPS = (pytest.skip.Exception, pytest.xfail.Exception, unittest.SkipTest)
_ESCAPED_EXCEPTIONS = (pytest.PytestUnhandledThreadExceptionWarning, pytest.PytestUnraisableExceptionWarning)


def as_a_test(check: Callable[[Run], object], item: pytest.Item) -> Callable[[Run], object]:
    """The grader, made to raise all that would fail a test: failed subtests and soft checks too."""

    def checked(run: Run) -> object:
        earlier = protocol.unraised_failures(item)
        if earlier:
            raise setup_failure(earlier[0])
        errors: list[BaseException] = []
        returned = None
        try:
            returned = check(run)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            errors.append(error)
        errors = translated([*protocol.unraised_failures(item), *errors])
        if errors:
            raise BaseExceptionGroup("the grader did not pass", errors)
        return returned

    return checked


def translated(errors: Iterable[BaseException]) -> list[BaseException]:
    """The errors out of their groups, with pytest's own exceptions turned into plain ones."""
    found = []
    for error in errors:
        for leaf in leaves(error):
            if isinstance(leaf, _ESCAPED_EXCEPTIONS) and leaf.__cause__:
                found += translated([leaf.__cause__])
            else:
                found.append(_translate(leaf))
    return found


def setup_failure(error: BaseException) -> NotMeasuredError:
    """Why a run was not measured, given the error that ended its set-up."""
    if isinstance(error, _SKIPS):
        return NotMeasuredError(Ending.SKIPPED, str(error) or "skipped")
    if isinstance(error, pytest.FixtureLookupError):
        return NotMeasuredError(Ending.BROKEN, f"set-up failed: {_missing_fixture(error)}")
    return NotMeasuredError(Ending.BROKEN, f"set-up failed: {type(error).__name__}: {error}")


def _translate(error: BaseException) -> BaseException:
    plain: BaseException
    if isinstance(error, KeyboardInterrupt):
        raise error
    if isinstance(error, _SKIPS):  # first, since an xfail is a kind of `fail`
        return setup_failure(error)
    if isinstance(error, pytest.fail.Exception):
        plain = AssertionError(error.msg)
    elif isinstance(error, pytest.FixtureLookupError):
        plain = UserError(_missing_fixture(error))
    elif isinstance(error, pytest.exit.Exception):
        plain = UserError(f"pytest.exit was called: {error}")
    else:
        return error
    plain.__context__ = error.__context__
    for note in getattr(error, "__notes__", ()):
        plain.add_note(note)
    return plain.with_traceback(error.__traceback__)


def _missing_fixture(error: pytest.FixtureLookupError) -> str:
    if error.argname == "run":
        return (
            "a fixture cannot take `run`, since the agent starts after it; pass the run to a helper instead"
        )
    return error.msg or f"fixture {error.argname!r} not found"
