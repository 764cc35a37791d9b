"""How runs and the judge reach the model."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_plugin_eval.agent import environment
from pytest_plugin_eval.agent.binary import Claude
from pytest_plugin_eval.agent.user_config import config_dir, state_file, user_settings, user_state

NO_CREDENTIALS = (
    "no credentials were found. Set ANTHROPIC_API_KEY, or log in with `claude auth login`; "
    "--eval-scripted needs neither"
)
_PROVIDERS = {"BEDROCK": "Amazon Bedrock", "VERTEX": "Google Vertex AI", "FOUNDRY": "Microsoft Foundry"}
_HELPER_SETTINGS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport")
_PRINT_CONSOLE_KEY = "import json, sys; print(json.load(open(sys.argv[1], 'rb'))['primaryApiKey'])"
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

    def configure(self, folder: Path) -> dict[str, str]:
        """The variables for a `claude` that is no run. Its configuration, which it writes, is `folder`."""
        (folder / "settings.json").write_text(json.dumps(dict(self.settings)))
        return {**self.env, "HOME": str(Path.home()), "CLAUDE_CONFIG_DIR": str(folder)}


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
    return _login(claude, env)


def _login(claude: Claude, env: Mapping[str, str]) -> Credentials | None:
    """Claude Code is told where a login is kept, so that no secret is copied."""
    # An empty value names the default keychain entry; a file needs its real folder.
    in_default_keychain = sys.platform == "darwin" and "CLAUDE_CONFIG_DIR" not in os.environ
    places = {"CLAUDE_SECURESTORAGE_CONFIG_DIR": "" if in_default_keychain else str(config_dir())}
    profiles = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "anthropic")
    if profiles.is_dir() and "ANTHROPIC_CONFIG_DIR" not in env:
        places["ANTHROPIC_CONFIG_DIR"] = str(profiles)
    login = Credentials(label="Claude Code login", env=places)
    method = _login_method(claude, login, env)
    if method == "claude.ai":
        return login
    if method:
        return replace(login, label="Console login")
    if user_state().get("primaryApiKey"):  # in a file that a run must not load
        helper = shlex.join([sys.executable, "-I", "-c", _PRINT_CONSOLE_KEY, str(state_file())])
        return Credentials(label="Console login", settings={"apiKeyHelper": helper})
    return None


def _login_method(claude: Claude, login: Credentials, env: Mapping[str, str]) -> str | None:
    with tempfile.TemporaryDirectory(prefix="plugin-eval-") as config:
        try:
            done = subprocess.run(
                [claude.path, "auth", "status"],
                capture_output=True,
                stdin=subprocess.DEVNULL,
                cwd=config,
                env={**env, **login.configure(Path(config))},
                timeout=60,
            )
            status = json.loads(done.stdout)
            return str(status["authMethod"]) if status["loggedIn"] else None
        except (subprocess.TimeoutExpired, ValueError, KeyError):
            return None
