"""Mistakes that users can mend. They are shown as messages, never as tracebacks."""

from __future__ import annotations

import contextlib
import difflib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


class UserError(Exception):
    """A mistake of the user's. The message names the cause and the way out."""


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Something wrong in a file. A warning does not keep a case from running."""

    path: Path
    line: int | None = None
    message: str
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        if self.line:
            return f"{shown_path(self.path)}:{self.line}: {self.message}"
        return f"{shown_path(self.path)}: {self.message}"


class LoadError(UserError):
    """Every problem of the files that were being read."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


@contextlib.contextmanager
def gathering(problems: list[Problem], path: Path | None = None) -> Iterator[None]:
    """Catch a `LoadError` and add its problems to the list, so that one pass finds every problem.

    With `path`, any other `UserError` is caught too, and becomes a problem of that file.
    """
    try:
        yield
    except LoadError as error:
        problems.extend(error.problems)
    except UserError as error:
        if path is None:
            raise
        problems.append(Problem(path=path, message=str(error)))


def has_error(problems: Iterable[Problem]) -> bool:
    """Whether any of the problems is more than a warning."""
    return any(problem.severity == "error" for problem in problems)


def place_of(problem: Problem) -> tuple[Path, int]:
    """The key that sorts problems by file and line."""
    return problem.path, problem.line or 0


def shown_path(path: Path) -> str:
    """The path for a message: relative to the current folder if it is inside, so that terminals link it."""
    here = Path.cwd()
    if path.is_relative_to(here):
        return str(path.relative_to(here))
    return str(path)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """The end of a message, `; did you mean 'x'?`. It is empty when no choice is close."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=0.7)
    if not close:
        return ""
    return f"; did you mean {by_folded[close[0]]!r}?"
