"""Finds out whether Claude Code would really ask a model for the effort that a case wants."""

from __future__ import annotations

from pytest_plugin_eval.agent.inputs.observation import first_request
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.runner import Runner
from pytest_plugin_eval.model.event_fields import field_of


def effort_fault(runner: Runner, job: Job) -> str | None:
    """Why the job would not run at its effort, or None if it would. This makes a free run.

    Claude Code says nothing when it drops or lowers an effort that a model lacks. Only its request shows it.
    """
    wanted = job.case.effort
    request, run = first_request(runner, job, effort=wanted)
    if request is None:
        return f"effort {wanted} could not be checked, since Claude Code made no request: {run.error}"
    model = request.body.get("model")
    sent = field_of(request.body, "output_config", dict).get("effort")
    if sent == wanted:
        return None
    if sent is None:
        return (
            f"{model} would not run at effort {wanted}, since Claude Code sends it no effort; "
            "choose another model, or set no effort for this one"
        )
    return (
        f"{model} would not run at effort {wanted}, since Claude Code sends it {sent} instead; "
        f"choose {sent} or another model"
    )
