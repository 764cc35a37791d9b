"""Finds out whether Claude Code would really ask a model for the effort that a case wants."""

from __future__ import annotations

from pytest_plugin_eval.agent.inputs.frame import why_not_at_effort
from pytest_plugin_eval.agent.inputs.observation import first_request
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.runner import Runner


def effort_fault(runner: Runner, job: Job) -> str | None:
    """Why the job would not run at its effort, or None if it would. This makes a free run."""
    wanted = job.case.effort
    request, run = first_request(runner, job, effort=wanted)
    if request is None:
        return f"effort {wanted} could not be checked, since Claude Code made no request: {run.error}"
    return why_not_at_effort(request.body, wanted)
