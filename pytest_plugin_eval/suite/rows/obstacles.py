"""Why a file of another runner's evals cannot be run here without changing what it asks."""

from __future__ import annotations

from pytest_plugin_eval.suite.rows.checks import checks_of
from pytest_plugin_eval.suite.rows.dialects import WrittenRow, plain_fields, written_rows
from pytest_plugin_eval.suite.rows.inputs import NOT_SUPPORTED, cannot_be_played


def obstacle_in(data: object) -> str | None:
    """The first such cause in a file's data, with the way out."""
    for row in written_rows(data):
        obstacle = obstacle_in_row(row) if row.prompt_key else None
        if obstacle:
            return obstacle
    steps = plain_fields(data).get("expects")
    if isinstance(steps, list) and any(WrittenRow(keys=(), value=step).prompt_key for step in steps):
        return (
            "'expects' lists steps for another runner, which prepares their machine; "
            "list those that need no setup under 'evals'"
        )
    return None


def obstacle_in_row(row: WrittenRow) -> str | None:
    """What the row needs that only another runner has."""
    for key in NOT_SUPPORTED:
        if key in row.fields:
            return cannot_be_played(key)
    for message, _ in checks_of(row).faults:
        return message
    return None
