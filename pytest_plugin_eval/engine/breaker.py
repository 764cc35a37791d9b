"""Decides when runs that keep failing should stop a case, or the whole suite."""

from __future__ import annotations

from collections import Counter

from pytest_plugin_eval.model.ending import Ending, NotMeasuredError

_RUNS_IN_A_ROW = 3  # of one case
_CASES_IN_A_ROW = 3


class Breaker:
    """Counts failures in a row. The ledger tells it of each run that was paid for, as the run ends.

    One case may fail for a reason of its own, however often it is run. That stops only this case. The
    suite stops when several cases meet an outage and no run gets through in between.
    """

    def __init__(self) -> None:
        self._failures_in_a_row: Counter[str] = Counter()  # by case
        self._cases_in_outage: set[str] = set()
        self._had_answer = False
        self.stopped_cases: dict[str, NotMeasuredError] = {}

    def stops_suite(
        self, case: str, ending: Ending, failure: NotMeasuredError | None, *, unreachable: bool = False
    ) -> bool:
        """Count a run that has ended. True if no more should start."""
        if ending.measured or ending is Ending.JUDGE_ERROR:
            self._had_answer = True
        if failure is None or failure.ending.partial_reason != "api_error":
            self._failures_in_a_row[case] = 0
            self._cases_in_outage.clear()
            return False
        self._failures_in_a_row[case] += 1
        if self._failures_in_a_row[case] >= _RUNS_IN_A_ROW:
            self.stopped_cases.setdefault(case, failure)
        if failure.of_this_case:
            return False
        self._cases_in_outage.add(case)
        if unreachable and not self._had_answer:  # the address is probably wrong
            return True
        return len(self._cases_in_outage) >= _CASES_IN_A_ROW
