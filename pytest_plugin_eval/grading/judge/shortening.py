"""Brings evidence within a limit of characters, so that no step of the work drops out of sight."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pytest_plugin_eval.model.ending import Ending, NotMeasuredError

_GAP = " [... {count} characters left out ...] "
_SHORTEST_PART = 100  # with fewer characters, a shortened call would say nothing
_KEPT_OF_A_MINOR_PART = 300
_ROOM_FOR_A_NOTE = 100


@dataclass(frozen=True)
class Part:
    """One step of the evidence, such as a call, a message or a file.

    A minor part, such as a tool's output, is shortened first, and is left out if there is no other way.
    """

    text: str
    is_minor: bool = False


def joined(parts: Sequence[Part]) -> str:
    return "\n".join(part.text for part in parts)


def room_for(parts: Sequence[Part]) -> int:
    """The least limit within which `fitted` shortens only minor parts."""
    major = sum(len(part.text) + 1 for part in parts if not part.is_minor)
    minor = [len(part.text) for part in parts if part.is_minor]
    return major + min(_room_taken(minor, _KEPT_OF_A_MINOR_PART), major // 3 + 1) + _ROOM_FOR_A_NOTE


def without_middle(text: str, limit: int) -> str:
    """Keep the start and the end of one long text, as the reference does."""
    head = text[: limit * 4 // 5]
    tail = text[-(limit // 5) :]
    return f"{head}\n[... {len(text) - limit} characters left out ...]\n{tail}"


def fitted(parts: Sequence[Part], limit: int) -> str:
    """Join the parts within the limit, by shortening the longest ones.

    Raises `NotMeasuredError` if there are too many for each to be seen.
    """
    major = [len(part.text) for part in parts if not part.is_minor]
    minor = [len(part.text) for part in parts if part.is_minor]
    room = limit - _ROOM_FOR_A_NOTE
    set_aside = min(_room_taken(minor, _KEPT_OF_A_MINOR_PART), room // 4)
    longest_major = _longest_that_fits(major, room - set_aside)
    if longest_major < _SHORTEST_PART:
        longest_major = _longest_that_fits(major, room)
    if longest_major < _SHORTEST_PART:
        raise NotMeasuredError(
            Ending.BROKEN,
            f"the judge cannot be shown {len(major):,} calls, messages or files in {limit:,} characters; "
            "give this grader a narrower `focus`, or use one that needs no judge",
        )
    longest_minor = _longest_that_fits(minor, room - _room_taken(major, longest_major))
    shows_minor = not minor or longest_minor >= _SHORTEST_PART

    lines = []
    for part in parts:
        if not part.is_minor:
            lines.append(_shortened(part.text, longest_major))
        elif shows_minor:
            lines.append(_shortened(part.text, longest_minor))
    if not shows_minor:
        lines.append(f"[... {len(minor)} lesser entries, such as the outputs of tools, left out ...]")
    return "\n".join(lines)


def _room_taken(lengths: Sequence[int], longest: int) -> int:
    """The characters of texts that are cut to `longest`, with a line break each."""
    return sum(min(length, longest) + 1 for length in lengths)


def _longest_that_fits(lengths: Sequence[int], room: int) -> int:
    """The length to which the longest texts must be cut, for all to fit."""
    left = room - len(lengths)
    for done, length in enumerate(sorted(lengths)):
        share = left // (len(lengths) - done)
        if length > share:
            return share
        left -= length
    return max([_SHORTEST_PART, *lengths])


def _shortened(text: str, longest: int) -> str:
    if len(text) <= longest:
        return text
    kept = longest - len(_GAP.format(count=len(text)))
    tail = kept // 5
    return text[: kept - tail] + _GAP.format(count=len(text) - kept) + text[-tail:]
