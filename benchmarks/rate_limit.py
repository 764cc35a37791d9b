"""A suite that is far wider than its account's rate limit: python benchmarks/rate_limit.py [SCENARIO]"""

import math
import os
import threading
import time

import bench

from pytest_plugin_eval.scripted.api import Failure

RUNS = 24
REQUESTS_A_RUN = 3
REQUESTS_A_SECOND = 0.8
BURST = 6
TURN_SECONDS = 1
FLOOR_SECONDS = (RUNS * REQUESTS_A_RUN - BURST) / REQUESTS_A_SECOND


class Account:
    """A token bucket in front of a model."""

    def __init__(self, answer, *, says_when):
        self._answer = answer
        self._says_when = says_when
        self._lock = threading.Lock()
        self._tokens = BURST
        self._filled_at = time.monotonic()
        self.first_request_at = None
        self.refused = 0

    def __call__(self, request):
        with self._lock:
            now = time.monotonic()
            self.first_request_at = self.first_request_at or now
            self._tokens = min(BURST, self._tokens + (now - self._filled_at) * REQUESTS_A_SECOND)
            self._filled_at = now
            if self._tokens < 1:
                return self._refusal()
            self._tokens -= 1
        return self._answer(request)

    def _refusal(self):
        self.refused += 1
        headers = {}
        if self._says_when:
            headers["retry-after"] = str(math.ceil((1 - self._tokens) / REQUESTS_A_SECOND))
        return Failure(status=429, type="rate_limit_error", message="slow down", headers=headers)


def measure(project, label, *, says_when):
    bench.add_cases(project, RUNS // 3, timeout_seconds=60)
    bench.play_slowly(project.model, lambda request: TURN_SECONDS, 0)
    account = project.model.agent = Account(project.model.agent, says_when=says_when)
    started = time.monotonic()
    process = project.start_pytest("evals", "--eval-ablation", "none", "-n", RUNS)
    outcome = project.finish(process, timeout=900)
    seconds = time.monotonic() - started
    runs = [run for case in outcome.json["cases"] for run in case["arms"]["with"]]
    measured = sum(run["score"] is not None for run in runs)
    print(
        f"| {label} | {measured} of {RUNS} | {seconds:.1f} s | {seconds / FLOOR_SECONDS:.2f}x "
        f"| {account.first_request_at - started:.1f} s | {account.refused} | {os.getloadavg()[0]:.1f} |",
        flush=True,
    )


def with_retry_after(project):
    measure(project, "429 with `retry-after`", says_when=True)


def without_retry_after(project):
    measure(project, "429 without it", says_when=False)


if __name__ == "__main__":
    bench.main(
        [with_retry_after, without_retry_after],
        columns=["Measured", "Time", f"Of the floor, {FLOOR_SECONDS} s", "First request", "429s", "Load"],
    )
