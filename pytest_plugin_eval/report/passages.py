"""Text for a terminal, with its indent and style. Nothing of it is ever left out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pytest_plugin_eval.report.layout import width, wrap
from pytest_plugin_eval.report.text import plain

_NARROWEST = 20  # for text, after its indent


@dataclass(frozen=True)
class Passage:
    """Any number of lines. The text may be anyone's: it is made plain when it is printed."""

    text: str
    style: str = ""  # as rich names them
    margin: str = ""  # put before each line
    wraps: bool = True  # a path, a command or a table's row does not


def heading(title: str) -> Iterator[Passage]:
    yield Passage("")
    yield Passage(f"── {title} ──", "bold cyan")


def labelled(label: str, text: str, margin: str) -> Iterator[Passage]:
    """One line of text goes beside its label, and several go below it."""
    text = text.strip("\n")
    if "\n" not in text:
        yield Passage(f"{label}: {text}", margin=margin)
        return
    yield Passage(f"{label}:", margin=margin)
    yield Passage(text, margin=f"{margin}  ")


def printed_lines(passages: Iterable[Passage], columns: int | None, *, colour: bool) -> Iterator[str]:
    """The lines to print. With no `columns`, none is wrapped."""
    for passage in passages:
        for line in plain(passage.text).split("\n"):
            pieces = [line]
            if columns and passage.wraps:
                pieces = _wrapped(line.expandtabs(4), max(columns - width(passage.margin), _NARROWEST))
            for piece in pieces:
                if not piece:
                    yield passage.margin.rstrip()
                elif colour and passage.style:
                    yield passage.margin + _styled(piece, passage.style)
                else:
                    yield passage.margin + piece


def _wrapped(line: str, columns: int) -> list[str]:
    """What goes on in another line keeps this one's indent."""
    if width(line) <= columns:
        return [line]
    text = line.lstrip(" ")
    indent = " " * min(len(line) - len(text), columns // 2)
    return wrap(text, columns, indent)


def _styled(text: str, style: str) -> str:
    from rich.style import Style

    return Style.parse(style).render(text)
