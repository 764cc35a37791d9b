"""Tells whether a run went by the date that it was told. Such a run says little about another day."""

from __future__ import annotations

import json
import re
from datetime import date, datetime, timedelta
from pathlib import Path

from pytest_plugin_eval.model.trace import is_model_turn, message_of, parse_events
from pytest_plugin_eval.store.evidence import TRACE_FILE

_NEAR_DAYS = 14  # as for "yesterday" and "next Friday"
_ASKS_THE_CLOCK = re.compile(r""""command": "(?:(?:[^"\\]|\\.)*(?:[;&|(`]|\\n))? *date\b""")


def day_of(started_at: str) -> date:
    """The date that a run was told, which is the local one."""
    return datetime.fromisoformat(started_at).astimezone().date()


def wrote_its_date(run_folder: Path, started_at: str) -> bool:
    """Whether the model wrote a day near the run's, in a reply or a tool's input, or ran `date`."""
    try:
        trace = (run_folder / TRACE_FILE).read_text("utf-8", "replace")
    except OSError:
        return False  # the run itself is then never reused
    written = []
    for event in filter(is_model_turn, parse_events(trace)):
        written.append(json.dumps(message_of(event).get("content"), ensure_ascii=False))
    text = "\n".join(written)
    if _ASKS_THE_CLOCK.search(text):
        return True
    day = day_of(started_at)
    return any(mentions(text, day + timedelta(days=days)) for days in range(-_NEAR_DAYS, _NEAR_DAYS + 1))


def mentions(text: str, day: date) -> bool:
    """Whether the text has the day in figures, in any usual order, or with its month's English name."""
    if str(day.day) not in text:
        return False
    year, month, number = f"{day.year}", f"0?{day.month}", f"0?{day.day}"
    name = rf"{day:%b}[a-z]*\.?"
    spellings = (
        f"{day:%Y%m%d}",
        rf"{year}\D{month}\D{number}",
        rf"({month}[./-]{number}|{number}[./-] ?{month})[./-] ?({year}|{day:%y})",
        rf"{name} {number}",
        rf"{number}(st|nd|rd|th|\.)?( of)?[ -]{name}",
    )
    return re.search(rf"(?<!\d)({'|'.join(spellings)})(?!\d)", text, re.IGNORECASE) is not None
