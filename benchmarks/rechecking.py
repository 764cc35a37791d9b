"""The CPU time that it takes to recheck a stored baseline: python benchmarks/rechecking.py

A session whose baselines ran `cat` reuses them at once. One whose baselines ran a script replays them first.
"""

import os

from bench import sealed_project

from pytest_plugin_eval import call

RUNS = 3


def cpu_seconds_of_second_session(command, file_count):
    with sealed_project() as project:
        project.write("evals/work/fixture/check.sh", "echo checked")
        for number in range(file_count):
            project.write(f"evals/work/fixture/{number % 20}/{number}.txt", f"line {number}\n" * 100)
        project.case("work", workspace="fixture", runs=RUNS)
        project.model.agent = [call("Bash", command=command), "hello"]
        for _ in range(2):
            project.model.forget()
            before = os.times()
            project.finish(project.start_pytest("evals", "--eval-allow-tools=Bash"), timeout=900).expect(0)
        after = os.times()
        assert len(project.model.runs) == RUNS, "a baseline was paid for again"
        return after.children_user + after.children_system - before.children_user - before.children_system


def main():
    for file_count in (200, 2000):
        plain = cpu_seconds_of_second_session("cat check.sh", file_count)
        replayed = cpu_seconds_of_second_session("sh check.sh", file_count)
        added = (replayed - plain) / RUNS
        print(f"{file_count:,} files: {plain:.1f} s and {replayed:.1f} s of CPU, so {added:.1f} s a replay")


if __name__ == "__main__":
    main()
