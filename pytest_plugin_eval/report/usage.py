"""Dollars, tokens and seconds of a run as every report writes them. With `sign="+"` they are differences."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.report.figures import ABSENT
from pytest_plugin_eval.results.document import CaseResult
from pytest_plugin_eval.results.usage import Usage, extra_usage


def dollars(usd: float | None, sign: str = "") -> str:
    """To a tenth of a cent, since one run often costs only a few cents."""
    if usd is None:
        return ABSENT
    number = f"{usd:{sign}z,.3f}"
    if number[0] in "+-":
        return f"{number[0]}${number[1:]}"
    return f"${number}"


def tokens(count: float | None, sign: str = "") -> str:
    if count is None:
        return ABSENT
    return f"{count:{sign}z,.0f}"


def seconds(duration: float | None, sign: str = "") -> str:
    if duration is None:
        return ABSENT
    return f"{duration:{sign}z,.1f}s"


def in_words(usage: Usage, sign: str = "") -> str:
    """As in `+$0.012, +1,200 tokens, +3.0s`, without what is not known."""
    parts = []
    if usage.cost_usd is not None:
        parts.append(dollars(usage.cost_usd, sign))
    if usage.tokens is not None:
        parts.append(f"{tokens(usage.tokens, sign)} tokens")
    if usage.seconds is not None:
        parts.append(seconds(usage.seconds, sign))
    return ", ".join(parts)


def what_the_plugin_costs(cases: Sequence[CaseResult]) -> str:
    """A sentence on the difference between the arms. It is empty if none was measured."""
    difference = extra_usage(cases)
    if not (difference.cost_usd or difference.tokens or difference.seconds):
        return ""
    extra = in_words(difference, "+")
    if any(case.arms.get(Arm.AGAINST) for case in cases):
        return f"What the change costs in a run: {extra}"
    return f"What the plugin costs in a run: {extra}"
