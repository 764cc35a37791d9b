"""Which environment variables reach a run."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Mapping

from pytest_plugin_eval.host.user_config import user_settings
from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.scripted.api import DUMMY_KEY

_MACHINE = (
    r"PATH|USER|LOGNAME|SHELL|(COLOR)?TERM|(NO|FORCE)_COLOR|CI|IS_SANDBOX|USE_BUILTIN_RIPGREP"
    r"|LC_TERMINAL(_VERSION)?"  # iTerm2 sets these, and they name no locale
)
_NETWORK = (
    r"(?i:(HTTPS?|ALL|NO)_PROXY)|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(REQUESTS|CURL)_CA_BUNDLE"
    r"|DISABLE_(TELEMETRY|ERROR_REPORTING|PROMPT_CACHING)|DO_NOT_TRACK|API_TIMEOUT_MS|CLAUDE_CODE_MAX_RETRIES"
)
_CLOUD = (
    r"(AWS|AZURE|CLOUDSDK|VERTEX_REGION)_\w*"
    r"|GOOGLE_(APPLICATION_CREDENTIALS|CLOUD_(QUOTA_)?PROJECT|EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES)"
    r"|GCLOUD_PROJECT|CLOUD_ML_REGION|GCE_METADATA_(HOST|IP)|METADATA_SERVER_DETECTION"
    r"|(IDENTITY|MSI)_(ENDPOINT|HEADER|SECRET)"
)
_BEHAVIOUR = (
    r"(ANTHROPIC|CLAUDE_CODE|EVAL|LC)_\w*|LANG|LANGUAGE|TZ|ENABLE_TOOL_SEARCH"
    r"|MAX_(THINKING|MCP_OUTPUT)_TOKENS|MCP_(TOOL_)?TIMEOUT|BASH_DEFAULT_TIMEOUT_MS"
)
_ALLOWED = re.compile(f"{_MACHINE}|{_NETWORK}|{_CLOUD}|{_BEHAVIOUR}")
_NO_EFFECT_ON_ANSWERS = re.compile(f"{_MACHINE}|{_NETWORK}|{_CLOUD}")
# These tie a process to the session that started us, or would change which plugins load.
_OF_ANOTHER_SESSION = re.compile(
    r"CLAUDE_CODE_(\w*(SESSION(?!END_)|SOCKET|FILE_DESCRIPTOR|MESSAGING)\w*|PLUGIN_\w*|EVAL_\w*"
    r"|SSE_PORT|ENTRYPOINT|EXECPATH|TMPDIR|SIMPLE|SAFE_MODE)"
)
_SECRET = re.compile(
    r"(KEY|KEY_ID|TOKEN|SECRET|PASSWORD|PASSPHRASE|HEADERS|_PAT|_PASS|_WEBHOOK(_URL)?)$"
    r"|^IDENTITY_HEADER$|BEARER"
)
_PATH = re.compile(
    r"SSL_CERT_FILE|NODE_EXTRA_CA_CERTS|(REQUESTS|CURL|AWS)_CA_BUNDLE|CLAUDE_CODE_CLIENT_(CERT|KEY)"
    r"|(AWS|AZURE|ANTHROPIC)_\w*_(FILE|DIR|PATH)|CLOUDSDK_CONFIG|GOOGLE_APPLICATION_CREDENTIALS"
)
_LOCAL_URL = re.compile(r"https?://(localhost|127\.[\d.]+|\[::1\])([:/]|$)")
_ACCESS = re.compile(rf"{_CLOUD}|ANTHROPIC_(?!\w*MODEL$)\w*|CLAUDE_CODE_(USE|SKIP|OAUTH|CLIENT)_\w*")


def inherited() -> dict[str, str]:
    """The allowlisted part of the shell's environment and of `env` in the user's settings."""
    env = {}
    for given in (os.environ, field_of(user_settings(), "env", dict)):
        for name in filter(_is_passed_on, given):
            env[name] = _anchored(name, str(given.get(name, "")))
    return env


@functools.cache
def _is_passed_on(name: str) -> bool:
    return bool(_ALLOWED.fullmatch(name)) and not _OF_ANOTHER_SESSION.fullmatch(name)


def _anchored(name: str, value: str) -> str:
    """Make a path absolute. A run has another folder and another home, where it would lead nowhere."""
    if value and _PATH.fullmatch(name) and os.path.exists(os.path.expanduser(value)):
        return os.path.abspath(os.path.expanduser(value))
    return value


def is_secret(name: str) -> bool:
    """Whether a variable of this name holds a secret."""
    return bool(_SECRET.search(name))


def is_providers(name: str) -> bool:
    """Whether it leads to the model, or to an account with a cloud provider."""
    return bool(_ACCESS.fullmatch(name))


@functools.cache
def is_access(name: str) -> bool:
    """Whether it says where the model is or opens the way to it. `EVAL_*` is meant for the run."""
    return is_providers(name) or (is_secret(name) and not name.startswith("EVAL_"))


def without_access(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not is_access(name)}


def affecting_answers(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that could change what the model says or does."""
    affecting = {}
    for name, value in without_access(env).items():
        if not _NO_EFFECT_ON_ANSWERS.fullmatch(name):
            affecting[name] = value
    return affecting


def for_scripted_model(env: Mapping[str, str], url: str) -> dict[str, str]:
    """Point Claude Code at a scripted model, and keep the user's credentials from it."""
    return {
        **bypassing_proxy_on_loopback(without_access(env)),
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": DUMMY_KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }


def bypassing_proxy_on_loopback(env: Mapping[str, str]) -> dict[str, str]:
    """Add loopback to the hosts that are reached without the user's proxy."""
    hosts = env.get("no_proxy") or env.get("NO_PROXY")
    if not hosts:
        hosts = "127.0.0.1"
    elif hosts != "*":
        hosts += ",127.0.0.1"
    return {**env, "NO_PROXY": hosts, "no_proxy": hosts}


def has_local_endpoint() -> bool:
    """Whether the model is on this machine, where it may be a stand-in for one."""
    return any(_LOCAL_URL.match(url) for name, url in inherited().items() if name.endswith("_BASE_URL"))


def max_retries(env: Mapping[str, str], default: int) -> int:
    """How often the user wants a failed request to be retried."""
    given = env.get("CLAUDE_CODE_MAX_RETRIES", "")
    if given.isdecimal():
        return int(given)
    return default
