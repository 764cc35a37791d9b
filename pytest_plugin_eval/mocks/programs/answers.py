"""A stand-in that is a YAML list: reads it, and finds the entry that answers a call."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from pytest_plugin_eval.errors import LoadError, Problem
from pytest_plugin_eval.model.gaps import fits_with_gaps
from pytest_plugin_eval.reading.documents import Document, read_yaml
from pytest_plugin_eval.reading.strict import Strict

MAX_ENTRIES = 1000
_EXAMPLE = '- {args: "pr create *", stdout: "…"}'
_Printed = str | dict[str, Any] | list[Any]


class _Entry(Strict):
    args: str = "*"
    stdout: _Printed = ""
    stderr: _Printed = ""
    exit: int = Field(default=0, ge=0, le=255)
    reads_stdin: bool = False


@dataclass(frozen=True, kw_only=True)
class ListedAnswer:
    """What a program prints, and how it exits, when its arguments match `pattern`."""

    pattern: str
    stdout: str = ""
    stderr: str = ""
    exit_code: int = 0
    reads_stdin: bool = False


def first_match(answers: Sequence[ListedAnswer], arguments: Sequence[str]) -> ListedAnswer | None:
    """The entry that answers a call with these arguments, if there is one."""
    text = " ".join(arguments)
    for answer in answers:
        if matches(answer.pattern, text):
            return answer
    return None


def matches(pattern: str, text: str) -> bool:
    """Whether the whole text fits the pattern, in which `*` is any text and nothing else is special.

    `pr create *` also fits `pr create` alone, as it does in a permission rule of Claude Code.
    """
    if pattern.endswith(" *") and fits_with_gaps(pattern.removesuffix(" *").split("*"), text):
        return True
    return fits_with_gaps(pattern.split("*"), text)


def read_answers(path: Path, problems: list[Problem]) -> tuple[ListedAnswer, ...]:
    """Read a list of answers. What is wrong with its entries is added to `problems`."""
    document = read_yaml(path)
    if not isinstance(document.data, list):
        raise LoadError(document.problem(f"write a list of answers, each as in `{_EXAMPLE}`"))
    if len(document.data) > MAX_ENTRIES:
        message = f"has more than {MAX_ENTRIES:,} answers; use `*` in `args`, or write an executable"
        raise LoadError(document.problem(message, MAX_ENTRIES))
    answers: list[ListedAnswer] = []
    for index, entry in enumerate(document.validate(list[_Entry])):
        answer = ListedAnswer(
            pattern=_pattern(document, index, entry.args),
            stdout=_as_output(entry.stdout),
            stderr=_as_output(entry.stderr),
            exit_code=entry.exit,
            reads_stdin=entry.reads_stdin,
        )
        problems += _lost_text(document, index)
        problems += _never_used(document, answer, answers)
        answers.append(answer)
    return tuple(answers)


def _pattern(document: Document, index: int, written: str) -> str:
    """Take the quotes off the arguments as a shell does, since the program never sees them."""
    try:
        words = shlex.split(written.replace("\xa0", " "))
    except ValueError:
        message = (
            "`args` is read as a shell reads it, and has an unpaired quote or `\\`; write * in its place"
        )
        raise LoadError(document.problem(message, index, "args")) from None
    program = document.path.stem
    if words[:1] == [program]:
        message = f"`args` is what follows the program's name; take {program!r} off its start"
        raise LoadError(document.problem(message, index, "args"))
    return " ".join(words)


def _as_output(value: _Printed) -> str:
    """The text that is printed. It ends with a line break, as a real program's does."""
    if not isinstance(value, str):
        value = json.dumps(value, ensure_ascii=False)
    if value and not value.endswith("\n"):
        return value + "\n"
    return value


def _lost_text(document: Document, index: int) -> Iterator[Problem]:
    """Find what YAML drops from an entry without a word."""
    for key in document.repeated_keys(index):
        yield document.problem(f"{key!r} is here twice; start each answer with `- `", index, key)
    for key in ("args", "stdout", "stderr"):
        comment = document.comment_after(index, key)
        if comment and re.match(r"#\S", comment):
            message = f"YAML takes {comment!r} for a comment; put the whole value of {key!r} in quotes"
            yield document.problem(message, index, key)


def _never_used(
    document: Document, answer: ListedAnswer, earlier: Sequence[ListedAnswer]
) -> Iterator[Problem]:
    # Only a `*` can match a `*`, so a pattern that fits this pattern's text fits all that it does.
    texts = (answer.pattern, answer.pattern.removesuffix(" *"))
    for index, other in enumerate(earlier):
        if all(matches(other.pattern, text) for text in texts):
            message = f"this is never used, since line {document.line_of(index)} matches first; move it up"
            yield document.problem(message, len(earlier), severity="warning")
            return
