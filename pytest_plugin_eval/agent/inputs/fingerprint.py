"""Hashes of all that a run could see or that could change it, one for each kind of input."""

from __future__ import annotations

import re
from collections.abc import Mapping

from pytest_plugin_eval.agent.conversation import played_user
from pytest_plugin_eval.agent.inputs.request_digest import is_credential_header
from pytest_plugin_eval.agent.inputs.workspace_recipe import order_of_writing
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.stream import hindered_hooks
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.credentials import Credentials
from pytest_plugin_eval.host.secrets import is_in_place_of_a_secret, known_secrets
from pytest_plugin_eval.model.fingerprint import OWN_VALUES, PUBLIC_VALUES, USERS_MODEL, hashes_of
from pytest_plugin_eval.plugin.survey import hash_file, hash_folder
from pytest_plugin_eval.suite.case_inputs import fingerprint_inputs

# Raise it with any change to how runs are set up that a model could notice.
_SET_UP_VERSION = 2
_NAMES_THE_ENDPOINT = re.compile(
    r"(ANTHROPIC|CLAUDE_CODE_USE|VERTEX_REGION)_\w*(?<!_FILE)(?<!_DIR)|\w*_REGION"
)


def fingerprint(
    job: Job,
    *,
    workspace: object,
    env: Mapping[str, str],
    claude_version: str,
    credentials: Credentials | None,
) -> dict[str, str]:
    """Hash each kind of input to a run of this job. Stored runs are matched by these names and hashes."""
    case = job.case
    behaviour = environment.affecting_answers(env)
    models = {}
    own_values = {}
    for name in list(behaviour):
        if name.endswith("_MODEL"):
            models[name] = behaviour.pop(name)
        elif name.startswith("EVAL_"):
            own_values[name] = behaviour.pop(name)
    own_values.update(case.env)
    if not (job.plugins or job.loads_project):  # such a run has no hooks
        own_values.pop(hindered_hooks.IGNORED, None)
    # A project's name is only that of its checkout, and no run sees it.
    loaded = [plugin.name for plugin in job.plugins] + ["a project"] * len(job.projects)
    inputs: dict[str, object] = {
        "prompt": (case.prompt, case.append_system_prompt),
        "limits": (case.max_turns, case.timeout_seconds, case.awaited_skill or case.is_routing),
        "grants": (sorted(map(str, job.grants.allowed)), sorted(job.grants.taken_away)),
        "model": {**models, "ANTHROPIC_MODEL": job.model or models.get("ANTHROPIC_MODEL")},
        "endpoint": None,
        "Claude Code version": claude_version,
        "environment": behaviour,
        OWN_VALUES: own_values,
        "mocks": None,
        "agent mocks' model": None,
        "history": case.history_file and hash_file(case.history_file),
        "add_dirs": [(path.name, hash_folder(path)) for path in case.add_dirs],
        "workspace": (workspace, order_of_writing(case)),
        "plugin": list(zip(loaded, job.plugin_hashes, strict=True)),
        "script": job.source.fixed_replies,
        "set-up": _SET_UP_VERSION,
    }
    inputs[PUBLIC_VALUES] = _without_secrets(own_values), _without_secrets(case.plugin_options)
    if job.source.uses_credentials:
        inputs["endpoint"] = _endpoint(env, credentials)
    if job.mocks:
        inputs["mocks"] = (job.mocks.digest, job.mocks.starts_real_servers)
        if job.mocks.has_agent:
            inputs["agent mocks' model"] = job.mock_model
    if job.offers_questions:
        inputs["way of answering questions"] = "as a person"
    if case.user and job.source.uses_credentials:
        inputs[USERS_MODEL] = (job.mock_model, played_user.INSTRUCTIONS)
    inputs.update(fingerprint_inputs(case, loads_plugin=bool(job.plugins or job.projects)))
    return hashes_of(inputs)


def _without_secrets(values: Mapping[str, object]) -> dict[str, str]:
    """A variable that is only a secret is left out, as if it were not set."""
    secrets = sorted(known_secrets(), key=len, reverse=True) if values else []
    public = {}
    for name, value in values.items():
        text = str(value)
        if text not in secrets and not is_in_place_of_a_secret(name, text):
            for secret in secrets:
                text = text.replace(secret, "")
            public[name] = text
    return public


def _endpoint(env: Mapping[str, str], credentials: Credentials | None) -> dict[str, object]:
    """Where requests go and what is sent along, but no key: changing that voids nothing."""
    found: dict[str, object] = {}
    if credentials:
        found["credentials"] = credentials.label
        found["modelOverrides"] = credentials.settings.get("modelOverrides")
    has_provider = any(name.startswith("CLAUDE_CODE_USE_") for name in env)
    for name, value in env.items():
        if name.endswith("_REGION") and not has_provider:  # it is set for other work
            continue
        is_plain_access = environment.is_access(name) and not environment.is_secret(name)
        if name == "ANTHROPIC_CUSTOM_HEADERS":
            lines = value.splitlines()
            found[name] = [line for line in lines if not is_credential_header(line.partition(":")[0])]
        elif is_plain_access and _NAMES_THE_ENDPOINT.fullmatch(name):
            found[name] = value
    return found
