"""Text that users and models wrote, made safe to show and cut to size."""

from __future__ import annotations

import re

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


def first_and_last_lines(text: str, most_lines: int, most_characters: int) -> list[str]:
    """The plain lines of a text. If they are too many or too long, those in the middle are counted."""
    lines = text.strip("\r\n").rstrip().split("\n")
    if len(lines) <= most_lines and len(text) <= most_characters + 40:
        return [plain(line).rstrip() for line in lines]
    if len(lines) == 1:
        return [_shortened(lines[0], most_characters)]
    tail = _first_lines(lines[:0:-1], most_lines // 3, most_characters // 3)[::-1]
    room = most_characters - sum(map(len, tail))
    head = _first_lines(lines[: len(lines) - len(tail)], most_lines - len(tail) - 1, room)
    left_out = len(lines) - len(head) - len(tail)
    if left_out == 0:
        return [*head, *tail]
    noun = "line" if left_out == 1 else "lines"
    return [*head, f"[… {left_out:,} {noun} left out …]", *tail]


def _first_lines(lines: list[str], most_lines: int, room: int) -> list[str]:
    """As many whole lines as fit. The first is shortened if it does not fit alone."""
    kept = [_shortened(lines[0], room)]
    for line in lines[1:most_lines]:
        if sum(map(len, kept)) + len(line) > room:
            break
        kept.append(plain(line).rstrip())
    return kept


def _shortened(line: str, limit: int) -> str:
    return excerpt(line, limit).replace("\n", " ").rstrip()
