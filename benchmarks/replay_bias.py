"""Simulates what keeping runs does to a skill's measured firing rate: python benchmarks/replay_bias.py

The skill fires at a fixed rate, and each edit is to its body, so a run differs just if the skill fired in it.
"""

import random

from pytest_plugin_eval.store.uses import CaseParts, reason_to_redo

RUNS = 3
TRIALS = 20_000
TRUE_RATES = (0.1, 0.25, 0.5, 0.9)
EDITED = "skills/greet/SKILL.md"
PARTS = CaseParts(names={EDITED: "demo:greet"})


def redo_touched_runs(runs, has_ever_fired, new_run):
    return [fired and new_run() for fired in runs]


def redo_touched_case(runs, has_ever_fired, new_run):
    if any(runs):
        return [new_run() for _ in runs]
    return runs


def our_rule(runs, has_ever_fired, new_run):
    used = {"called greet"} if has_ever_fired else set()
    if reason_to_redo([EDITED], PARTS, used, used):
        return [new_run() for _ in runs]
    return runs


def measured_rates(rule, true_rate, history, generator):
    """The mean measured rate after one edit and after ten. `history` counts all runs before the first."""

    def new_run():
        return generator.random() < true_rate

    fired_after = [0] * 10
    for _ in range(TRIALS):
        earlier = [new_run() for _ in range(history)]
        runs, has_ever_fired = earlier[-RUNS:], any(earlier)
        for edit in range(10):
            runs = rule(runs, has_ever_fired, new_run)
            has_ever_fired = has_ever_fired or any(runs)
            fired_after[edit] += sum(runs)
    return fired_after[0] / TRIALS / RUNS, fired_after[-1] / TRIALS / RUNS


def main():
    generator = random.Random(0)
    print("| Rule |", " | ".join(f"True {rate:.0%}" for rate in TRUE_RATES), "|\n|---|--:|--:|--:|--:|")
    for label, rule, history in (
        ("Redo only the runs that differ", redo_touched_runs, RUNS),
        ("Redo a case if a run differs", redo_touched_case, RUNS),
        ("Ours: redo a case that ever used it", our_rule, RUNS),
        ("Ours, with 12 earlier runs", our_rule, 12),
    ):
        cells = []
        for true_rate in TRUE_RATES:
            first, tenth = measured_rates(rule, true_rate, history, generator)
            cells.append(f"{first * 100:.0f}, {tenth * 100:.0f}")
        print(f"| {label} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
