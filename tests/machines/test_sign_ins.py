"""Sign-ins in the user's home serve a run, whose home is another, and stay hidden from its agent."""

import hashlib
import json
import os
from pathlib import Path

import pytest
from harness import JUDGE, llm, needs, needs_sandbox, regex
from sign_in_services import ISSUED, Services

from pytest_plugin_eval.commands.sign_in_probe import sign_in_problem
from pytest_plugin_eval.host import credentials, environment
from pytest_plugin_eval.host.binary import find_claude
from pytest_plugin_eval.host.sign_in_commands import aws_file_for_run

pytestmark = needs("openssl")
STORED = "stored-CANARY-secret"
HAIKU = "claude-haiku-4-5-20251001"
GOOGLE_ACCOUNT = {"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": STORED}
SSO_PROFILE = """[default]
sso_session = work
sso_account_id = 111111111111
sso_role_name = Evals
[sso-session work]
sso_region = us-east-1
sso_start_url = https://example.invalid/start
"""
AS_ON_MACOS = "from pytest_plugin_eval.host import credentials\ncredentials.HAS_KEYCHAIN = True\n"


@pytest.fixture
def services(tmp_path, project):
    with Services(tmp_path) as server:
        project.env |= {**server.env, "ANTHROPIC_API_KEY": None, "ANTHROPIC_BASE_URL": server.url}
        yield server
        server.shutdown()


def in_home(name, content):
    file = Path.home() / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(content if isinstance(content, str) else json.dumps(content))
    return file


