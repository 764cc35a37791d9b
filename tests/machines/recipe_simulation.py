"""How often the action fails a pull request. Run this file to print the table in docs/ci.md."""

import random
import re
from pathlib import Path

from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.results.document import CaseResult, GraderResult, RunResult
from pytest_plugin_eval.results.regression import judge_regression
from pytest_plugin_eval.results.scoring import Bar, conclude, run_score

ACTION = (Path(__file__).parents[2] / "action/start_pytest.py").read_text()
THRESHOLD = float(re.search(r"--eval-threshold=([\d.]+)", ACTION)[1])
RUNS = 3


def share_that_fails(cases, before, after, *, trials, graders=1, models=1, threshold=THRESHOLD):
    """`before` and `after` are each grader's chance to pass. `after` may be a list with one for each case."""
    generator = random.Random(0)
    chances = after if isinstance(after, list) else [after] * cases

    def run(chance):
        verdicts = [
            GraderResult(name=str(number), passed=generator.random() < chance, weight=1, explanation="")
            for number in range(graders)
        ]
        return RunResult(score=float(run_score(verdicts)), graders=verdicts)

    def case(chance):
        arms = {
            Arm.WITH: [run(chance) for _ in range(RUNS)],
            Arm.AGAINST: [run(before) for _ in range(RUNS)],
        }
        return conclude(CaseResult(name="a", dir="a", source="prose", arms=arms), Bar(threshold=threshold))

    def fails():
        suite = [case(chance) for chance in chances]
        if any(each.status != "passed" for each in suite):
            return True
        return judge_regression(suite, models).status != "passed"

    return sum(any(fails() for _ in range(models)) for _ in range(trials)) / trials


if __name__ == "__main__":
    for cases, graders in ((5, 1), (12, 1), (12, 3), (30, 1)):
        one_breaks = [0] + [0.9] * (cases - 1)
        shares = [
            share_that_fails(cases, 0.9, after, graders=graders, trials=1000 if after == 0.9 else 300)
            for after in (0.9, 0.8, 0.65, one_breaks)
        ]
        print(f"| {cases} | {graders} | {shares[0]:.1%} |", *(f"{share:.0%} |" for share in shares[1:]))
