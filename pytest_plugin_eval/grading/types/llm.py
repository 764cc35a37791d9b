"""The `llm` grader: the judge holds one target against written criteria."""

from __future__ import annotations

from typing import Literal

from pytest_plugin_eval.grading.judge.evidence import target_evidence
from pytest_plugin_eval.grading.judge.majority import current_judge
from pytest_plugin_eval.grading.spec import GradingContext, JudgedSpec
from pytest_plugin_eval.grading.targets import Target, WrittenTarget
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.verdict import Verdict


class LlmGrader(JudgedSpec):
    """Asks the judge whether its focus meets the criteria."""

    type: Literal["llm"] = "llm"
    focus: WrittenTarget = "last_message"

    def grade(self, run: Run, context: GradingContext) -> Verdict:
        return _grade(run, self.criteria, self.focus)

    @property
    def reads(self) -> WrittenTarget:
        return self.focus


def assert_llm(run: Run, criteria: str, *, focus: Target = "last_message") -> str:
    """Most of the judge's votes say that the focus meets the criteria."""
    __tracebackhide__ = True
    return _grade(run, criteria, focus).assert_passed()


def _grade(run: Run, criteria: str, focus: Target) -> Verdict:
    __tracebackhide__ = True
    evidence = target_evidence(run, focus)
    return current_judge().decide(criteria, "Does the evidence meet the criteria?", [evidence])
