"""Mistakes that users can mend. They are shown as messages, never as tracebacks."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


class UserError(Exception):
    """The message names the cause and the way out."""


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Something wrong in a file. A warning does not keep a case from running."""

    path: Path
    line: int | None = None
    message: str
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        place = shown_path(self.path) + (f":{self.line}" if self.line else "")
        return f"{place}: {self.message}"


class LoadError(UserError):
    """Every problem of the files that were being read."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


def has_error(problems: Iterable[Problem]) -> bool:
    return any(problem.severity == "error" for problem in problems)


def shown_path(path: Path) -> str:
    """Relative to the current folder when it is inside it, so that terminals can link it."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """`; did you mean 'x'?`, or nothing when no choice is close."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=0.7)
    return f"; did you mean {by_folded[close[0]]!r}?" if close else ""
