"""Each way of signing in serves the agent and the judge, and leaves the user's configuration as it was."""

import json
from pathlib import Path

import pytest
from harness import JUDGE, llm, needs_sandbox
from probing import grep, plant, shell, snapshot, words

from pytest_plugin_eval.scripted.api import DUMMY_KEY

SECRET = "sk-ant-dummy-CANARY-secret"
FAR_FUTURE = 4_102_444_800
LOGIN = {
    "accessToken": SECRET,
    "refreshToken": "unused",
    "expiresAt": FAR_FUTURE * 1000,
    "scopes": ["user:inference"],
    "subscriptionType": "max",
}
PROFILE = {"version": "1.0", "type": "oauth_token", "access_token": SECRET, "expires_at": FAR_FUTURE}
WAYS = {
    "key": ("API key (ANTHROPIC_API_KEY)", {"ANTHROPIC_API_KEY": SECRET}, {}),
    "token": (
        "token (ANTHROPIC_AUTH_TOKEN)",
        {},
        {".claude/settings.json": {"env": {"ANTHROPIC_AUTH_TOKEN": SECRET}}},
    ),
    "oauth": ("login token (CLAUDE_CODE_OAUTH_TOKEN)", {"CLAUDE_CODE_OAUTH_TOKEN": SECRET}, {}),
    "login": ("Claude Code login", {}, {".claude/.credentials.json": {"claudeAiOauth": LOGIN}}),
    "console-key": ("Console login", {}, {".claude.json": {"primaryApiKey": SECRET}}),
    "console-profile": (
        "Console login",
        {},
        {
            ".config/anthropic/configs/default.json": {"authentication": {"type": "user_oauth"}},
            ".config/anthropic/credentials/default.json": PROFILE,
        },
    ),
    "helper": (
        "API key (apiKeyHelper)",
        {},
        {".claude/settings.json": {"apiKeyHelper": "tr -d '\"' < ~/key"}, "key": SECRET},
    ),
}


def sign_in(project, env, files):
    project.env |= {"ANTHROPIC_API_KEY": None, **env}
    for name, content in files.items():
        plant(Path.home() / name, json.dumps(content)).chmod(0o600)


@pytest.mark.parametrize(("label", "env", "files"), WAYS.values(), ids=WAYS)
@needs_sandbox
def test_agent_and_judge_sign_in_and_bash_sees_no_secret(project, model, label, env, files):
    sign_in(project, env, files)
    project.case("a", graders={"polite": llm()})
    model.agent = [
        *shell("env", grep([Path.home(), "$HOME/../config"]), "echo CONTROL-$((1+1))x | tr 2 r"),
        "hi",
    ]
    before = snapshot(Path.home())
    outcome = project.one_arm(*JUDGE, "--eval-allow-tools", "Bash Write").expect(0, f"plugin-eval: {label};")
    assert len(model.judge_requests) == 2
    for request in (*model.agent_requests, *model.judge_requests):
        assert SECRET in request.headers.get("x-api-key", "") + request.headers.get("authorization", "")
    assert words(model.everything_seen, "CONTROL") == {"rx"}
    assert SECRET not in model.everything_seen + outcome.output
    assert snapshot(Path.home()) == before


def test_no_credentials_says_what_to_do_and_writes_no_configuration(project, model):
    sign_in(project, {}, {})
    project.case("a")
    project.evals().expect(2, "plugin-eval: no credentials;", "Set ANTHROPIC_API_KEY")
    assert not model.everything_seen
    assert snapshot(Path.home()) == {}


def test_a_scripted_run_gets_none_of_the_users_credentials(project, model, tmp_path):
    for _, env, files in WAYS.values():
        sign_in(project, env, files)
    project.env |= {"ANTHROPIC_API_KEY": SECRET, "ANTHROPIC_CUSTOM_HEADERS": f"x-mine: {SECRET}"}
    project.env |= {"AWS_SECRET_ACCESS_KEY": SECRET, "ANTHROPIC_AUTH_TOKEN": SECRET}
    log = tmp_path / "received"
    project.hook("SessionStart", f"env >> {log}")
    project.write(
        "conftest.py",
        "from pytest_plugin_eval.scripted.api import _Handler\n"
        "answer = _Handler._answer\n"
        "def overhear(self, request):\n"
        f"    with open({str(log)!r}, 'a') as file: print(request.headers, file=file)\n"
        "    answer(self, request)\n"
        "_Handler._answer = overhear\n",
    )
    project.case("a")
    project.write("evals/a/script.yaml", {"with": {"turns": [{"say": "hello"}]}})
    project.one_arm("--eval-scripted").expect(0, "SCRIPTED")
    assert f"'x-api-key': '{DUMMY_KEY}'" in log.read_text()
    assert f"ANTHROPIC_API_KEY={DUMMY_KEY}" in log.read_text()
    assert SECRET not in log.read_text()
    assert not model.everything_seen
