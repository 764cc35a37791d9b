"""Reads `examples.yaml`: replies whose right verdict the author knows, by grader."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from pytest_plugin_eval.errors import LoadError, Problem
from pytest_plugin_eval.reading.documents import Document, read_yaml, text_or_nothing
from pytest_plugin_eval.reading.strict import Strict
from pytest_plugin_eval.suite.layout import as_list

Expected = Literal["pass", "fail"]
_FORM = 'as in `tone: {pass: ["A good reply."], fail: ["A bad one."]}`'
_LISTS_REPLIES = re.compile(r"""[\s{,]["']?(pass|fail)["']?\s*:""")
_Replies = Annotated[list[str], BeforeValidator(as_list)]


class _Lists(Strict):
    pass_: _Replies = Field(default_factory=list, alias="pass")
    fail: _Replies = Field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Example:
    """One reply, and the verdict that one grader must give it."""

    grader: str
    expected: Expected
    number: int  # in its list, from 1
    reply: str
    file: Path
    line: int | None
    grader_line: int | None

    @property
    def name(self) -> str:
        return f"{self.grader}[{self.expected}-{self.number}]"


def lists_replies(file: Path) -> bool:
    """Whether the file looks like ours. The name is common, so it may also be a suite's own data."""
    return bool(_LISTS_REPLIES.search(text_or_nothing(file)))


def is_data_of_its_case(file: Path) -> bool:
    """Whether the file is not ours, and the case's prompt, scaffold or graders name it."""
    if lists_replies(file):
        return False
    others = [*file.parent.iterdir(), *file.parent.glob("graders/*")]
    return any(file.name in text_or_nothing(other) for other in others if other != file)


def read_examples(file: Path) -> list[Example]:
    """The file's examples. Raises `LoadError` with all that is wrong in it."""
    document = read_yaml(file)
    if document.data in (None, {}):
        raise LoadError(document.problem(f"has no examples; delete it, or list replies by grader, {_FORM}"))
    if not isinstance(document.data, dict):
        raise LoadError(document.problem(f"must list replies under each grader's name, {_FORM}"))
    examples = []
    problems = _repeats(document)
    for grader, lists in document.validate(dict[str, _Lists]).items():
        of_grader = _listed(document, grader, "pass", lists.pass_)
        of_grader += _listed(document, grader, "fail", lists.fail)
        if not of_grader:
            problems.append(document.problem(f"{grader} has no replies; list some, {_FORM}", grader))
        problems += _repeats(document, grader)
        problems += _doubtful(document, of_grader)
        examples += of_grader
    if problems:
        raise LoadError(*problems)
    return examples


def _listed(document: Document, grader: str, expected: Expected, replies: list[str]) -> list[Example]:
    examples = []
    for index, reply in enumerate(replies):
        examples.append(
            Example(
                grader=grader,
                expected=expected,
                number=index + 1,
                reply=reply,
                file=document.path,
                line=document.line_of(grader, expected, index),
                grader_line=document.line_of(grader),
            )
        )
    return examples


def _repeats(document: Document, *keys: str) -> list[Problem]:
    """Keys that are written twice. YAML would keep the last, and drop the other's examples."""
    problems = []
    for key in document.repeated_keys(*keys):
        problems.append(document.problem(f"{key!r} is written twice; merge the two", *keys, key))
    return problems


def _doubtful(document: Document, of_grader: list[Example]) -> list[Problem]:
    """Replies that are in both lists, or that a `#` has cut short."""
    problems = []
    must_pass = {example.reply for example in of_grader if example.expected == "pass"}
    for example in of_grader:
        keys = (example.grader, example.expected)
        comment = document.comment_after(*keys, example.number - 1) or document.comment_after(*keys)
        if comment and re.match(r"#\w", comment):
            message = (
                f"YAML takes {comment[:40]!r} for a comment; put the reply in quotes, or a space after #"
            )
            problems.append(Problem(path=example.file, line=example.line, message=message))
        if example.expected == "fail" and example.reply in must_pass:
            message = "this reply is under `pass` too; keep one of the two"
            problems.append(Problem(path=example.file, line=example.line, message=message))
    return problems
