"""Takes a run's frame from its first request, and tells when the plugin may have had a hand in it."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pytest_plugin_eval.agent.inputs.request_digest import UUID, masked_request
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.scripts.of_run import loaded_by_job
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.fingerprint import hashes_of
from pytest_plugin_eval.model.frame import Frame, TokenCount, of_arm_alone, with_count
from pytest_plugin_eval.model.suite import Plugin
from pytest_plugin_eval.model.trace import Event
from pytest_plugin_eval.plugin.components import (
    command_files,
    component_files,
    declared,
    declared_name,
    frontmatter_of,
    runs_own_code,
    skill_files,
)
from pytest_plugin_eval.scripted.api import Request

# Listed by name, since a field that we do not know may be an id that differs in each run.
_PARAMETERS = (
    *("model", "max_tokens", "thinking", "output_config", "temperature", "top_p", "top_k"),
    *("tool_choice", "context_management", "speed"),
)
_CHOICE_OF_MODEL = re.compile(r"""\b(model|context|agent)["']?\s*:""")
_OWN_MODEL = re.compile(r"""\bmodel["']?\s*:(?!\s*["']?inherit\b)""")
_CHOICE_OF_FRAME = re.compile(r"""\b(model|context|agent|effort|disallowed-?[Tt]ools)["']?\s*:""")
_KEYS_THAT_SHAPE = ("outputStyles", "modules", "channels", "experimental")
_CHANCE_TOKENS = 2
# Or a commit's hash, but not the digits in the name of a run's folder.
_RANDOM_ID = re.compile(rf"{UUID.pattern}|(?:\b|(?<=\\n))[0-9a-f]{{7,64}}\b(?<!pe-\d{{8}})")
_MOST_BYTES_PER_TOKEN = 10  # past this, the API has left out cached tokens, or does not count at all


def frame_of(job: Job, run_folder: Path, body: dict[str, Any], init: Event, answered_by: str) -> Frame:
    """`body` is the run's first request, and `init` its first event."""
    heard = Request(body={**body, "messages": []}, headers={})
    request = masked_request(heard, run_folder)["body"]
    system = " ".join(field_of(block, "text", str) for block in field_of(request, "system", list))
    tools = [tool for tool in request["tools"] if not field_of(tool, "name", str).startswith("mcp__")]
    betas = [beta for beta in field_of(request, "betas", list) if "cach" not in str(beta)]
    parts = {
        "system prompt": system.replace(job.case.append_system_prompt or "", "").split(),
        "tools": (tools, _built_in(init, "tools")),  # the request leaves out those that load on demand
        "skills and agents": (_built_in(init, "skills"), _built_in(init, "agents")),
        "parameters": ([request.get(name) for name in _PARAMETERS], sorted(betas)),
    }
    if _plugin_may_shape_frame(job):
        return of_arm_alone(hashes_of({**parts, "model": answered_by}), job.arm)
    return hashes_of(parts)


def with_token_count(frame: Frame, body: dict[str, Any], tokens: int) -> Frame:
    """Add the `tokens` that the API counted for the first request, if they can be a true count."""
    sent = json.dumps({**body, "metadata": None})  # which the model is not shown
    if tokens * _MOST_BYTES_PER_TOKEN < len(sent):
        return frame
    by_ids = sum(math.ceil(len(found[0]) / 2) for found in _RANDOM_ID.finditer(sent))
    return with_count(frame, TokenCount(len(sent), tokens, _CHANCE_TOKENS + by_ids))


def command_may_choose_model(prompt: str, arm: Arm, case: Case) -> bool:
    """Whether the prompt is a command that can have a model of its own. That is part of what is tested."""
    return _command_may_set(_CHOICE_OF_MODEL, prompt, arm, case)


def may_change_model(job: Job, workspace: Path, was_called: Callable[[str], bool]) -> bool:
    """Whether a run has turned to another model by itself: by a skill that has its own, or by `/model`."""
    if any("/model" in reply.say for reply in job.case.replies):
        return True
    for owner in loaded_by_job(job, workspace):
        for name, file in (skill_files(owner) | command_files(owner)).items():
            names = {name.rpartition(":")[2], file.parent.name, declared_name(file) or ""} - {""}
            if any(map(was_called, names)) and _OWN_MODEL.search(frontmatter_of(file)):
                return True
    return False


def effort_not_sent(job: Job, body: dict[str, Any]) -> NotMeasuredError | None:
    """The failure for a real run whose first request lacks the case's effort.

    A free run has checked that, but under a login or a provider the model may be another.
    """
    if not (job.case.effort and job.source.uses_credentials) or _plugin_may_choose_effort(job):
        return None
    fault = why_not_at_effort(body, job.case.effort)
    return NotMeasuredError(Ending.BROKEN, fault) if fault else None


def why_not_at_effort(body: dict[str, Any], wanted: str | None) -> str | None:
    """Claude Code says nothing when it drops or lowers an effort that a model lacks. Its request shows it."""
    model = body.get("model")
    sent = field_of(body, "output_config", dict).get("effort")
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


def _plugin_may_choose_effort(job: Job) -> bool:
    if job.main_agent or _command_may_set(_CHOICE_OF_FRAME, job.case.prompt, job.arm, job.case):
        return True
    return any(
        declared(each, "settings") or os.path.exists(each.path / "settings.json") for each in job.plugins
    )


def _built_in(init: Event, kind: str) -> list[str]:
    names = map(str, field_of(init, kind, list))
    return sorted(name for name in names if ":" not in name and not name.startswith("mcp__"))


def _plugin_may_shape_frame(job: Job) -> bool:
    """Plain skills, commands and agents do not, since they are listed in a message."""
    if not job.arm.has_plugin:
        return False
    if job.projects or job.real_servers or (job.mocks and job.mocks.tool_names):
        return True
    return _plugin_may_choose_effort(job) or any(map(_has_parts_that_shape, job.plugins))


def _has_parts_that_shape(plugin: Plugin) -> bool:
    if any(declared(plugin, key) for key in _KEYS_THAT_SHAPE):
        return True
    # A hook can rewrite the run's settings before the first request.
    return os.path.exists(plugin.path / "output-styles") or runs_own_code(plugin)


def _command_may_set(setting: re.Pattern[str], prompt: str, arm: Arm, case: Case) -> bool:
    typed = re.match(r"\s*/(\S+)", prompt)
    if not typed or not arm.has_plugin:
        return False
    if arm is Arm.AGAINST:  # the case has only today's files
        return True
    word = typed[1].rpartition(":")[2]
    for plugin in case.plugins_with_dependencies:
        for name, file in component_files(plugin):
            header = frontmatter_of(file)
            if (word in name or word in header) and setting.search(header):
                return True
    return False
