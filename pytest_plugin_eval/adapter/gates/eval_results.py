"""The `eval_results` fixture: the session's graded runs, for a test that judges many at once."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import pytest

from pytest_plugin_eval.adapter.gates.census import KnownCase, named
from pytest_plugin_eval.engine.build_result import part_of
from pytest_plugin_eval.errors import did_you_mean, shown_path
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.trace import Tokens
from pytest_plugin_eval.report.text import one_line, plain
from pytest_plugin_eval.results.chances import is_baseline_in_doubt
from pytest_plugin_eval.results.document import CaseResult, Result, RunResult, TokenCounts
from pytest_plugin_eval.results.gaps import NOT_SELECTED


class NoVerdict(pytest.fail.Exception):  # type: ignore[name-defined, misc]
    """A gate cannot be judged. It is reported as an error, never as a failure."""

    __module__ = "builtins"  # as for pytest's own outcomes, so that reports show the name alone


@dataclass(frozen=True, kw_only=True)
class GradedRun:
    """One measured run. Its cost, time and tokens are the agent's own, and reuse does not change them."""

    case: str  # its case's name
    number: int
    values: dict[str, Any]  # what graders kept with `run.record`
    score: float
    passed: bool
    cost_usd: float | None  # None when the model has no known price
    duration_seconds: float
    tokens: Tokens
    trace_path: str  # `Run.load` opens it


class EvalResults:
    """What the cases of this session measured, for one model and effort.

    Asking for cases of which only a part was selected skips the test. Asking for runs that are missing, as
    after an outage, makes it an error.
    """

    def __init__(
        self,
        *,
        result: Callable[[], Result],
        selected: Sequence[KnownCase],
        left_out: Sequence[KnownCase],
        file: Path,
        is_rerun: bool,
    ) -> None:
        self._whole_result = result
        self._result: Result | None = None  # this test's own copy
        self._selected = selected
        self._left_out = left_out
        self._file = file
        self._is_rerun = is_rerun  # --lf selected the test, since it failed
        self.asked: list[str | None] = []  # the names asked for so far; None stands for the whole suite
        self.lacked_cases = False  # it skipped the test, since a case was not selected

    def __repr__(self) -> str:
        return f"<EvalResults of {len(self._selected)} cases>"

    def runs(self, name: str, arm: str = "with") -> list[GradedRun]:
        """The graded runs of a case, a function, or a group by its path from the eval directory.

        They are in the order of the result. Runs that the suite itself skipped are left out.
        """
        __tracebackhide__ = True
        if arm not in list(Arm):
            _no_verdict(f"arm is one of {', '.join(Arm)}, not {arm!r}")
        name = str(name)
        self.asked.append(name)
        cases = self._results_of(self._find(name), repr(name))
        runs = []
        for case in cases:
            for run in self._measured(case, [Arm(arm)]):
                runs.append(_graded_run(case, run))
        if not runs:
            pytest.skip(f"{name!r} has no graded run in the {arm}-arm")
        return runs

    @property
    def result(self) -> Result:
        """The result of the whole suite, as it stands before the tests that use this fixture."""
        __tracebackhide__ = True
        if self._result:
            return self._result
        self.asked.append(None)
        cases = self._results_of([*self._selected, *self._left_out], "the suite")
        if not cases:
            pytest.skip("the suite has no case")
        for case in cases:
            self._measured(case, list(case.arms))
        self._result = part_of(self._whole_result(), cases).model_copy(deep=True)
        return self._result

    def _find(self, name: str) -> list[KnownCase]:
        __tracebackhide__ = True
        every = [*self._selected, *self._left_out]
        found = named(name, every, self._file)
        if not found:
            names = {case.function or case.name for case in every}
            advice = did_you_mean(name, sorted(names)) or "; a group goes by its path from the eval directory"
            _no_verdict(f"no case, function or group is named {name!r}{advice}")
        owners = {(case.path, case.function_id) for case in found if case.has_name(name)}
        if len(owners) > 1:
            places = sorted(function or shown_path(path) for path, function in owners)
            _no_verdict(f"{name!r} stands for {' and '.join(places[:3])}; give a node id or a path")
        return found

    def _results_of(self, cases: Sequence[KnownCase], what: str) -> list[CaseResult]:
        __tracebackhide__ = True
        cases = [case for case in cases if not case.is_skipped]
        wanted = {case.id for case in cases}
        selected = {case.id for case in self._selected}
        for case in cases:
            if case.id not in selected:
                self._not_selected(f"it needs all of {what}, and {one_line(case.name)} was not selected")
        if not cases:
            return []
        return [case for case in self._whole_result().cases if case.id in wanted]

    def _measured(self, case: CaseResult, arms: Sequence[Arm]) -> list[RunResult]:
        """The case's measured runs in these arms. It ends the test if any is missing."""
        __tracebackhide__ = True
        name = one_line(case.name)
        if case.status == "error" and not any(case.arms.values()):
            _no_verdict(f"no verdict, since {name} did not load: {one_line(case.reasons[0], 500)}")
        if is_baseline_in_doubt(case) and any(arm.is_baseline for arm in arms):
            _no_verdict(f"no verdict, since in {name} {one_line(case.no_delta_because or '', 500)}")
        measured = []
        for arm in arms:
            for run in case.arms.get(arm, ()):
                label = f"{name}[{arm}-{run.number}]"
                if run.score is not None:
                    measured.append(run)
                elif run.error == NOT_SELECTED:
                    self._not_selected(f"it needs {label}, which was not selected")
                elif run.ending is not Ending.SKIPPED:
                    cause = one_line(run.error or run.ending, 500)
                    _no_verdict(f"no verdict, since {label} was not measured: {cause}")
        return measured

    def _not_selected(self, reason: str) -> NoReturn:
        __tracebackhide__ = True
        if self._is_rerun:
            _no_verdict(f"this gate failed last time, and cannot be checked: {reason}")
        self.lacked_cases = True
        pytest.skip(reason)


def _no_verdict(message: str) -> NoReturn:
    __tracebackhide__ = True
    raise NoVerdict(plain(f"eval_results: {message}"), pytrace=False)


def _graded_run(case: CaseResult, run: RunResult) -> GradedRun:
    assert run.score is not None
    return GradedRun(
        case=case.name,
        number=run.number,
        values=copy.deepcopy(run.values or {}),
        score=run.score,
        passed=run.passed,
        cost_usd=run.agent_cost_usd,
        duration_seconds=run.duration_seconds,
        tokens=Tokens(**(run.agent_tokens or TokenCounts()).model_dump()),
        trace_path=run.trace_path,
    )
