"""How much of a difference between scores may be noise."""

from __future__ import annotations

import itertools
import math
import operator
import random
from collections.abc import Sequence
from typing import Literal, NamedTuple

Scores = Sequence[float]

_Z_95 = 1.96
_DRAWS = 10_000
_TIE = 1e-9  # sums of the same scores in another order differ by less


def mean(scores: Scores) -> float:
    return math.fsum(scores) / len(scores)


def delta_interval(cases: Sequence[tuple[Scores, Scores]]) -> tuple[float, float]:
    """A nominal 95% interval on the mean over `cases` of (first arm − second arm).

    As in Agresti–Caffo, each arm gains one pass and one failure, shared among the cases, so that three
    equal scores do not look like certainty. Every arm needs at least one score.
    """
    if not cases or not all(first and second for first, second in cases):
        raise ValueError("an interval needs a score in both arms of every case")
    share = 1 / len(cases)
    arms = [(_padded(first, share), _padded(second, share)) for first, second in cases]
    centre = mean([first.mean - second.mean for first, second in arms])
    half_width = _Z_95 * share * math.sqrt(sum(first.variance + second.variance for first, second in arms))
    delta = mean([mean(first) - mean(second) for first, second in cases])
    return max(-1.0, min(centre - half_width, delta)), min(1.0, max(centre + half_width, delta))


def effect(interval: tuple[float, float]) -> Literal["helps", "hurts", "inconclusive"]:
    """What an interval on Δ shows. It shows nothing while it holds zero."""
    low, high = interval
    if low > 0:
        return "helps"
    if high < 0:
        return "hurts"
    return "inconclusive"


class _Estimate(NamedTuple):
    mean: float
    variance: float


def _padded(scores: Scores, share: float) -> _Estimate:
    count = len(scores) + 2 * share
    centre = (math.fsum(scores) + share) / count
    squares = (math.fsum(score * score for score in scores) + share) / count
    return _Estimate(centre, (squares - centre * centre) / (count - 1))


class PValues(NamedTuple):
    """One-sided: the chance of a fall, or of a rise, at least this large if nothing had changed."""

    fall: float
    rise: float


def permutation_test(cases: Sequence[tuple[Scores, Scores]], draws: int = _DRAWS) -> PValues:
    """Test the mean change over `cases` of (before, after) by dealing each case's runs out again.

    Exact when there are at most `draws` ways to deal; otherwise sampled, with a fixed seed.
    """
    varied = [(before, after) for before, after in cases if len({*before, *after}) > 1]
    observed = sum(mean(after) - mean(before) for before, after in varied)
    if math.prod(_ways(*case) for case in varied) <= draws:
        # Sampling would put the 1 in 20 of three runs against three on either side of 0.05.
        totals = [sum(deal) for deal in itertools.product(*(_every_change(*case) for case in varied))]
    else:
        generator = random.Random(0)
        totals = [0.0] * draws
        for before, after in varied:
            totals = list(map(operator.add, totals, _drawn_changes(before, after, draws, generator)))
        totals.append(observed)
    return PValues(
        fall=sum(total <= observed + _TIE for total in totals) / len(totals),
        rise=sum(total >= observed - _TIE for total in totals) / len(totals),
    )


def _ways(before: Scores, after: Scores) -> int:
    return math.comb(len(before) + len(after), len(after))


def _changes(before: Scores, after: Scores, dealt_sums: Sequence[float]) -> list[float]:
    total = sum(before) + sum(after)
    return [dealt / len(after) - (total - dealt) / len(before) for dealt in dealt_sums]


def _every_change(before: Scores, after: Scores) -> list[float]:
    deals = itertools.combinations([*before, *after], len(after))
    return _changes(before, after, [sum(deal) for deal in deals])


def _drawn_changes(before: Scores, after: Scores, draws: int, generator: random.Random) -> list[float]:
    if _ways(before, after) <= draws:
        return generator.choices(_every_change(before, after), k=draws)
    pool = [*before, *after]
    return _changes(before, after, [sum(generator.sample(pool, len(after))) for _ in range(draws)])
