"""The grader of `should_trigger`, in a row that also has work to judge. Results record it as `tool_used`."""

from __future__ import annotations

from pytest_plugin_eval.grading.patterns import call_positions
from pytest_plugin_eval.grading.spec import GradingContext
from pytest_plugin_eval.grading.types.tool_used import ToolUsedGrader
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.verdict import Verdict


class SkillFiredGrader(ToolUsedGrader):
    """Wants the skill to fire, or with `max: 0` to stay out. A call that failed fired nothing."""

    def grade(self, run: Run, context: GradingContext) -> Verdict:
        calls = [run.tool_calls[position] for position in call_positions(run, self.tool, self.input_match)]
        if calls and all(call.was_turned_down for call in calls):
            explanation = f"the skill was called, and the call failed: {(calls[0].result or '')[:200]}"
            return Verdict.of(self.max == 0, explanation)
        return super().grade(run, context)