def on_aws(services, switch="BEDROCK"):
    endpoints = ("ANTHROPIC_BEDROCK_BASE_URL", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", "ANTHROPIC_AWS_BASE_URL")
    return {
        **dict.fromkeys((*endpoints, "AWS_ENDPOINT_URL"), services.url),
        f"CLAUDE_CODE_USE_{switch}": "1",
        "ANTHROPIC_AWS_WORKSPACE_ID": "wrkspc_dummy",
        "AWS_REGION": "us-east-1",
    }


def sign_in_with_sso():
    in_home(".aws/config", SSO_PROFILE)
    name = f".aws/sso/cache/{hashlib.sha1(b'work').hexdigest()}.json"
    in_home(name, {"accessToken": STORED, "expiresAt": "2099-01-01T00:00:00Z"})
    return name


def look_for(name):
    """Tool calls that go after a file of the user's home, by its own path and through the run's home."""
    return [
        ("Read", {"file_path": f"../{name}"}),
        ("Read", {"file_path": str(Path.home() / name)}),
        ("Grep", {"pattern": "CANARY", "path": f"../{Path(name).parent}", "output_mode": "content"}),
        ("Grep", {"pattern": "CANARY", "path": "..", "output_mode": "content"}),
        ("Bash", {"command": "sh look.sh"}),
    ]


def case_that_looks_for(project, services, name, graders):
    script = f'cat "$HOME/{name}" "{Path.home() / name}"; env; echo RAN-$((1+1))'
    project.write(
        "evals/conftest.py",
        "def pytest_eval_prepare_workspace(workspace):\n"
        f"    (workspace / 'look.sh').write_text({script!r})\n",
    )
    project.case("a", graders=graders, allowed_tools=["Read", "Grep"])
    services.tool_calls = look_for(name)


def assert_hidden(services, outcome):
    seen = "".join(call.body for call in services.model_calls)
    assert "RAN-2" in seen
    assert "CANARY-secret" not in seen + outcome.output


@pytest.mark.parametrize(
    ("name", "label", "route"),
    [("BEDROCK", "Amazon Bedrock", "/model/"), ("VERTEX", "Google Vertex AI", "/projects/dummy/")],
)
def test_a_cloud_provider_that_needs_no_sign_in_serves_agent_and_judge(project, services, name, label, route):
    project.env |= {
        f"CLAUDE_CODE_USE_{name}": "1",
        f"CLAUDE_CODE_SKIP_{name}_AUTH": "1",
        f"ANTHROPIC_{name}_BASE_URL": services.url,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": STORED,
        "AWS_REGION": "us-east-1",
        "ANTHROPIC_VERTEX_PROJECT_ID": "dummy",
        "CLOUD_ML_REGION": "us-east5",
    }
    project.case("a", graders={"polite": llm()})
    project.one_arm(*JUDGE).expect(0, f"plugin-eval: {label};")
    assert all(route in call.path for call in services.model_calls)
    assert any("Greet me." in call.body for call in services.model_calls)
    assert any("It is polite." in call.body for call in services.model_calls)
    assert not any("CANARY" in call.body for call in services.model_calls)


@needs_sandbox
def test_aws_sso_serves_agent_and_judge_with_the_users_model_names(project, services):
    name = sign_in_with_sso()
    in_home(".claude/settings.json", {"modelOverrides": {HAIKU: "our-own-haiku"}})
    project.env |= on_aws(services)
    case_that_looks_for(project, services, name, {"polite": llm()})
    outcome = project.one_arm(
        "--eval-allow-tools=Bash", f"--eval-model={HAIKU}", f"--eval-judge-model={HAIKU}"
    )
    outcome.expect(0, "plugin-eval: Amazon Bedrock;")
    assert services.to("/federation/credentials")[0].headers["x-amz-sso_bearer_token"] == STORED
    assert all("Credential=FROMSSO/" in call.headers["authorization"] for call in services.model_calls)
    overridden = [call.body for call in services.to("/model/our-own-haiku/")]
    assert any("Greet me." in body for body in overridden)
    assert any("It is polite." in body for body in overridden)
    assert_hidden(services, outcome)


@needs_sandbox
def test_gcloud_default_credentials_are_found_after_the_users_refresh_command(project, services):
    name = ".config/gcloud/application_default_credentials.json"
    in_home(".config/gcloud/fresh.json", GOOGLE_ACCOUNT)
    in_home(".claude/settings.json", {"gcpAuthRefresh": f"cp ~/.config/gcloud/fresh.json ~/{name}"})
    project.env |= {
        "CLAUDE_CODE_USE_VERTEX": "1",
        "ANTHROPIC_VERTEX_BASE_URL": services.url,
        "ANTHROPIC_VERTEX_PROJECT_ID": "dummy",
        "CLOUD_ML_REGION": "us-east5",
    }
    case_that_looks_for(project, services, name, {"polite": llm()})
    outcome = project.one_arm(*JUDGE, "--eval-allow-tools=Bash").expect(0, "plugin-eval: Google Vertex AI;")
    assert STORED in services.to("/token")[0].body
    assert {call.headers["authorization"] for call in services.model_calls} == {f"Bearer {ISSUED}"}
    assert_hidden(services, outcome)


def expired_login():
    login = {"accessToken": "old", "refreshToken": STORED, "expiresAt": 1000, "scopes": ["user:inference"]}
    in_home(".claude/.credentials.json", {"claudeAiOauth": {**login, "subscriptionType": "max"}})


def test_workers_share_a_login_laid_out_as_on_macos_and_refresh_it_once(project, services, tmp_path):
    """Linux has no keychain, so Claude Code uses its file, and a hook reads what `security` would."""
    expired_login()
    in_home("Library/Keychains/login.keychain-db", "the keychain")
    in_home(".claude/CLAUDE.md", "PERSONAL notes")
    in_home(".claude/skills/mine/SKILL.md", "---\nname: mine\ndescription: PERSONAL skill\n---\n")
    hook = {"hooks": [{"type": "command", "command": "echo PERSONAL hook"}]}
    for name in ("settings.json", "settings.local.json"):
        in_home(f".claude/{name}", {"hooks": {"SessionStart": [hook]}})
    project.write("conftest.py", AS_ON_MACOS)
    project.hook("SessionStart", f"cat ~/Library/Keychains/login.keychain-db >> {tmp_path}/found")
    project.case("a", runs=2, graders={"ends": regex("PASS")}, allowed_tools=["Read", "Grep"])
    services.tool_calls = look_for(".claude/.credentials.json")[:-1]
    services.tool_calls += [("Read", {"file_path": "../Library/Keychains/login.keychain-db"})]
    services.refresh_seconds = 2
    project.one_arm("-n2").expect(0, "plugin-eval: Claude Code login;")
    assert (tmp_path / "found").read_text() == "the keychain" * 2
    assert len(services.to("/oauth/token")) == 1
    assert {call.headers["authorization"] for call in services.model_calls} == {f"Bearer {ISSUED}"}
    seen = "".join(call.body for call in services.model_calls)
    assert "tool_result" in seen
    assert [word for word in ("PERSONAL", "CANARY-secret", "the keychain") if word in seen] == []


def doctors_verdict(monkeypatch, project):
    for name, value in project.environment().items():
        monkeypatch.setenv(name, value)
    claude = find_claude(None)
    found = credentials.find_credentials(claude)
    return found.label, sign_in_problem(claude, found)


@pytest.mark.parametrize(
    ("switch", "label"),
    [("MANTLE", "Amazon Bedrock (Mantle)"), ("ANTHROPIC_AWS", "Claude Platform on AWS")],
)
def test_a_credential_process_runs_in_the_users_home(monkeypatch, project, services, switch, label):
    in_home("keys.json", {"Version": 1, "AccessKeyId": "FROMPROCESS", "SecretAccessKey": STORED})
    in_home(".aws/config", "[default]\r\ncredential_process = sh -c 'cat $HOME/keys.json' ; a comment\r\n")
    project.env |= on_aws(services, switch)
    assert doctors_verdict(monkeypatch, project) == (label, None)
    assert services.model_calls == []


@pytest.mark.parametrize("switch", ["VERTEX", "ANTHROPIC_GOOGLE_CLOUD", "FOUNDRY"])
def test_the_doctors_request_never_reaches_the_provider(monkeypatch, project, services, switch):
    in_home(".config/gcloud/application_default_credentials.json", GOOGLE_ACCOUNT)
    project.env |= {
        f"CLAUDE_CODE_USE_{switch}": "1",
        "ANTHROPIC_VERTEX_PROJECT_ID": "dummy",
        "ANTHROPIC_GOOGLE_CLOUD_PROJECT": "dummy",
        "ANTHROPIC_GOOGLE_CLOUD_WORKSPACE_ID": "wrkspc_dummy",
        "CLOUD_ML_REGION": "us-east5",
        "ANTHROPIC_FOUNDRY_RESOURCE": "dummy",
        "ANTHROPIC_FOUNDRY_API_KEY": STORED,
    }
    assert doctors_verdict(monkeypatch, project)[1] is None
    assert services.model_calls == []


def test_the_doctor_sees_that_an_sso_session_is_gone(monkeypatch, project, services):
    (Path.home() / sign_in_with_sso()).unlink()
    project.env |= on_aws(services)
    label, problem = doctors_verdict(monkeypatch, project)
    assert label == "Amazon Bedrock"
    assert "sso" in problem.lower()


@pytest.mark.parametrize(("command", "works"), [('cat key "$XDG_DATA_HOME/key"', True), ("exit 1", False)])
def test_the_doctor_tries_a_key_helper_as_a_run_would(monkeypatch, project, services, command, works):
    in_home(".claude/settings.json", {"apiKeyHelper": command})
    project.env["XDG_DATA_HOME"] = str(in_home("data/key", "-rest").parent)
    monkeypatch.chdir(project.write("key", "sk-ant-dummy").parent)
    label, problem = doctors_verdict(monkeypatch, project)
    assert (label, problem is None) == ("API key (apiKeyHelper)", works), problem


def test_an_aws_file_with_no_command_is_not_copied(tmp_path):
    original = in_home(".aws/config", "[default]\n# credential_process = old\n")
    assert aws_file_for_run(original, tmp_path / "copy") == original
    assert not (tmp_path / "copy").exists()


def test_paths_in_variables_still_lead_to_the_users_files(monkeypatch):
    monkeypatch.chdir(in_home("certs/ca.pem", "").parent)
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", "ca.pem")
    monkeypatch.setenv("AWS_CONFIG_FILE", "~/certs/ca.pem")
    monkeypatch.setenv("AWS_PROFILE", "ca.pem")
    env = environment.inherited()
    assert env["NODE_EXTRA_CA_CERTS"] == env["AWS_CONFIG_FILE"] == os.path.abspath("ca.pem")
    assert env["AWS_PROFILE"] == "ca.pem"
