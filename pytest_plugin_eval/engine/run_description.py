"""What a worker tells the controller about a run that has ended."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict

from pytest_plugin_eval.agent.runner import Attempt
from pytest_plugin_eval.engine.plan import Plan
from pytest_plugin_eval.engine.used_parts import used_parts
from pytest_plugin_eval.grading.grade import Graded
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.replies import given_replies
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.plugin.skill_aliases import listed_names
from pytest_plugin_eval.results.coverage import PluginUse
from pytest_plugin_eval.results.document import Abort, GraderResult, ReplyResult, RunResult, TokenCounts


def parts_used(plan: Plan, slot: Slot, attempt: Attempt) -> tuple[PluginUse, ...]:
    """A run that an outage cut short does not show what the case leaves unused."""
    if slot.arm.is_baseline or attempt.failure:
        return ()
    return used_parts(attempt.run, plan.case, plan.mocks)


def describe_run(
    plan: Plan,
    run: Run,
    graded: Sequence[Graded],
    results: list[GraderResult],
    output: dict[str, str] | None,
    *,
    reused: bool,
    redacted: bool,
) -> RunResult:
    """The fields of a run's result that only its worker knows."""
    invoked = listed_names(run.invoked, plan.case.plugins)
    graders_endings = {each.failure.ending for each in graded if each.failure}
    return RunResult(
        turns=run.turns,
        duration_seconds=round(run.duration_seconds, 2),
        started_at=run.started_at,
        error=run.error,
        skipped_paid_graders=Ending.COST_CEILING in graders_endings,
        aborted=Abort(**run.aborted) if run.aborted else None,
        mocks=run.mocks,
        graders=results,
        ending=run.ending,
        model=run.model,
        reused_from=run.started_at if reused else None,
        original_cost_usd=run.cost_usd if reused else None,
        redacted=redacted or None,
        skills=run.skills,
        invoked=invoked if invoked != run.skills else None,
        replies=_replies(run) or None,
        warnings=list(run.warnings) or None,
        output=output or None,
        values=dict(run.values) or None,
        agent_cost_usd=run.cost_usd,
        agent_tokens=TokenCounts(**asdict(run.tokens)),
    )


def _replies(run: Run) -> list[ReplyResult]:
    return [
        ReplyResult(text=reply.text, source=reply.source, number=reply.number, question=reply.question)
        for reply in given_replies(run.events)
    ]
