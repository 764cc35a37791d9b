"""Times what the reference has no counterpart for: python benchmarks/interfaces.py [SCENARIO ...]"""

import contextlib
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil
from bench import add_cases, main, ours, row, timed
from harness import llm, regex

from pytest_plugin_eval import call
from pytest_plugin_eval.plugin.resurvey import SETTLING_SECONDS
from pytest_plugin_eval.suite.plugin_files import survey


def unrelated_run(project):
    """With and without our plugin, in turns, in a project that has no plugin."""
    (folder := project.root.parent / "app").mkdir()
    (folder / "test_it.py").write_text("def test_it(): pass\n")
    seconds = {(): [], ("-p", "no:plugin_eval"): []}
    for _ in range(60):
        for flags, times in seconds.items():
            started = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "pytest", *flags],
                cwd=folder,
                env=project.environment(),
                capture_output=True,
                check=True,
            )
            times.append(time.perf_counter() - started)
    with_us, without = map(statistics.median, seconds.values())
    print(f"| Added to an unrelated pytest run | {(with_us - without) * 1000:.0f} ms | | | |")


def collection(project):
    for count in (100, 1000):
        add_cases(project, count, judged=2)
        row(f"`--collect-only`, {count:,} cases", ours(project, "--collect-only", repeats=3))


def python_cases(project):
    for count in (6, 60):
        project.write(
            "evals/test_rows.py",
            f"import pytest\n@pytest.mark.parametrize('guest', range({count}))\n"
            "@pytest.mark.eval_case(prompt='Greet guest {guest}.')\n"
            "def test_greets(run, guest):\n    assert 'hello' in run.last_message\n",
        )
        row(f"Python cases, {count * 6} serial runs", ours(project, "--eval-reuse", "none"))


def fixture(project):
    project.write(
        "tests/test_scripted.py",
        "import pytest\nfrom pytest_plugin_eval import say\n"
        "@pytest.mark.parametrize('n', range(20))\n"
        "def test_it(plugin_eval, n):\n    assert plugin_eval.run('Hi', script=[say('hi')]).turns\n",
    )
    row("20 scripted `plugin_eval` tests", timed(project, lambda: project.start_pytest("tests")))


def mocks(project):
    add_cases(project, 6)
    project.write("evals/mocks/shop/get.md", "Item {{input.id}}")
    project.model.agent = [call("mcp__shop__get", id=1), "hello"]
    row("A mocked call in each of 36 serial runs", ours(project))


def routing(project):
    project.write("evals/routing.yaml", {"greet": [f"Greet guest {number}." for number in range(12)]})
    project.model.agent = call("Skill", skill="demo:greet")
    row("Routing, 36 serial runs", ours(project))


def earlier_results(project):
    """Also `compare`, on two of them."""
    add_cases(project, 12)
    ours(project, "-n", "2")
    row("`--eval-regrade` of 72 runs, 1 earlier result", ours(project, "--eval-regrade"))
    first = min((project.root / "evals/results").glob("2*"))
    for number in range(200):
        copy = shutil.copytree(first, first.with_name(f"2020-{number:03}"))
        index = copy / "stored-runs.jsonl"
        index.write_text(index.read_text().replace('"id": "', f'"id": "{number}-'))
    row("`--eval-regrade` of 72 runs, 200 earlier results", ours(project, "--eval-regrade"))
    row("`--collect-only`, 200 earlier results", ours(project, "--collect-only"))
    command = (Path(sys.executable).with_name("plugin-eval"), "compare", first, copy)
    row("`plugin-eval compare`, 12 cases", timed(project, lambda: project.start(*command), repeats=3))


def large_plugin(project):
    """The CPU that 20,000 files add to each with-run, once a process has read them all."""
    for number in range(20_000):
        project.write(f"skills/greet/references/{number // 100}/{number}.md", f"Reference {number}.")
    time.sleep(SETTLING_SECONDS)
    for label, looks in (("the first look", 1), ("the looks before and after a with-run", 2)):
        started = time.process_time()
        for _ in range(looks):
            survey(project.root)
        print(f"| 20,000 files, CPU for {label} | {time.process_time() - started:.2f} s | | | |")


def memory(project):
    """Peak resident memory of the Python processes, as replies grow. A worker's includes its supervisor."""
    project.case("case", graders={"greets": regex("hello"), "tone": llm()}, runs=12)
    for size in (2_000, 200_000, 2_000_000):
        project.model.agent = "hello " * (size // 6)
        process = project.start_pytest("evals", "-n", "2", "--eval-reuse", "none", "-qq")
        controller, worker = _peaks(process)
        project.finish(process).expect(0)
        peaks = f"controller {controller} MB, worker {worker} MB"
        print(f"| Memory, 24 replies of {size // 1000:,} kB | {peaks} | | | |")


def _peaks(process):
    controller = worker = 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            main_process = psutil.Process(process.pid)
            controller = max(controller, main_process.memory_info().rss)
            for child in main_process.children():
                supervisors = [
                    each for each in child.children() if "supervisor_process.py" in " ".join(each.cmdline())
                ]
                if supervisors:  # other children are Claude Code, or about to become it
                    worker = max(worker, sum(each.memory_info().rss for each in (child, *supervisors)))
        time.sleep(0.02)
    return controller // 10**6, worker // 10**6


if __name__ == "__main__":
    main(
        [
            unrelated_run,
            collection,
            python_cases,
            fixture,
            mocks,
            routing,
            earlier_results,
            large_plugin,
            memory,
        ]
    )
