"""Text that users and models wrote, made safe to show and cut to size."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

_UNSAFE = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # colours and cursor moves
    r"|(?:\x1b[\]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\x1b\x80-\x9f\n]*(?:\x07|\x1b\\|\x9c)"  # titles and links
    r"|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
# Much quicker to search for than the pattern above, and most text has none.
_SUSPECT = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# GitHub Actions obeys `::error::` after any indent. It, Azure and TeamCity obey `##name[` anywhere.
_COMMAND_AT_START = re.compile(r"(?<![^\r\n])([^\S\r\n]*)::")
_COMMAND_ANYWHERE = re.compile(r"##(?=(?:vso|teamcity)?\[)")


def without_log_commands(text: str) -> str:
    """Put a backslash into each thing that a CI service would read from its log as a command."""
    return _COMMAND_ANYWHERE.sub(r"#\\#", _COMMAND_AT_START.sub(r"\1\\::", text))


def plain(text: str) -> str:
    """Remove terminal escapes, lone surrogates, bidi overrides, and controls but newline and tab."""
    if _SUSPECT.search(text):
        return _UNSAFE.sub("", text)
    return text


def one_line(text: str, limit: int = 200) -> str:
    """Plain, on one line, and at most `limit` characters long."""
    head = text[: limit * 8]  # a reply can be megabytes
    line = " ".join(plain(head.replace("\r", " ")).split())
    if len(line) <= limit and len(head) == len(text):
        return line
    return line[: limit - 1].rstrip() + "…"


def excerpt(text: str, limit: int) -> str:
    """Plain, with its middle left out and counted when it is well over `limit` characters."""
    if len(text) <= limit + 40:
        return plain(text)
    tail = limit // 3
    head, end = plain(text[: limit - tail]), plain(text[len(text) - tail :])
    return f"{head}\n[… {len(text) - limit:,} characters left out …]\n{end}"


def width(text: str) -> int:
    """The columns that a terminal gives it."""
    if text.isascii():
        return len(text)
    return sum(map(_columns, text))


def _columns(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    if unicodedata.east_asian_width(character) in "WF":
        return 2
    return 1


def wrap(line: str, columns: int, first: str = "", rest: str | None = None) -> list[str]:
    """Break one line at spaces, or inside a word that fits no line. textwrap miscounts wide characters."""
    if rest is None:
        rest = " " * width(first)
    lines = [first]
    fresh = True
    for word in line.split(" "):
        if not fresh and width(lines[-1]) + 1 + width(word) > columns:
            lines.append(rest)
        elif not fresh:
            lines[-1] += " "
        fresh = False
        if width(lines[-1]) + width(word) <= columns:
            lines[-1] += word
            continue
        for character in word:
            if width(lines[-1] + character) > columns:
                lines.append(rest)
            lines[-1] += character
    return [line.rstrip() for line in lines]


def column_widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(width, column)) for column in zip(*rows, strict=True)]


def aligned(cells: Sequence[str], widths: Sequence[int], sides: str) -> str:
    """One row of a table. `sides` has a `<` or a `>` for each column."""
    padded = []
    for cell, size, side in zip(cells, widths, sides, strict=True):
        gap = " " * (size - width(cell))
        if side == "<":
            padded.append(cell + gap)
        else:
            padded.append(gap + cell)
    return "  ".join(padded)


def grid(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    """Lay out a whole table, with each column as wide as its widest cell."""
    widths = column_widths(rows)
    return [aligned(row, widths, sides).rstrip() for row in rows]


def join_blocks(blocks: Sequence[Sequence[str]]) -> list[str]:
    """The lines of all the blocks, with an empty line between two blocks."""
    lines = []
    for block in blocks:
        lines += ["", *block]
    return lines[1:]
