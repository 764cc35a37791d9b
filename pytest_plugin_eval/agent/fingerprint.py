"""Hashes of all that a run could see or that could change it, one for each kind of input."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping

from pytest_plugin_eval.agent import environment
from pytest_plugin_eval.agent.credentials import Credentials
from pytest_plugin_eval.agent.files import digest
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.plugin_files import hash_file, hash_folder
from pytest_plugin_eval.agent.request_digest import is_credential_header

# Raise it with any change to how runs are set up that a model could notice.
_SET_UP_VERSION = 2
# Inputs that `fingerprint` does not make. Stored fingerprints are compared whole, so an input that is added
# later must be left out while it has its default, or older runs could no longer be graded.
REQUEST = "first request"
DAY = "date"
PROGRAMS = "programs on PATH"
GRANTED_FOLDERS = "granted folders"
RECIPE = "workspace's set-up"
# Grading again needs the same case and plugin, but not the same machine, account or judge.
OF_THE_MACHINE = frozenset(
    {"endpoint", "Claude Code version", "environment", "set-up", REQUEST, GRANTED_FOLDERS}
)
OF_THE_JUDGE = frozenset({"agent mocks' model"})
_NAMES_THE_ENDPOINT = re.compile(
    r"(ANTHROPIC|CLAUDE_CODE_USE|VERTEX_REGION)_\w*(?<!_FILE)(?<!_DIR)|\w*_REGION"
)


def hash_of(value: object) -> str:
    return digest(json.dumps(value, sort_keys=True, default=str).encode())[:24]


def hashes_of(inputs: Mapping[str, object]) -> dict[str, str]:
    return {name: hash_of(value) for name, value in inputs.items()}


def fingerprint(
    job: Job,
    *,
    workspace: object,
    env: Mapping[str, str],
    claude_version: str,
    credentials: Credentials | None,
) -> dict[str, str]:
    case = job.case
    behaviour = environment.affecting_answers(env)
    models = {name: behaviour.pop(name) for name in list(behaviour) if name.endswith("_MODEL")}
    own_values = {name: behaviour.pop(name) for name in list(behaviour) if name.startswith("EVAL_")}
    inputs = {
        "prompt": (case.prompt, case.append_system_prompt),
        "limits": (case.max_turns, case.timeout_seconds, case.awaited_skill or case.is_routing),
        "grants": (sorted(map(str, job.grants.allowed)), sorted(job.grants.disallowed)),
        "model": {**models, "ANTHROPIC_MODEL": job.model or models.get("ANTHROPIC_MODEL")},
        "endpoint": None if job.script else _endpoint(env, credentials),
        "Claude Code version": claude_version,
        "environment": behaviour,
        "EVAL_* values": {**own_values, **case.env},
        "mocks": (job.mocks.digest, job.mocks.starts_real_servers) if job.mocks else None,
        "agent mocks' model": job.mock_model if job.mocks and job.mocks.has_agent else None,
        "history": case.history_file and hash_file(case.history_file),
        "add_dirs": [(path.name, hash_folder(path)) for path in case.add_dirs],
        "workspace": workspace,
        "plugin": [
            (plugin.name, content) for plugin, content in zip(job.plugins, job.plugin_hashes, strict=True)
        ],
        "script": job.script.performance if job.script else None,
        "set-up": _SET_UP_VERSION,
    }
    if case.plugin_options and job.plugins:  # left out otherwise, so that results stored without it match
        inputs["plugin options"] = dict(case.plugin_options)
    return hashes_of(inputs)


def _endpoint(env: Mapping[str, str], credentials: Credentials | None) -> dict[str, object]:
    """Where requests go and what is sent along, but no key: changing that voids nothing."""
    found: dict[str, object] = {}
    if credentials:
        found["credentials"] = credentials.label
        found["modelOverrides"] = credentials.settings.get("modelOverrides")
    for name, value in env.items():
        is_plain_access = environment.is_access(name) and not environment.is_secret(name)
        if name == "ANTHROPIC_CUSTOM_HEADERS":
            lines = value.splitlines()
            found[name] = [line for line in lines if not is_credential_header(line.partition(":")[0])]
        elif is_plain_access and _NAMES_THE_ENDPOINT.fullmatch(name):
            found[name] = value
    return found
