"""Runs the tests of `examples.yaml`."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import pytest

from pytest_plugin_eval.adapter.example_items import ExampleItem
from pytest_plugin_eval.adapter.printing import for_terminal
from pytest_plugin_eval.adapter.python_cases import graders_for
from pytest_plugin_eval.adapter.resources import Resources, vote_by_hook
from pytest_plugin_eval.agent.sandboxed_command import execute
from pytest_plugin_eval.engine.controller import Controller
from pytest_plugin_eval.engine.examples import grade_example
from pytest_plugin_eval.engine.messages import FinishRun
from pytest_plugin_eval.engine.records import RunRecord
from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.grading.judge.voting import JudgeRequest
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.run import ExecResult, Run
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.report.examples import disagreement_text
from pytest_plugin_eval.report.text import plain
from pytest_plugin_eval.results.document import ExampleResult

_result = pytest.StashKey[ExampleResult]()


class ExampleHooks:
    """Grades an example in its set-up, so that pytest calls an outage an ERROR and not a failure.

    Each example has a slot in the ledger, as a run has. That puts its cost and any outage into the result.
    """

    def __init__(self, resources: Resources, controller: Controller) -> None:
        self._resources = resources
        self._controller = controller

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if not isinstance(item, ExampleItem):
            return
        try:
            record = self._grade(item)
        except LoadError as error:
            raise _failure("\n".join(map(str, error.problems))) from None
        except NotMeasuredError:  # the controller has gone
            raise KeyboardInterrupt from None
        if record.failure and record.failure.ending is Ending.SKIPPED:
            pytest.skip(record.failure.message)
        if record.failure:
            raise _failure(f"no verdict: {record.failure}")
        assert record.example is not None
        item.stash[_result] = record.example

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> None:
        result = pyfuncitem.stash.get(_result, None)
        if result and not result.agreed:
            raise _failure(disagreement_text(result))

    def _grade(self, item: ExampleItem) -> RunRecord:
        example, case, grader = item.load()
        [grader] = graders_for(item, case, [grader])
        slot = Slot(item.nodeid, Arm.WITH, 1)
        while not self._controller.claim(slot):  # the test is being run again
            slot = slot._replace(number=slot.number + 1)
        ask = functools.partial(self._vote, item, slot)
        executor = functools.partial(self._execute, case)
        record = grade_example(slot, example, case, grader, ask=ask, executor=executor)
        self._controller.send(FinishRun(record))
        return record

    def _vote(self, item: pytest.Item, slot: Slot, request: JudgeRequest) -> str:
        if self._resources.settings.scripted:
            raise NotMeasuredError(
                Ending.SKIPPED, "this grader asks the judge, which --eval-scripted leaves out"
            )
        return vote_by_hook(item, request) or self._controller.example_vote(slot, request)

    def _execute(self, case: Case, run: Run, command: Sequence[str], seconds: float) -> ExecResult:
        return execute(self._resources.runner, (case.suite.eval_dir,), run, command, seconds)


def _failure(message: str) -> BaseException:
    return pytest.fail.Exception(for_terminal(plain(message)), pytrace=False)
