"""What can be seen of an experiment besides its listed inputs: the first request, and who answered."""

from __future__ import annotations

import time
from datetime import date

from pytest_plugin_eval.agent.inputs.frame import command_may_choose_model
from pytest_plugin_eval.agent.inputs.request_digest import date_told, request_digest
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.model_source import ScriptedModel
from pytest_plugin_eval.agent.runner import Runner
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.fingerprint import DAY, REQUEST, hash_of
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import is_model_turn, message_of, parse_event
from pytest_plugin_eval.scripted.api import Request
from pytest_plugin_eval.scripted.script import Script, say

_LIMIT_SECONDS = 60
_QUARTER_HOUR = 900  # midnight falls on one in every time zone


def observation_key(job: Job) -> str:
    """A key that is equal for jobs which can share one observation."""
    grants = sorted(map(str, job.grants.allowed)), sorted(job.grants.disallowed)
    return hash_of([job.model, grants, date.today(), time.time() // _QUARTER_HOUR])


def observe_first_request(runner: Runner, job: Job) -> tuple[dict[str, str], Run]:
    """Make a free run. Returns the inputs that it shows, and the run.

    Those are what Claude Code adds by itself, as from managed settings or the clock.
    """
    request, run = first_request(runner, job)
    if request is None:
        return {REQUEST: "", DAY: ""}, run
    day = date_told(request) or date.today().isoformat()
    return {REQUEST: request_digest(request, runner.folder.root), DAY: day}, run


def first_request(runner: Runner, job: Job, effort: str | None = None) -> tuple[Request | None, Run]:
    """Make a free run with the job's model and tools. Returns its request, if it made one, and the run.

    It has no plugin and an empty workspace, so no hook or scaffold runs for it. It uses the runner's folder.
    """
    heard: list[Request] = []
    case = Case(
        name=job.case.name,
        suite=job.case.suite,
        file=job.case.file,
        source="prose",
        prompt="Say OK.",
        effort=effort,
        max_turns=1,
        timeout_seconds=_LIMIT_SECONDS,
    )
    script = Script(turns=[say("OK")], listener=heard.append)
    bare = Job(case=case, grants=job.grants, arm=Arm.WITHOUT, model=job.model, source=ScriptedModel(script))
    attempt = runner.run_free(bare)
    if attempt.failure and attempt.failure.ending is Ending.INTERRUPTED:
        raise attempt.failure
    if not heard:
        return None, attempt.run
    return heard[-1], attempt.run  # an earlier one is of an attempt that was made again


def answering_model(run: Run, case: Case) -> str:
    """The model that the API named in its first reply to the main agent. Empty if that tells nothing."""
    if command_may_choose_model(run.prompt, run.arm, case):
        return ""
    for line in run.trace.split("\n"):
        event = parse_event(line)
        if event and is_model_turn(event) and not event.get("parent_tool_use_id"):
            return str(message_of(event).get("model") or "")
    return ""
