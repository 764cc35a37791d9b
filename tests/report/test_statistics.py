import random
from statistics import fmean

import pytest

from pytest_plugin_eval.results.statistics import delta_interval, effect, permutation_test


@pytest.mark.parametrize(
    ("cases", "interval", "word"),
    [
        ([([1, 1, 1], [0, 0, 0])], (0.046, 1), "helps"),
        ([([0, 0, 0], [1, 1, 1])], (-1, -0.046), "hurts"),
        ([([1, 1, 1], [1, 0, 0])], (-0.220, 1), "inconclusive"),
        ([([1, 1, 1], [1, 0, 0])] * 5, (0.287, 0.890), "helps"),
    ],
)
def test_known_intervals(cases, interval, word):
    assert delta_interval(cases) == pytest.approx(interval, abs=0.0005)
    assert effect(delta_interval(cases)) == word


def test_an_interval_that_touches_zero_is_inconclusive():
    assert effect((0, 1)) == effect((-1, 0)) == "inconclusive"


def test_the_interval_holds_the_raw_delta_and_stays_in_range():
    generator = random.Random(1)
    for _ in range(300):
        cases = [
            [generator.choices([0, 0.3, 1, 1], k=generator.randint(1, 5)) for _ in range(2)]
            for _ in range(generator.randint(1, 6))
        ]
        low, high = delta_interval(cases)
        assert -1 <= low <= fmean(fmean(first) - fmean(second) for first, second in cases) <= high <= 1


@pytest.mark.parametrize("cases", [[], [([1], [])]])
def test_no_interval_without_scores(cases):
    with pytest.raises(ValueError, match="both arms"):
        delta_interval(cases)


def yes_or_no(generator, mean):
    return generator.random() < mean


def rating(generator, mean):
    """Five steps, as from `llm_score`."""
    return sum(generator.random() < mean for _ in range(4)) / 4


def similarity(generator, mean):
    """Any value from 0 to 1, with a standard deviation of at most 0.15."""
    if mean in (0, 1):
        return mean
    return generator.betavariate(10 * mean, 10 * (1 - mean))


def near_or_nothing(generator, mean):
    """A high score or else 0, as when an `assert` comes before the `return`."""
    high = max(mean, 0.9)
    return high * (generator.random() < mean / high)


def draw(generator, chance, runs=3, graders=1, kind=yes_or_no):
    return [sum(kind(generator, chance) for _ in range(graders)) / graders for _ in range(runs)]


def coverage(cases, graders, first, second, trials=1000, kind=yes_or_no):
    generator = random.Random(7)
    intervals = (
        delta_interval(
            [[draw(generator, each, 3, graders, kind) for each in (first, second)] for _ in range(cases)]
        )
        for _ in range(trials)
    )
    return fmean(low <= first - second <= high for low, high in intervals)


@pytest.mark.parametrize(("cases", "graders"), [(1, 1), (1, 3), (5, 1), (12, 1)])
def test_coverage_at_three_runs_an_arm(cases, graders):
    chances = [(0.5, 0.5), (0.9, 0.5), (0.9, 0.1), (0.7, 0.3), (0.95, 0.95), (1, 0.5)]
    covered = [coverage(cases, graders, *pair, trials=500) for pair in chances]
    assert min(covered) >= 0.89
    assert fmean(covered) >= 0.94


@pytest.mark.parametrize(
    ("cases", "fall", "rise"),
    [
        ([([1, 1, 1], [0, 0, 0])], 1 / 20, 1),
        ([([1, 1, 1], [0, 0, 0])] + [([1, 1, 1], [1, 1, 1])] * 30, 1 / 20, 1),
        ([([1, 1, 1], [0, 0, 0])] * 2, 1 / 400, 1),
        ([([0] * 4, [1] * 4)], 1, 1 / 70),
        ([([1], [0, 0, 0])], 1 / 4, 1),
        ([([0.1, 0.2, 0.7], [0.7, 0.1, 0.2])], 14 / 20, 14 / 20),
        ([], 1, 1),
    ],
)
def test_small_permutation_tests_are_exact(cases, fall, rise):
    assert permutation_test(cases) == (fall, rise)


def test_sampling_is_repeatable_and_near_the_exact_value():
    cases = [([1, 1, 0.5], [1, 0, 0.5])] * 3
    sampled = permutation_test(cases, draws=5000)
    assert sampled == permutation_test(cases, draws=5000)
    assert sampled == pytest.approx(permutation_test(cases), abs=0.015)


def test_many_runs_are_sampled_not_listed():
    assert permutation_test([([1] * 45 + [0] * 5, [1] * 20 + [0] * 30)], draws=1000).fall < 0.01


def alarm_rate(cases, graders, fall=0.0, trials=400, draws=300, kind=yes_or_no):
    generator = random.Random(11)

    def suite():
        chances = [generator.uniform(0.5, 1) for _ in range(cases)]
        return [
            [draw(generator, each, 3, graders, kind) for each in (chance, chance - fall)]
            for chance in chances
        ]

    return fmean(permutation_test(suite(), draws).fall < 0.05 for _ in range(trials))


@pytest.mark.parametrize(("cases", "graders"), [(1, 1), (5, 1), (12, 3)])
def test_false_alarms_are_rare(cases, graders):
    assert alarm_rate(cases, graders) <= 0.05


@pytest.mark.parametrize("kind", [rating, similarity, near_or_nothing])
def test_intervals_and_alarms_stay_sound_with_partial_credit(kind):
    for cases in (1, 12):
        for pair in [(0.5, 0.5), (0.9, 0.5), (0.95, 0.05)]:
            assert coverage(cases, 1, *pair, trials=300, kind=kind) >= 0.9
    # Scores that never tie use all of the test's 5%, and 400 trials add a standard error of 1.1%.
    assert alarm_rate(5, 1, kind=kind) <= 0.075
    assert alarm_rate(12, 1, fall=0.25, trials=100, kind=kind) >= 0.6


def test_a_broad_fall_is_found():
    assert alarm_rate(12, 3, fall=0.25, trials=100) >= 0.9
