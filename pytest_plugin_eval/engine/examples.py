"""Tests a case's grader on one of its examples. No agent is started."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pytest_plugin_eval.agent.runner import timestamp
from pytest_plugin_eval.engine.grader_results import result_of
from pytest_plugin_eval.engine.records import RunRecord
from pytest_plugin_eval.errors import LoadError, Problem, did_you_mean
from pytest_plugin_eval.grading.grade import apply
from pytest_plugin_eval.grading.grader import Grader
from pytest_plugin_eval.grading.judge.majority import Ask
from pytest_plugin_eval.grading.spec import GraderSpec, specs_of
from pytest_plugin_eval.grading.targets import describe_target
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.run import Executor, Run
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.results.document import ExampleResult, RunResult
from pytest_plugin_eval.suite.examples_file import Example

_HOLD_THE_REPLY = ("last_message", "trace", "conversation")


def grader_of(example: Example, case: Case, graders: Sequence[Grader]) -> Grader:
    """The grader that the example tests. Raises `LoadError` if the case has none that could read it."""
    by_name = {grader.name: grader for grader in graders}
    if example.grader not in by_name:
        advice = did_you_mean(example.grader, by_name) or f"; it has {', '.join(by_name)}"
        raise _error(example, f"the case has no grader {example.grader!r}{advice}")
    for spec in specs_of(case):
        subject = _other_subject(spec)
        if spec.name == example.grader and subject:
            advice = "test it with Run.sample and plugin_eval.grade"
            raise _error(example, f"{spec.name} reads {subject}, not the reply; {advice}")
    # The example stands for the reply of whichever exchange the grader looks at.
    return replace(by_name[example.grader], exchange=None)


def grade_example(
    slot: Slot, example: Example, case: Case, grader: Grader, *, ask: Ask, executor: Executor
) -> RunRecord:
    """Grade a made-up run that only gives the example's reply, and return its record for the ledger."""
    run = replace(Run.sample(example.reply), prompt=case.prompt, executor=executor)
    graded = apply(grader, run, ask)
    result = ExampleResult(
        id=slot.case, case=case.name, expected=example.expected, reply=example.reply, grader=result_of(graded)
    )
    if graded.verdict:
        result.agreed = graded.passed == (example.expected == "pass")
    description = RunResult()
    if graded.vote_records:  # the ledger counts only what has started toward an outage
        description = RunResult(started_at=timestamp())
    return RunRecord(slot=slot, description=description, failure=graded.failure, example=result)


def _other_subject(spec: GraderSpec) -> str | None:
    """What the grader reads, if a reply is no part of it."""
    if spec.reads is None:
        if spec.is_judged:
            return None  # it shows the judge the whole run
        return "tool calls or files"
    if spec.reads in _HOLD_THE_REPLY:
        return None
    return describe_target(spec.reads)


def _error(example: Example, message: str) -> LoadError:
    return LoadError(Problem(path=example.file, line=example.grader_line, message=message))
