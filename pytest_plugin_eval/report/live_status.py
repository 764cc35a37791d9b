"""The status as a terminal shows it. rich is slow to import, so load this only when there is one to draw."""

from __future__ import annotations

import io

from rich.console import Console
from rich.progress_bar import ProgressBar
from rich.text import Text

from pytest_plugin_eval.report import figures
from pytest_plugin_eval.report.status import Activity, Status, Underway, status_parts
from pytest_plugin_eval.report.text import one_line

_MOST_RUNS = 4
_BAR_COLUMNS = 16
_NARROWEST_FOR_BAR = 60
_SHORTEST_NAME = 12
_AGE_COLUMNS = len("10m 00s")


def status_rows(status: Status, columns: int, most_rows: int, *, colour: bool) -> list[str]:
    """At most `most_rows` rows, none wider than `columns`: the figures, then the runs that are under way."""
    console = Console(
        file=io.StringIO(),
        width=columns,
        height=most_rows,
        color_system="standard" if colour else None,
        no_color=not colour,
        force_terminal=colour,
        highlight=False,
    )
    rows = [_figures(status, columns, console)]
    room = min(most_rows - 1, _MOST_RUNS + 1)
    shown = status.underway
    if len(shown) > room:
        shown = shown[: max(room - 1, 0)]
    rows += [_run(run, columns) for run in shown]
    if len(shown) < len(status.underway) and shown:
        rows.append(Text(f"{'':{_AGE_COLUMNS}}  and {len(status.underway) - len(shown)} more", "dim"))
    rendered = []
    for row in rows:
        row.truncate(columns, overflow="ellipsis")
        with console.capture() as capture:
            console.print(row, end="", soft_wrap=True)
        rendered.append(capture.get())
    return rendered


def _figures(status: Status, columns: int, console: Console) -> Text:
    count, *others = status_parts(status)
    row = Text()
    row.append(count, "bold")
    for part in others:
        row.append(" · ", "dim")
        row.append(part, "yellow" if part == Activity.WAITING else None)
    so_far = f" · {figures.duration(status.seconds)} so far"
    has_bar = columns >= _NARROWEST_FOR_BAR and row.cell_len + _BAR_COLUMNS < columns
    if has_bar:
        row = Text.assemble(_bar(status, console), " ", row)
    if row.cell_len + len(so_far) <= columns:
        row.append(so_far, "dim")
    return row


def _bar(status: Status, console: Console) -> Text:
    bar = ProgressBar(
        total=status.planned,
        completed=status.ended,
        width=_BAR_COLUMNS,
        style="dim",
        complete_style="cyan",
        finished_style="cyan",
    )
    text = Text()
    for segment in console.render(bar):
        text.append(segment.text, segment.style)
    text.append("·" * (_BAR_COLUMNS - text.cell_len))  # without colour, rich leaves out the part that is left
    return text


def _run(run: Underway, columns: int) -> Text:
    """A long name gives way, so that the run's label and activity stay in sight."""
    age = Text(f"{figures.duration(run.seconds):>{_AGE_COLUMNS}}  ", "dim")
    rest = Text(f"[{run.label}]")
    if run.activity:
        rest.append(f"  {run.activity}", "dim")
    name = Text(one_line(run.case, 200))
    name.truncate(max(columns - age.cell_len - rest.cell_len, _SHORTEST_NAME), overflow="ellipsis")
    return Text.assemble(age, name, rest)
