"""The terminal's table of cases: which rows and columns it shows, and which notes it tells once."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import replace

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.report import figures, overview, wording
from pytest_plugin_eval.report.columns import Column, text_columns
from pytest_plugin_eval.report.layout import TableRow, room_for_names, table, width, wrap
from pytest_plugin_eval.report.notes import Note, did_not_load, failed_grader
from pytest_plugin_eval.report.overview import Row
from pytest_plugin_eval.report.repeats import root_cause, some_of
from pytest_plugin_eval.report.text import one_line
from pytest_plugin_eval.results.chances import is_baseline_in_doubt
from pytest_plugin_eval.results.document import CaseStatus, Result

_MOST_ROWS_UNFOLDED = 30
_SHARE_OF_NAMES_THAT_FIT = 0.9  # a few very long names do not cost the table its columns
_RUNS_OF_A_REASON = re.compile(r" \((?:\w+-\d+(?:, )?)+\)(?=; |$)")

_Subject = tuple[str, str]  # a note's topic and its quotation


def case_table(
    result: Result, columns: int, *, verbose: bool, with_advice: bool, with_errors: bool
) -> list[list[str]]:
    """The table and then, if there are any, the notes that several of its rows share."""
    rows = []
    for row in overview.rows(result):
        notes = _notes_of(row, result, with_advice)
        if row.case.status == "error" and not with_errors and is_baseline_in_doubt(row.case):
            # ERRORS has the grant.
            notes = [note for note in notes if note.quote != row.case.no_delta_because]
        rows.append(replace(row, notes=notes))
    shared = _shared_notes(rows)
    shown = []
    folded: Counter[CaseStatus] = Counter()
    for row in rows:
        own = replace(row, notes=[note for note in row.notes if _subject(note) not in shared])
        if not with_errors:
            own = replace(own, notes=[_without_cause(note, [row]) for note in own.notes])
        if verbose or len(rows) <= _MOST_ROWS_UNFOLDED or not _can_be_folded(own):
            shown.append(own)
        else:
            folded[row.case.status] += 1

    lines = []
    if shown:
        lines += _laid_out(shown, _columns_that_fit(result, shown, columns, verbose), columns)
    for status, number in folded.items():
        cases = figures.count(number, "more case" if shown else "case")
        line = f"{cases} {status.replace('_', ' ')}; the report lists them, as does -v"
        lines += wrap(line, columns, f"{wording.STATUS_MARKS[status]} ")
    if result.suite.against and any(Arm.AGAINST in case.arms for case in result.cases):
        lines += wrap(f"AGAINST is the plugin at {one_line(result.suite.against)}", columns, "  ")
    if not shared:
        return [lines]
    return [lines, _shared_lines(shared, columns, verbose, with_errors)]


def _notes_of(row: Row, result: Result, with_advice: bool) -> list[Note]:
    """The row's notes, without what another part of the summary says."""
    if did_not_load(row.case) and result.load_errors and not row.members:
        return [Note("did not load", tone="bad")]
    notes: dict[_Subject | Note, Note] = {}
    for note in row.notes:
        if note.topic == "advice" and not with_advice:
            continue
        subject = _subject(note)
        if subject and subject in notes:  # some runs met an error, and it kept the others from starting
            note = replace(note, lead=note.topic, quote=subject[1])
        if subject and subject[1] == result.partial_detail:
            note = replace(note, quote="")
        notes[subject or note] = note
    return list(notes.values())


def _without_cause(note: Note, rows: list[Row]) -> Note:
    """Why a run of an erring case was not measured is under pytest's ERRORS already."""
    if note.topic.startswith("not measured") and all(row.case.status == "error" for row in rows):
        return replace(note, quote="")
    return note


def _subject(note: Note) -> _Subject | None:
    """What the note is about, whichever runs it names. None if it belongs to its row alone."""
    if not note.topic:
        return None
    if note.topic == "advice":
        return note.topic, note.quote.partition(": ")[2] or note.quote
    return note.topic, root_cause(_RUNS_OF_A_REASON.sub("", note.quote))


def _shared_notes(rows: list[Row]) -> dict[_Subject, list[Row]]:
    having = defaultdict(list)
    for row in rows:
        for subject in dict.fromkeys(map(_subject, row.notes)):
            if subject:
                having[subject].append(row)
    return {subject: its_rows for subject, its_rows in having.items() if len(its_rows) > 1}


def _shared_lines(
    shared: dict[_Subject, list[Row]], columns: int, verbose: bool, with_errors: bool
) -> list[str]:
    by_rows: dict[tuple[str, ...], list[Note]] = defaultdict(list)
    for subject, rows in shared.items():
        topic, quote = subject
        leads = {note.lead for row in rows for note in row.notes if _subject(note) == subject}
        lead = leads.pop() if len(leads) == 1 else topic  # it names runs only if they are the same in all
        note = Note(lead, quote, topic=topic)
        if not with_errors:
            note = _without_cause(note, rows)
        by_rows[tuple(row.title for row in rows)].append(note)
    lines = []
    for titles, notes in by_rows.items():
        named = some_of(titles, every_name=verbose)
        lines += wrap(f"In {figures.count(len(titles), 'case')} ({named}):", columns, rest="    ")
        for note in notes:
            lines += wrap(str(note), columns, "  ", "    ")
    return lines


def _can_be_folded(row: Row) -> bool:
    """Whether the row needs no attention. `row` has only the notes that no other row shares."""
    if row.case.status in ("skipped", "not_run"):
        return not row.notes and not row.members
    if row.case.status != "passed" or row.members or row.case.expected_to_fail:
        return False
    if row.contrast and row.contrast.delta is not None and round(row.contrast.delta, 9) < 0:
        return False
    within_threshold = failed_grader(row.case)
    return all(note.tone == "info" or note in within_threshold for note in row.notes)


def _columns_that_fit(result: Result, rows: list[Row], columns: int, verbose: bool) -> list[Column]:
    shown = text_columns(result, rows)
    if verbose:
        return shown
    shown = [column for column in shown if not column.only_when_verbose]
    name_widths = sorted(width(_name(row)) for row in rows)
    wanted = name_widths[int(len(rows) * _SHARE_OF_NAMES_THAT_FIT)]
    widest = {column: max([column.title, *map(column.text, rows)], key=width) for column in shown}
    if wanted > room_for_names([[widest[column] for column in shown if not column.gives_way]], columns):
        wanted = len("  CASE")  # the names need lines of their own in any case
    for column in sorted(shown, key=lambda column: -column.gives_way):
        if column.gives_way and wanted > room_for_names([[widest[each] for each in shown]], columns):
            shown.remove(column)
    return shown


def _laid_out(rows: list[Row], shown: list[Column], columns: int) -> list[str]:
    body = [TableRow("  CASE", [column.title for column in shown])]
    for row in rows:
        body.append(TableRow(_name(row), [column.text(row) for column in shown], list(map(str, row.notes))))
    return table(body, "".join(column.side for column in shown), columns)


def _name(row: Row) -> str:
    return f"{wording.STATUS_MARKS[row.case.status]} {row.title}"
