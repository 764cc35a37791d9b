"""Fits plain text to a terminal. rich measures it; nothing is read as markup."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

DEFAULT_COLUMNS = 100
_NARROWEST = 40
_GAP = 2  # between two columns
_NOTE_INDENT = "    "
# A word with the spaces before it. These count as one: a command in backticks, an option with its value,
# and a mark with its name.
_WORD = re.compile(r"( *)(`[^`]{1,100}`[^ ]*|--[a-z-]+ (?:[A-Z0-9][^ ]*|all\b[^ ]*)|[✓✗] [^ ]+|[^ ]+)")


def terminal_columns() -> int:
    """The terminal's width. Like pytest, it takes an absurdly narrow one for a mistake."""
    columns = shutil.get_terminal_size().columns
    if columns < _NARROWEST:
        return 80
    return columns


def width(text: str) -> int:
    """The columns that a terminal gives it."""
    return cell_len(text)


def wrap(line: str, columns: int, first: str = "", rest: str | None = None) -> list[str]:
    """Break one line at spaces. `first` and `rest` start the first line and the others.

    A word that fits no line stays whole, so that a path can be copied. rich would cut or fold it.
    """
    if rest is None:
        rest = " " * width(first)
    lines = [first]
    is_started = False
    for spaces, word in _WORD.findall(line):
        pieces = [word]
        if width(word) > len(word) and "/" not in word:  # Chinese and Japanese have no spaces
            pieces = chop_cells(word, max(columns - width(rest), 2))
        for piece in pieces:
            if is_started and width(lines[-1] + spaces + piece) > columns:
                lines.append(rest + piece)
            else:
                lines[-1] += spaces + piece
            is_started, spaces = True, ""
    return [line.rstrip() for line in lines]


def fitted(text: str, columns: int) -> list[str]:
    """Wrap each line of a text, and indent what it carries over."""
    lines = []
    for line in text.split("\n"):
        words = line.lstrip(" ")
        indent = line[: len(line) - len(words)]
        lines += wrap(words, columns, indent, indent + "  ")
    return lines


def wrap_parts(parts: Sequence[str], columns: int, first: str = "", rest: str = "  ") -> list[str]:
    """Join the parts with dots, and break a line between two parts where that is enough."""
    lines: list[str] = []
    for part in parts:
        if lines and width(f"{lines[-1]} · {part}") <= columns:
            lines[-1] += f" · {part}"
        else:
            lines += wrap(part, columns, rest if lines else first, rest)
    return lines


def grid(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    """A line for each row, each column as wide as its widest cell. `sides` has `<` or `>` for a column."""
    widths = _column_widths(rows)
    lines = []
    for row in rows:
        cells = []
        for cell, side, room in zip(row, sides, widths, strict=True):
            padding = " " * (room - width(cell))
            if side == "<":
                cells.append(cell + padding)
            else:
                cells.append(padding + cell)
        lines.append((" " * _GAP).join(cells).rstrip())
    return lines


def grid_width(rows: Sequence[Sequence[str]]) -> int:
    """How wide `grid` would make these rows."""
    widths = _column_widths(rows)
    return sum(widths) + _GAP * (len(widths) - 1)


def _column_widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(width, column)) for column in zip(*rows, strict=True)]


class TableRow(NamedTuple):
    """A name, its figures, and notes on it."""

    name: str
    cells: Sequence[str]
    notes: Sequence[str] = ()


def room_for_names(cells: Sequence[Sequence[str]], columns: int) -> int:
    """The width that these figures leave for the names before them."""
    return columns - grid_width(cells) - _GAP


def table(rows: Sequence[TableRow], sides: str, columns: int) -> list[str]:
    """Lay out a header and its rows. `sides` is for the cells.

    A name is never cut, since people select cases by it: one that does not fit gets a line of its own.
    A row's first note goes beside it if there is room, and the others go under it.
    """
    room = room_for_names([row.cells for row in rows], columns)
    names = [row.name if width(row.name) <= room else "" for row in rows]
    bodies = grid([[name, *row.cells] for name, row in zip(names, rows, strict=True)], "<" + sides)
    notes_start = max(map(width, bodies)) + _GAP
    lines = []
    has_notes_column = False
    for number, (row, name, body) in enumerate(zip(rows, names, bodies, strict=True)):
        if number and not name:
            lines += wrap(row.name[2:], columns, row.name[:2], "  ")  # a mark stays with its name
        notes = list(row.notes)
        if notes and notes_start + max(width(notes[0]), len("NOTES")) <= columns:
            body += " " * (notes_start - width(body)) + notes.pop(0)
            has_notes_column = True
        lines.append(body)
        for note in notes:
            lines += wrap(note, columns, _NOTE_INDENT, _NOTE_INDENT + "  ")
    if has_notes_column:
        lines[0] += " " * (notes_start - width(lines[0])) + "NOTES"
    return lines


def join_blocks(blocks: Sequence[Sequence[str]]) -> list[str]:
    """The lines of all the blocks, with an empty line between two blocks."""
    lines = []
    for block in blocks:
        lines += ["", *block]
    return lines[1:]
