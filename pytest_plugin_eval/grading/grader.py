"""A grader that is ready to be applied, whether it was written as settings or in Python."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

from pytest_plugin_eval.grading.missing_tools import MissingTools
from pytest_plugin_eval.grading.python.calling import time_limit, verdict_from_return
from pytest_plugin_eval.grading.python.functions import PythonGrader
from pytest_plugin_eval.grading.python.judge_calls import judge_questions
from pytest_plugin_eval.grading.spec import GraderSpec, GradingContext, PluginParts
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.exchanges import exchange_numbered
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.verdict import Verdict

_Check = Callable[[Run], object]


@dataclass(frozen=True, kw_only=True)
class Grader:
    """One grader of one case. Make it with `from_spec` or `from_python`."""

    name: str
    check: _Check  # a spec's `grade`, or the user's function
    as_a_test: Callable[[_Check], _Check] | None = None  # makes it raise all that would fail a pytest test
    settings: str = ""  # a spec's, as JSON
    weight: float = 1
    with_only: bool = False  # reported in the arms that have the plugin, and scored in none
    is_a_gate: bool = False  # its failure fails the case, whatever the score
    judged: bool = False
    keeps_evidence: bool = True
    python: PythonGrader | None = None
    exchange: int | None = None  # the one that it is given, in place of the whole run
    plugin_parts: PluginParts | None = None  # set if it is watched for what only the plugin can do
    may_leave_delta: bool = False  # the baseline has no plugin, and the author did not write `arm: both`
    texts: frozenset[str] = frozenset()  # those in its Python code, before any run could add to them
    missing_tools: MissingTools | None = None  # set if its verdict counts, and the runs lack a tool
    grades_work: bool = False  # its verdict counts, and is about more than which skill was chosen

    def applies_to(self, arm: Arm) -> bool:
        """Whether the runs of this arm are graded by it."""
        return arm.has_plugin or not self.with_only

    @property
    def counts(self) -> bool:
        """Whether its verdict can change the case's score or status."""
        return self.is_a_gate or not self.with_only

    @property
    def wording(self) -> str:
        """All that its author wrote, in which to look for the paths that it names."""
        if self.python:
            return f"{self.python.source}\n{self.python.data!r}"
        return self.settings

    @property
    def judge_questions(self) -> int:
        """How many questions it puts to the judge for one run. For Python, as far as the source shows."""
        if self.python:
            return judge_questions(self.python.function)
        return int(self.judged)

    def grade(self, run: Run) -> Verdict:
        """Decide on a run. The caller sorts out what this raises, with `exceptions.py`."""
        return self._verdict_of(self.check, exchange_numbered(run, self.exchange))

    def go_on(self, run: Run, rest: Callable[[], object]) -> Verdict:
        """As `grade`, for the rest of a Python grader's statements."""
        return self._verdict_of(lambda _: rest(), run)

    def _verdict_of(self, check: _Check, run: Run) -> Verdict:
        if self.as_a_test:
            check = self.as_a_test(check)
        with time_limit(self.python):
            returned = check(run)
        if self.python:
            return verdict_from_return(returned, self.python, run)
        assert isinstance(returned, Verdict)
        return returned


def from_spec(spec: GraderSpec, context: GradingContext) -> Grader:
    return Grader(
        name=spec.name,
        check=functools.partial(spec.grade, context=context),
        settings=spec.model_dump_json(),
        weight=spec.weight,
        exchange=spec.exchange,
        judged=spec.is_judged,
        keeps_evidence=spec.keeps_evidence,
    )


def from_python(python: PythonGrader) -> Grader:
    return Grader(
        name=python.name, check=python.function, weight=python.weight, python=python, exchange=python.exchange
    )
