"""Checks that the exchange which a grader names is one that its case can reach."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_plugin_eval.errors import Problem
from pytest_plugin_eval.grading.python.functions import PythonGrader
from pytest_plugin_eval.model.case import Case


def why_out_of_reach(case: Case, grader: str, exchange: int | None) -> str | None:
    """A message, if no run of the case has that many exchanges."""
    most = 1 + len(case.replies)
    if case.user:
        most += case.max_replies
    if exchange is None or abs(exchange) <= most:
        return None
    subject = f"grader {grader!r} looks at exchange {exchange}"
    if most == 1:
        return f"{subject}, and the case has only its prompt; give it `replies` or a `user`"
    advice = "raise max_replies" if case.user else "add a reply"
    return f"{subject}, and the case has at most {most}; {advice}, or write -1 for the last"


def python_graders_out_of_reach(case: Case, graders: Iterable[PythonGrader]) -> Iterator[Problem]:
    """An error at each `@grader` whose exchange the case cannot reach."""
    for grader in graders:
        message = why_out_of_reach(case, grader.name, grader.exchange)
        if message:
            code = grader.function.__code__
            yield Problem(path=Path(code.co_filename), line=code.co_firstlineno, message=message)
