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
from typing import Any

from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.binary import Claude
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.host.sign_in_commands import as_the_user, aws_file_for_run
from pytest_plugin_eval.host.user_config import config_dir, state_file, user_settings, user_state

NO_CREDENTIALS = (
    "no credentials were found. Set ANTHROPIC_API_KEY, or log in with `claude auth login`; "
    "--eval-scripted needs neither"
)
HAS_KEYCHAIN = sys.platform == "darwin"
# By the end of `CLAUDE_CODE_USE_*`.
_PROVIDERS = {
    "BEDROCK": "Amazon Bedrock",
    "FOUNDRY": "Microsoft Foundry",
    "ANTHROPIC_AWS": "Claude Platform on AWS",
    "ANTHROPIC_GOOGLE_CLOUD": "Claude Platform on Google Cloud",
    "MANTLE": "Amazon Bedrock (Mantle)",
    "VERTEX": "Google Vertex AI",
}
_HELPER_SETTINGS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")
_PRINT_CONSOLE_KEY = "import json, sys; print(json.load(open(sys.argv[1], 'rb'))['primaryApiKey'])"
_AWS_FILES = {"AWS_CONFIG_FILE": ".aws/config", "AWS_SHARED_CREDENTIALS_FILE": ".aws/credentials"}
_CLOUD_PATHS = {**_AWS_FILES, "CLOUDSDK_CONFIG": ".config/gcloud", "AZURE_CONFIG_DIR": ".azure"}
# What `aws sso login` and `aws login` leave. The AWS SDK finds the first through HOME alone.
_AWS_SESSIONS = (".aws/sso", ".aws/login")
_GOOGLE_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
_STORAGE = "CLAUDE_SECURESTORAGE_CONFIG_DIR"


@dataclass(frozen=True, kw_only=True)
class Credentials:
    """Where a sign-in is kept, and what Claude Code needs to find it from a home that is not the user's."""

    label: str  # for people; it never holds a secret
    is_plain_key: bool = False  # a header is all that they need; otherwise only Claude Code can use them
    env: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    links: tuple[str, ...] = ()  # paths below the home that no variable can move
    private: tuple[Path, ...] = ()  # to hide from the agent, even where they lie outside the home

    def configure(self, folder: Path) -> dict[str, str]:
        """Set `folder` up for a `claude` that is no run, such as the judge's. Returns its variables."""
        (folder / "settings.json").write_text(json.dumps(dict(self.settings)))
        return {**self.env, "HOME": str(Path.home()), "CLAUDE_CONFIG_DIR": str(folder)}

    def open_to(self, folder: RunFolder) -> dict[str, str]:
        """Let the Claude Code of a run find them. Returns the variables that it needs."""
        for name in self.links:
            link = folder.home / name
            link.parent.mkdir(parents=True, exist_ok=True)
            if not os.path.lexists(link):  # a scaffold may have put its own there
                link.symlink_to(Path.home() / name)
        env = dict(self.env)
        for name in _AWS_FILES.keys() & env.keys():
            env[name] = str(aws_file_for_run(Path(env[name]), folder.config / name))
        return env


def find_credentials(claude: Claude) -> Credentials | None:
    """Find the user's sign-in, with the model names that go with it. None if there is none."""
    credentials = _first_sign_in(claude, environment.inherited())
    overrides = user_settings().get("modelOverrides")
    if credentials is None or not overrides:
        return credentials
    # Only Claude Code applies them, so it has to carry the judge's requests too.
    return replace(
        credentials, is_plain_key=False, settings={**credentials.settings, "modelOverrides": overrides}
    )


def _first_sign_in(claude: Claude, env: Mapping[str, str]) -> Credentials | None:
    """Try each kind of sign-in, in the order in which Claude Code does."""
    for switch, provider in _PROVIDERS.items():
        if env.get(f"CLAUDE_CODE_USE_{switch}", "").strip().lower() in ("1", "true", "yes", "on"):
            return _cloud(provider, env)
    if env.get("ANTHROPIC_AUTH_TOKEN"):
        return Credentials(label="token (ANTHROPIC_AUTH_TOKEN)", is_plain_key=True)
    if env.get("ANTHROPIC_API_KEY"):
        return Credentials(label="API key (ANTHROPIC_API_KEY)", is_plain_key=True)
    helpers = _helpers()
    if "apiKeyHelper" in helpers:
        return Credentials(label="API key (apiKeyHelper)", settings=helpers)
    if env.get("CLAUDE_CODE_OAUTH_TOKEN"):
        return Credentials(label="login token (CLAUDE_CODE_OAUTH_TOKEN)")
    return _ask_claude(claude, env)


