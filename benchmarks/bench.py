"""What the benchmarks share: a sealed plugin with a scripted model, and timed commands."""

import contextlib
import itertools
import resource
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from harness import CLAUDE, Model, Project, llm, regex, seal, slowly

from pytest_plugin_eval import call

_TIMEOUT_SECONDS = 3600
_replies = itertools.count()


@dataclass
class Timing:
    seconds: float
    cpu_seconds: float  # of the command and all that it started
    agent_calls: int
    judge_calls: int


@contextlib.contextmanager
def sealed_project():
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        (home := Path(folder, "home")).mkdir()
        seal(patch, home)
        model = Model()
        with model.api:
            yield Project(Path(folder, "demo"), model)


def add_cases(project, count, *, judged=0, **fields):
    graders = {"greets": regex("hello"), **{f"judged-{n}": llm(f"It meets rule {n}.") for n in range(judged)}}
    for number in range(count):
        project.case(f"case-{number:04}", f"Greet guest {number}.", graders=graders, **{"runs": 3, **fields})


def play_slowly(model, turn_seconds, vote_seconds):
    """Three turns a run, and every reply different. `turn_seconds` is a function of the request."""

    def agent(request):
        reply = slowly(f"hello, number {next(_replies)}", turn_seconds(request))
        return (
            reply
            if request.replies_so_far == 2
            else replace(reply, blocks=list(call("Glob", pattern="*").blocks))
        )

    model.agent, model.judge = agent, slowly("PASS", vote_seconds)


def timed(project, start, *, code=0, repeats=1):
    """The median of the repeats. `start` gives a process."""
    seconds, cpu_seconds = [], []
    for _ in range(repeats):
        project.model.forget()
        cpu_before = _cpu_of_children()
        process = start()
        started = time.perf_counter()
        output = process.communicate(timeout=_TIMEOUT_SECONDS)
        seconds.append(time.perf_counter() - started)
        cpu_seconds.append(_cpu_of_children() - cpu_before)
        assert process.returncode == code, "".join(output)
    return Timing(
        statistics.median(seconds),
        statistics.median(cpu_seconds),
        len(project.model.agent_requests),
        len(project.model.judge_requests),
    )


def _cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def ours(project, *arguments, **options):
    return timed(project, lambda: project.start_pytest("evals", *arguments), **options)


def reference(project, *arguments, **options):
    command = (CLAUDE, "plugin", "eval", ".", "--trust-plugin", "--no-publish", *arguments)
    return timed(project, lambda: project.start(*command), **options)


def row(label, timing, beside=None):
    ratio = f"{beside.seconds / timing.seconds:.2f}x" if beside else ""
    times = f"{timing.seconds:.2f} s | {ratio} | {timing.cpu_seconds:.1f} s"
    print(f"| {label} | {times} | {timing.agent_calls} | {timing.judge_calls} |", flush=True)


def main(scenarios, columns=("Time", "Faster by", "CPU", "Agent calls", "Judge calls")):
    by_name = {scenario.__name__: scenario for scenario in scenarios}
    if unknown := set(sys.argv[1:]) - by_name.keys():
        sys.exit(f"unknown scenario {min(unknown)}; choose from {', '.join(by_name)}")
    print(f"| Scenario | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in sys.argv[1:] or by_name:
        with sealed_project() as project:
            by_name[name](project)
