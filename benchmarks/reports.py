"""Prints the figures in docs/results.md: `python benchmarks/reports.py`."""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
sys.path.insert(0, str(Path(__file__).parent.parent / "tests" / "report"))

from sample_results import result, showcase

from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import ToolCall

PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def write(cases, path):
    """A fifth of the cases fail. Each run has a 93 kB trace with 15 tool calls, and three files."""
    kinds = showcase().cases[:5]
    made = result(*(kinds[number % 5].model_copy(update={"name": f"c{number}"}) for number in range(cases)))
    calls = [ToolCall(name="Read", input={"file_path": "a/b.txt"}, result="some line of text\n" * 300)] * 15
    sample = Run.sample("reply text. " * 250, tool_calls=calls, files=dict.fromkeys("abc", "abc\n" * 500))
    started = time.perf_counter()
    from pytest_plugin_eval.report.html import write_report

    write_report(made, path, lambda _: Run(trace=sample.trace, files=sample.files))
    print(
        f"{cases} cases: {path.stat().st_size / 1e6:.1f} MB, written in {time.perf_counter() - started:.2f} s"
    )


def reports(folder):
    from playwright.sync_api import sync_playwright
    from test_html_in_chromium import launch

    with sync_playwright() as playwright:
        browser = launch(playwright)
        for cases in (12, 100, 1000):
            path = folder / f"{cases}.html"
            # In a process of its own, so that imports count.
            subprocess.run([sys.executable, __file__, str(cases), path], check=True)
            page = browser.new_page()
            started = time.perf_counter()
            page.goto(path.as_uri())
            page.evaluate(PAINTED)
            print(f"  loaded in {time.perf_counter() - started:.2f} s", flush=True)
            page.close()


def simulations():
    from test_statistics import alarm_rate, coverage, near_or_nothing, rating, similarity, yes_or_no

    chances = list(itertools.combinations_with_replacement([1, 0.95, 0.9, 0.7, 0.5, 0.3, 0.1, 0.05, 0], 2))
    suites = [(cases, 1, yes_or_no) for cases in (1, 5, 12)] + [(12, 3, yes_or_no)]
    suites += itertools.product((1, 5, 12), [1], (rating, similarity, near_or_nothing))
    for cases, graders, kind in suites:
        worst = min(coverage(cases, graders, *pair, trials=1500, kind=kind) for pair in chances)
        rates = [f"{alarm_rate(cases, graders, fall, 2000, 1000, kind):.1%}" for fall in (0, 0.1, 0.25)]
        print(
            f"{cases} cases, {graders} graders, {kind.__name__}: coverage {worst:.1%};",
            "alarms at falls of 0, 0.1, 0.25:",
            *rates,
        )


if __name__ == "__main__":
    if sys.argv[1:]:
        write(int(sys.argv[1]), Path(sys.argv[2]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            reports(Path(scratch))
        simulations()