def _helpers() -> dict[str, str]:
    """The user's settings that name a sign-in command, changed so that it works from inside a run."""
    settings = user_settings()
    helpers = {}
    for name in _HELPER_SETTINGS:
        if settings.get(name):
            helpers[name] = as_the_user(str(settings[name]))
    return helpers


def _cloud(provider: str, env: Mapping[str, str]) -> Credentials:
    """Point a cloud provider's SDK at the files in the user's real home."""
    helpers = _helpers()
    paths = {name: env.get(name) or str(Path.home() / path) for name, path in _CLOUD_PATHS.items()}
    google_default = Path(paths["CLOUDSDK_CONFIG"], "application_default_credentials.json")
    # Naming a file that never comes would keep Google's SDK from using the machine's own account.
    if not env.get(_GOOGLE_FILE) and (os.path.isfile(google_default) or "gcpAuthRefresh" in helpers):
        paths[_GOOGLE_FILE] = str(google_default)
    links = _AWS_SESSIONS if os.path.isfile(paths["AWS_CONFIG_FILE"]) else ()
    private = (*map(Path, paths.values()), *(Path.home() / name for name in links))
    return Credentials(label=provider, env=paths, settings=helpers, links=links, private=private)


def _ask_claude(claude: Claude, env: Mapping[str, str]) -> Credentials | None:
    """Ask Claude Code whether it has a stored login, or a sign-in from managed settings."""
    login = _stored_login(env)
    status = _status_in_a_run(claude, login, env)
    if status.get("authMethod") == "third_party":
        return _cloud(f"cloud provider ({status.get('apiProvider')})", env)
    if status.get("loggedIn") and status.get("authMethod") == "claude.ai":
        return login
    if status.get("loggedIn"):
        return replace(login, label="Console login")
    if user_state().get("primaryApiKey"):  # in a file that a run must not load
        helper = shlex.join([sys.executable, "-I", "-c", _PRINT_CONSOLE_KEY, str(state_file())])
        return Credentials(label="Console login", settings={"apiKeyHelper": helper})
    return None


def _stored_login(env: Mapping[str, str]) -> Credentials:
    """Describe where a login is kept, so that a run can use it and no secret is copied.

    Claude Code locks that folder while it refreshes a token, so all who use it take turns.
    """
    # As the user spells it, since the keychain's entry is named after that text.
    storage = os.environ.get(_STORAGE, os.environ.get("CLAUDE_CONFIG_DIR", ""))
    links = []
    if storage:
        storage = os.path.join(os.getcwd(), storage)
    elif HAS_KEYCHAIN:
        # Only an empty value names the default entry. The lock is then found through HOME.
        links.append(".claude")
    else:
        storage = str(Path.home() / ".claude")
    private = [Path(storage or config_dir(), ".credentials.json")]
    if HAS_KEYCHAIN:  # macOS finds the login keychain, and the list of any others, through HOME
        keychains = ["Library/Keychains", "Library/Preferences/com.apple.security.plist"]
        links += keychains
        private += [Path.home() / name for name in keychains]
    places = {_STORAGE: storage}
    profiles = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "anthropic")
    if profiles.is_dir() and "ANTHROPIC_CONFIG_DIR" not in env:
        places["ANTHROPIC_CONFIG_DIR"] = str(profiles)
    present = tuple(name for name in links if os.path.exists(Path.home() / name))
    return Credentials(label="Claude Code login", env=places, links=present, private=tuple(private))


def _status_in_a_run(claude: Claude, login: Credentials, env: Mapping[str, str]) -> dict[str, Any]:
    """What `claude auth status` says in a run's own home and environment."""
    with tempfile.TemporaryDirectory(prefix="plugin-eval-") as scratch:
        folder = RunFolder(Path(scratch, "run"))
        folder.reset()
        try:
            done = subprocess.run(
                [claude.path, "--setting-sources=user", "auth", "status"],
                capture_output=True,
                stdin=subprocess.DEVNULL,
                cwd=folder.workspace,
                env={**env, **login.open_to(folder), **folder.claude_env()},
                timeout=60,
            )
            return dict(json.loads(done.stdout))
        except (subprocess.TimeoutExpired, ValueError):
            return {}
