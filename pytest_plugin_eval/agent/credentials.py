"""How runs and the judge reach the model."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pytest_plugin_eval.agent import environment
from pytest_plugin_eval.agent.binary import Claude
from pytest_plugin_eval.agent.user_config import config_dir, user_settings

NO_CREDENTIALS = (
    "no credentials were found. Set ANTHROPIC_API_KEY, or log in with `claude auth login`; "
    "--eval-scripted needs neither"
)
_PROVIDERS = {"BEDROCK": "Amazon Bedrock", "VERTEX": "Google Vertex AI", "FOUNDRY": "Microsoft Foundry"}
_HELPER_SETTINGS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport")
_CLOUD_FILES = {
    "AWS_CONFIG_FILE": ".aws/config",
    "AWS_SHARED_CREDENTIALS_FILE": ".aws/credentials",
    "CLOUDSDK_CONFIG": ".config/gcloud",
    "AZURE_CONFIG_DIR": ".azure",
}


@dataclass(frozen=True, kw_only=True)
class Credentials:
    label: str  # for people; it never holds a secret
    fits_sdk: bool = False  # the `anthropic` SDK can use them; otherwise only Claude Code can
    env: Mapping[str, str] = field(default_factory=dict)  # what a run needs since its HOME is not the user's
    settings: Mapping[str, str] = field(default_factory=dict)


def find_credentials(claude: Claude) -> Credentials | None:
    """In the order in which Claude Code picks them."""
    env = environment.inherited()
    # A helper command looks for its own files in the real home.
    home = f"export HOME={shlex.quote(str(Path.home()))}; "
    helpers = {
        key: home + str(command) for key, command in user_settings().items() if key in _HELPER_SETTINGS
    }
    for switch, provider in _PROVIDERS.items():
        if env.get(f"CLAUDE_CODE_USE_{switch}", "").lower() in ("1", "true", "yes", "on"):
            files = {name: env.get(name) or str(Path.home() / path) for name, path in _CLOUD_FILES.items()}
            return Credentials(label=provider, env=files, settings=helpers)
    if env.get("ANTHROPIC_AUTH_TOKEN"):
        return Credentials(label="token (ANTHROPIC_AUTH_TOKEN)", fits_sdk=True)
    if env.get("ANTHROPIC_API_KEY"):
        return Credentials(label="API key (ANTHROPIC_API_KEY)", fits_sdk=True)
    if "apiKeyHelper" in helpers:
        return Credentials(label="API key (apiKeyHelper)", settings=helpers)
    if env.get("CLAUDE_CODE_OAUTH_TOKEN"):
        return Credentials(label="login token (CLAUDE_CODE_OAUTH_TOKEN)")
    if _is_logged_in(claude):
        # An empty value names the default keychain entry; a file needs its real folder.
        in_default_keychain = sys.platform == "darwin" and "CLAUDE_CONFIG_DIR" not in os.environ
        folder = "" if in_default_keychain else str(config_dir())
        return Credentials(label="Claude Code login", env={"CLAUDE_SECURESTORAGE_CONFIG_DIR": folder})
    return None


def _is_logged_in(claude: Claude) -> bool:
    try:
        status = subprocess.run(
            [claude.path, "auth", "status"], capture_output=True, stdin=subprocess.DEVNULL, timeout=20
        )
        return bool(json.loads(status.stdout)["loggedIn"])
    except (subprocess.TimeoutExpired, ValueError, KeyError):
        return False
