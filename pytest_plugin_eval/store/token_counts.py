"""Notices text that a gateway has begun or ceased to add, by the tokens that the API counts for a request."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.frame import Frame, TokenCount, count_in
from pytest_plugin_eval.store.index import IndexEntry


def why_counted_otherwise(
    baseline: IndexEntry, of_its_case: Iterable[IndexEntry], new: dict[Arm, Frame]
) -> str | None:
    """Why a stored baseline may have been sent other text than today's runs are. None if nothing shows that.

    `of_its_case` are the stored runs with its model, newest first. `new` has this session's latest frames.
    """
    own = count_in(baseline.frame)
    if own is None:
        return None
    counted = [run for run in of_its_case if count_in(run.frame)]
    latest = next((run for run in counted if run.arm is baseline.arm), baseline)
    new_baseline = count_in(new.get(baseline.arm, {}))
    if _differ(own, new_baseline or count_in(latest.frame)):
        return "the API now counts another number of tokens for the same request, as when a gateway adds text"
    with_plugin = [run for run in counted if run.arm is Arm.WITH]
    if new_baseline or not with_plugin:
        return None
    # An edit can change the count by chance. One new baseline run then shows that the others stand.
    beside = min(with_plugin, key=lambda run: _seconds_between(run, latest))
    today = count_in(new.get(Arm.WITH, {}))
    if any(_differ(count_in(run.frame), today) for run in with_plugin if run.started_at >= beside.started_at):
        return "the API counts more or fewer tokens than the edits explain, so one new run checks the others"
    return None


def _differ(one: TokenCount | None, other: TokenCount | None) -> bool:
    return one is not None and other is not None and not one.agrees_with(other)


def _seconds_between(one: IndexEntry, other: IndexEntry) -> float:
    return abs(
        datetime.fromisoformat(one.started_at) - datetime.fromisoformat(other.started_at)
    ).total_seconds()
