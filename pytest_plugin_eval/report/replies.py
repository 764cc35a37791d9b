"""Tells when the arms of a conversation were not told the same, which bears on what its Δ means."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.results.document import CaseResult, RunResult

Numbers = tuple[int, ...]  # of the set replies that one run got, in the order it got them


def difference(case: CaseResult) -> str | None:
    """Which set replies the measured runs of each arm got, such as `with #1 #2; without #1`.

    None if the arms got the same ones, in the same share of their runs.
    """
    by_arm: dict[Arm, list[Numbers]] = {}
    for arm in Arm:
        got = [_numbers(run) for run in case.arms.get(arm, ()) if run.score is not None]
        if got:
            by_arm[arm] = got
    if len({_shares(got) for got in by_arm.values()}) < 2:
        return None
    return "; ".join(f"{arm} {_describe(got)}" for arm, got in by_arm.items())


def _numbers(run: RunResult) -> Numbers:
    return tuple(reply.number for reply in run.replies or () if reply.number is not None)


def _shares(got: Sequence[Numbers]) -> frozenset[tuple[Numbers, float]]:
    return frozenset((numbers, got.count(numbers) / len(got)) for numbers in got)


def _describe(got: Sequence[Numbers]) -> str:
    parts = []
    for numbers in dict.fromkeys(got):
        part = " ".join(f"#{number}" for number in numbers) or "none"
        if got.count(numbers) < len(got):
            part += f" ({got.count(numbers)} of {len(got)})"
        parts.append(part)
    return ", ".join(parts)
