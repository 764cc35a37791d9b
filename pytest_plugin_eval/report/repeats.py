"""Tells once what many cases or files have in common."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from pytest_plugin_eval.report import figures
from pytest_plugin_eval.report.text import one_line, plain

_MOST_NAMED = 3
_BECAUSE_OF_ANOTHER_RUN = re.compile(r"^(?:(?:not started|cancelled): )+")
_BETWEEN_SERVERS = re.compile(r"(?<=\]) ")


def root_cause(error: str) -> str:
    """A run's error without the words which say that it came from another run."""
    return _BECAUSE_OF_ANOTHER_RUN.sub("", error)


def some_of(names: Sequence[str], *, every_name: bool = False) -> str:
    """As in `a, b, c and 57 more`."""
    shown = names
    if not every_name and len(names) > _MOST_NAMED + 1:
        shown = names[:_MOST_NAMED]
    text = ", ".join(one_line(name, 200) for name in shown)
    if len(shown) < len(names):
        text += f" and {len(names) - len(shown):,} more"
    return text


def by_message(problems: Iterable[str], *, every_place: bool = False) -> list[str]:
    """An entry for each message among problems written as `place: message`. Further places go under it."""
    groups: dict[str, tuple[str, list[str]]] = {}
    for problem in dict.fromkeys(problems):
        place, separator, message = plain(problem).partition(": ")
        if not separator:
            place, message = "", place
        # A grader is named for its file, so the places of a group tell which graders are meant.
        gist = message.replace(f"grader {PurePath(place).stem!r}", "grader")
        groups.setdefault(gist, (message, []))[1].append(place)
    entries = []
    for message, (first, *others) in groups.values():
        headline, _, details = ": ".join(filter(None, [first, message])).partition("\n")
        lines = [headline]
        if details:
            lines.append(textwrap.indent(details, "  "))
        shown = others
        if not every_place and len(others) > _MOST_NAMED:
            shown = others[: _MOST_NAMED - 1]
        lines += [f"  also in {place}" for place in shown]
        if len(shown) < len(others):
            lines.append(f"  and in {len(others) - len(shown):,} more places, which -v lists")
        entries.append("\n".join(lines))
    return entries


def mock_notices(mocked: Iterable[tuple[str, str]], *, every_name: bool = False) -> list[str]:
    """Say once how each server is mocked. `mocked` has each case's name and the note on its mocks."""
    users: dict[str, list[str]] = {}
    for name, note in mocked:
        for server in filter(None, _BETWEEN_SERVERS.split(note)):
            users.setdefault(server, []).append(name)
    servers: dict[tuple[str, ...], list[str]] = {}
    for server, names in users.items():
        servers.setdefault(tuple(names), []).append(server)
    notices = []
    for cases, notes in servers.items():
        if len(cases) == 1:
            notices.append(f"{cases[0]}: mocked: {' '.join(notes)}")
        else:
            named = some_of(cases, every_name=every_name)
            notices.append(f"mocked: {' '.join(notes)} in {figures.count(len(cases), 'case')}: {named}")
    return notices
