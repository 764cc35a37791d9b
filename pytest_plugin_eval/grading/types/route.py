"""The grader of a routing prompt: the run went to one skill, or did not."""

from __future__ import annotations

from typing import Literal

from pytest_plugin_eval.grading.spec import GraderSpec, GradingContext
from pytest_plugin_eval.model.grader import ExpectedRoute
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import chosen_skill
from pytest_plugin_eval.model.verdict import Verdict
from pytest_plugin_eval.plugin.skill_aliases import listed_names


class RouteGrader(GraderSpec):
    """Checks which of the plugin's skills or agents the run chose."""

    in_case_files = False

    type: Literal["route"] = "route"
    skill: str | None = None  # `plugin:name`; None is no skill of the plugin
    fires: bool = True

    def grade(self, run: Run, context: GradingContext) -> Verdict:
        invoked = listed_names(run.invoked, context.case.plugins)
        chosen = chosen_skill(invoked, context.own_skills, context.case.awaited_skill)
        if chosen:
            went_to = chosen
        elif run.skills:
            went_to = f"{run.skills[0]}, which is no skill of the plugin"
        else:
            went_to = "no skill"
        if self.fires:
            return Verdict.of(chosen == self.skill, f"went to {went_to}, wanted {self.skill or 'no skill'}")
        return Verdict.of(chosen != self.skill, f"went to {went_to}, wanted anything but {self.skill}")

    def describe(self) -> str:
        skill = self.skill or "no skill of the plugin"
        if self.fires:
            return f"{skill} chosen"
        return f"anything but {skill} chosen"

    @property
    def route(self) -> ExpectedRoute:
        return ExpectedRoute(skill=self.skill, fires=self.fires)
