"""Random outages, kills and resumes, in a suite whose true Δ is 0."""

import json
import os
import random
import re
import signal
import threading
from pathlib import Path

import pytest
from fault_suites import BAD_KEY, HAIKU, OVERLOADED, RATE_LIMITED, RESET, add, all_runs, case_of
from harness import JUDGE, llm, regex, streamed

from pytest_plugin_eval import Ending, call
from pytest_plugin_eval.scripted.api import Failure, Reply

RUNS = 2
TRUE_SCORES = {"judged": 1, "forbids": 1, "half": 0.5}
SLOTS = len(TRUE_SCORES) * 2 * RUNS
OUTAGES = [
    OVERLOADED,
    RATE_LIMITED,
    RESET,
    Failure(status=500),
    Reply(blocks=[]),
    streamed("hel", cut_by=OVERLOADED),
    streamed("hel", cut_by=RESET),
]
STOPS = [signal.SIGKILL, signal.SIGTERM, BAD_KEY]


class Storm:
    """Plays a model that answers alike in both arms, and lets faults fall on its requests."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lock = threading.Lock()
        self.answers = []  # the number of each final answer that was sent whole
        self.faults = []
        self.process = None
        self.stop = None
        self.requests_until_stop = None  # None in calm weather

    def agent(self, request):
        with self.lock:
            fault = self.fault()
            if fault:
                return fault
            if request.replies_so_far == 0:
                return call("Glob", pattern="*")
            self.answers.append(len(self.answers))
            return f"hello from {case_of(request)}, answer {self.answers[-1]}."

    def judge(self, request):
        with self.lock:
            return self.fault() or "PASS"

    def fault(self):
        if self.requests_until_stop is None:
            return None
        self.requests_until_stop -= 1
        if self.requests_until_stop == 0:
            fault = self.stop
        elif self.random.random() < 0.25 or not self.faults:  # at least one, however the workers interleave
            fault = self.random.choice(OUTAGES)
        else:
            return None
        self.faults.append(fault)
        if isinstance(fault, signal.Signals):
            os.killpg(self.process.pid, fault)
            return RESET
        return fault


def check_figures(result):
    """Whatever was cut short, each figure that is given is the true one."""
    for case in result["cases"]:
        scores = {run["score"] for runs in case["arms"].values() for run in runs}
        assert scores <= {TRUE_SCORES[case["name"]], None}, case
        assert case["aggregates"].get("delta", 0) == 0
    assert result["aggregates"].get("meanDelta", 0) == 0
    assert result["aggregates"].get("effect", "inconclusive") == "inconclusive"


@pytest.mark.parametrize(("seed", "workers"), [(1, 0), (2, 2)])
def test_no_result_is_wrong_and_no_finished_run_is_paid_twice(project, model, seed, workers):
    add(project, "judged", graders={"greets": regex("hello"), "tone": llm()}, runs=RUNS)
    add(project, "forbids", graders={"polite": regex("stupid", match="not_contains")}, runs=RUNS)
    add(project, "half", graders={"greets": regex("hello"), "signs": regex("regards")}, runs=RUNS)
    project.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    storm = Storm(seed)
    model.agent, model.judge = storm.agent, storm.judge
    arguments = ("evals", *HAIKU, *JUDGE, "--eval-threshold=0.5", "--eval-reuse=all", "-n", workers)

    for stop in storm.random.sample(STOPS, len(STOPS)):
        storm.stop = stop
        storm.requests_until_stop = storm.random.randint(4, 9)
        with project.running(*arguments) as storm.process:
            outcome = project.finish(storm.process)
        if outcome.folder:
            check_figures(outcome.json)
            is_whole = all(run["score"] is not None for run in all_runs(outcome))
            assert is_whole or outcome.code != 0, outcome.output
    storm.requests_until_stop = None
    outcome = project.pytest(*arguments).expect(0, "3 passed")

    check_figures(outcome.json)
    assert outcome.json["aggregates"]["meanDelta"] == 0
    assert any(isinstance(fault, signal.Signals) for fault in storm.faults)
    assert any(fault in OUTAGES for fault in storm.faults)
    stored = [json.loads(path.read_text()) for path in project.root.rglob("run.json")]
    assert len({run["id"] for run in stored if Ending(run["ending"]).measured}) == SLOTS
    traces = [Path(run["tracePath"]).read_text() for run in all_runs(outcome)]
    assert len({re.search(r"answer (\d+)", trace)[1] for trace in traces}) == SLOTS
    # A stop can cut off another worker between its last answer and the end of its run.
    in_flight = max(workers - 1, 0) * len(STOPS)
    assert SLOTS <= len(storm.answers) <= SLOTS + in_flight
