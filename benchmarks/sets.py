"""What a row of a set costs with an instant model: `python benchmarks/sets.py [ROWS...]`.

It makes one real run a row, for 100 and for 1,000 rows unless told otherwise, which takes minutes.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests" / "report"))

from bench import ours, sealed_project

PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
# The rows stand in the decorator, as people write them. Every twentieth misses.
SUITE = """
import pytest

@pytest.mark.parametrize(("text", "label"), [
ROWS
])
@pytest.mark.eval_case(prompt="Label this: {text}", runs=1, pass_rate=0.9)
def test_label(run, text, label):
    run.record(label=label, predicted=run.last_message)
    assert run.last_message == label

def test_accuracy(eval_results):
    rows = [run.values for run in eval_results.runs("test_label")]
    assert sum(row["label"] == row["predicted"] for row in rows) >= 0.9 * len(rows)
"""


def write_set(project, rows):
    lines = []
    for number in range(rows):
        label = "negative" if number % 20 == 19 else "positive"
        lines.append(f'    ("review {number}", "{label}"),')
    project.write("evals/test_labels.py", SUITE.replace("ROWS", "\n".join(lines)))
    project.model.agent = "positive"


def cpu_seconds():
    """Of the processes that have ended: pytest, and the runs of Claude Code that it waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def seconds_to_open(report):
    from playwright.sync_api import sync_playwright
    from test_html_in_chromium import launch

    with sync_playwright() as playwright:
        page = launch(playwright).new_page()
        started = time.perf_counter()
        page.goto(report.as_uri())
        page.evaluate(PAINTED)
        return time.perf_counter() - started


def summary_lines(folder):
    from pytest_plugin_eval import Result
    from pytest_plugin_eval.report import terminal

    return len(terminal.summary_lines(Result.from_json((folder / "aggregate-result.json").read_bytes())))


def measure(rows, folder):
    with sealed_project() as project:
        write_set(project, rows)
        before = cpu_seconds()
        timing = ours(project, "-q", "--eval-ablation=none", f"--eval-output-dir={folder}")
        cpu = cpu_seconds() - before
        assert timing.agent_calls == rows
    report = folder / "report.html"
    print(f"| {rows:,} | {1000 * cpu / rows:.0f} ms | {1000 * timing.seconds / rows:.0f} ms ", end="")
    print(f"| {summary_lines(folder)} lines | {report.stat().st_size / 1e6:.1f} MB ", end="", flush=True)
    print(f"| {seconds_to_open(report):.2f} s |", flush=True)


if __name__ == "__main__":
    print("| Rows | CPU a row | Wall a row | Summary | Report | Opens in |\n|--:|--:|--:|--:|--:|--:|")
    for count in sys.argv[1:] or (100, 1000):
        with tempfile.TemporaryDirectory() as scratch:
            measure(int(count), Path(scratch))
