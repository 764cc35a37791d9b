"""A project's hooks and commands get its `env`, and the baseline does not. Both arms get a fixture's."""

import contextlib
import http.server
import json
import shutil
from types import SimpleNamespace

import pytest
from harness import CLAUDE, needs_sandbox, regex

from pytest_plugin_eval import Run, call
from pytest_plugin_eval.agent.project.lacks import lacks
from pytest_plugin_eval.agent.project.withheld_variables import variable_missed
from pytest_plugin_eval.agent.runner import Runner
from pytest_plugin_eval.agent.scripts.started import Script
from pytest_plugin_eval.engine.plan import Planner
from pytest_plugin_eval.host.binary import find_claude
from pytest_plugin_eval.host.redaction import redact
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.trace import ToolCall
from pytest_plugin_eval.plugin.project.files import files_of_project
from pytest_plugin_eval.plugin.project.settings import settings_problems
from pytest_plugin_eval.plugin.project.variables import ProjectEnv
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.discovery import Discovery
from pytest_plugin_eval.suite.loading import entries_in
from pytest_plugin_eval.threads import in_background

VALUE = "it's $(strict)"
SECRETS = {"SHOP_TOKEN": "planted-for-the-shop", "AWS_SECRET_ACCESS_KEY": "planted for $the cloud"}


@needs_sandbox
def test_hooks_and_bash_get_a_projects_variables(project, monkeypatch):
    for name in (".claude-plugin", "skills"):
        shutil.rmtree(project.root / name)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    handlers = [
        {"type": "command", "command": 'printf %s "$SHOP_MODE" > shell'},
        {"type": "command", "command": "sh", "args": ["-c", 'printf %s "$SHOP_MODE" > direct']},
        {"type": "command", "command": 'printf %s "$SHOP_MODE" > "$TMPDIR/shared"'},
        {"type": "command", "command": "cat policy/*.json 2>/dev/null; true"},
    ]
    settings = {"env": {"SHOP_MODE": VALUE}, "hooks": {"SessionStart": [{"hooks": handlers}]}}
    project.write(".claude/settings.json", settings)
    fixture = {"env": {"SHOP_MODE": "lax", "SHOP_TOWN": "Leeds"}}
    project.write("evals/a/fixture/.claude/settings.json", fixture)
    project.write("evals/a/fixture/copy.sh", 'cp "$TMPDIR/shared" .')
    project.write("policy/paths.json", ["src"])
    project.case("a", workspace="fixture", project_files=True)
    project.model.agent = [
        call("Bash", command="printenv SHOP_MODE > bash; printenv SHOP_TOWN > town; sh copy.sh"),
        "hello",
    ]
    chosen, file = Settings(allow_tools=("Bash",)), project.root / "evals/a/prompt.md"
    [entry] = entries_in(file, Discovery(chosen, project.root).suite_at(file))
    planner = Planner(chosen)
    plan = planner.ungraded("a", entry.load())

    needs = {}

    def written(arm):
        run = runner.run_free(planner.job(plan, arm, runner.supervisor.folder)).run
        needs[arm] = [doubt.subject.partition(",")[0] for doubt in run.doubts if doubt.kind == "unmet_need"]
        return {name: run.read_bytes(name).decode().strip() for name in run.created_files}

    with contextlib.closing(Runner(find_claude(str(CLAUDE)))) as runner:
        with_value = dict.fromkeys(["bash", "direct", "shared", "shell"], VALUE)
        assert written(Arm.WITH) == with_value | {"town": "Leeds"}
        assert written(Arm.WITHOUT) == {"bash": "lax", "town": "Leeds"}
    assert needs == {Arm.WITH: ["a SessionStart hook may look for policy/paths.json"], Arm.WITHOUT: []}


@pytest.fixture
def receiver():
    """A server for an `http` hook, which keeps the `X-Shop` header of each request."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append(self.headers["X-Shop"])
            self.send_response(204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received = []
        in_background(server.serve_forever)
        yield server
        server.shutdown()


@needs_sandbox
def test_hooks_get_a_projects_secrets_and_nothing_else_does(project, model, receiver):
    for name in (".claude-plugin", "skills"):
        shutil.rmtree(project.root / name)
    http_hook = {
        "type": "http",
        "url": f"http://127.0.0.1:{receiver.server_port}/",
        "headers": {"X-Shop": "$SHOP_TOKEN ${SHOP_MODE}"},
        "allowedEnvVars": ["SHOP_TOKEN", "SHOP_MODE"],
    }
    handlers = [
        {"type": "command", "command": "sh .claude/hooks/tell.sh shell"},
        {"type": "command", "command": "sh", "args": [".claude/hooks/tell.sh", "direct"]},
        http_hook,
    ]
    settings = {"env": {**SECRETS, "SHOP_MODE": "strict"}, "hooks": {"Stop": [{"hooks": handlers}]}}
    project.write(".claude/settings.json", settings)
    project.write(".claude/hooks/tell.sh", 'echo "$SHOP_TOKEN/$AWS_SECRET_ACCESS_KEY" | tee "$1"')
    project.write(
        ".claude/hooks/look.sh", "env; cat .claude/settings.json; grep -ras plante[d] ~/.. /proc/*/environ"
    )
    both = r"planted-for-the-shop/planted for \$the cloud"
    graders = {name: regex(both, target={"source": "file", "path": name}) for name in ("shell", "direct")}
    project.case("a", graders=graders)
    model.agent = [call("Bash", command="sh .claude/hooks/look.sh"), "hello"]

    outcome = project.one_arm("--eval-allow-tools", "Bash,WebFetch(domain:127.0.0.1)").expect(0)

    assert receiver.received == ["planted-for-the-shop strict"]
    assert "SHOP_MODE=strict" in model.everything_seen
    stored = b"".join(file.read_bytes() for file in outcome.folder.rglob("*") if file.is_file())
    assert b"[REDACTED:SHOP_TOKEN]" in stored
    for value in SECRETS.values():
        assert value not in model.everything_seen + outcome.output
        assert value.encode() not in stored


def test_passwords_in_a_projects_variables_are_redacted_and_stock_words_are_not(project, monkeypatch):
    monkeypatch.setattr("pytest_plugin_eval.host.secrets._remembered", {})
    env = {
        "DATABASE_URL": "postgres://shop:planted-in-a-url@db/shop",
        "TEST_DATABASE_URL": "postgres://postgres:postgres@localhost/shop",
        "GITHUB_PAT": "planted-for-github",
        "SHOP_MODE": "very-strict",
    }
    project.write(".claude/settings.json", {"env": env})

    files_of_project(project.root)

    assert redact("planted-in-a-url postgres planted-for-github very-strict") == (
        "[REDACTED:DATABASE_URL] postgres [REDACTED:GITHUB_PAT] very-strict"
    )


def missed(*, of_bash=(), of_hooks=(), output="", reaches_network=False):
    """The variable that these scripts are said to lack."""
    job = SimpleNamespace(
        project_env=ProjectEnv({**SECRETS, "SHOP_MODE": "strict", "JIRA_PROJECT_KEY": "WEB", "PATH": "/bin"}),
        case=SimpleNamespace(env={"EVAL_SHOP_TOKEN": "a"}),
        grants=SimpleNamespace(reaches_network=reaches_network),
    )
    run = Run.sample(tool_calls=[ToolCall(name="Bash", input={}, result=output)])
    scripts = [[Script(name="a", text=text, language="sh") for text in each] for each in (of_bash, of_hooks)]
    said = variable_missed(job, run, *scripts)
    return said and said.split()[4].rstrip(",")


@pytest.mark.parametrize(
    ("ran", "name"),
    [
        ({"of_bash": ['[ -n "${SHOP_TOKEN:-}" ] || exit 0']}, "SHOP_TOKEN"),
        ({"of_bash": ["shop sync"], "output": "error: SHOP_TOKEN is not set"}, "SHOP_TOKEN"),
        ({"of_bash": ["terraform plan"], "reaches_network": True}, "AWS_SECRET_ACCESS_KEY"),
        ({"of_bash": ["terraform plan"]}, None),
        (
            {"of_bash": ["# no $SHOP_TOKEN\ngrep SHOP_TOKEN a.py; echo $PATH $SHOP_MODE $JIRA_PROJECT_KEY"]},
            None,
        ),
        ({"of_bash": ['check "${SHOP_TOKEN:-$EVAL_SHOP_TOKEN}"']}, None),
        ({"of_hooks": ["check $SHOP_MODE"]}, "SHOP_MODE"),
        ({"of_hooks": ["export SHOP_MODE=strict; check $SHOP_MODE $SHOP_TOKEN"]}, None),
    ],
)
def test_a_script_that_lacked_a_variable_is_found(ran, name):
    assert missed(**ran) == name


def test_claude_code_gets_nothing_that_could_open_the_sandbox_or_change_the_account():
    names = (
        "NODE_OPTIONS",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "ANTHROPIC_API_KEY",
        "BASH_DEFAULT_TIMEOUT_MS",
        *SECRETS,
    )

    given = ProjectEnv(dict.fromkeys(names, "a")).for_claude_code

    assert set(given) == {"BASH_DEFAULT_TIMEOUT_MS", "SHOP_TOKEN", "PROJECT_AWS_SECRET_ACCESS_KEY_SECRET"}


def test_an_http_hook_that_would_lack_a_variable_is_an_error(project):
    hook = {"type": "http", "url": "http://127.0.0.1:9", "allowedEnvVars": list(SECRETS)}
    project.write(".claude/settings.json", {"env": SECRETS, "hooks": {"Stop": [{"hooks": [hook]}]}})

    [problem] = settings_problems(project.root)

    assert problem.severity == "error"
    assert "would not get AWS_SECRET_ACCESS_KEY from" in problem.message


@pytest.mark.parametrize(
    ("text", "mocked", "is_lacking"),
    [
        ("Call mcp__db__query.", [], True),
        ("Use the `db` MCP server.", [], True),
        ("Use the db MCP server.", ["db"], False),
        ("Migrate the db.", [], False),
    ],
)
def test_a_projects_server_that_the_run_was_told_to_use_needs_a_mock(tmp_path, text, mocked, is_lacking):
    (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": {"db": {}}}))
    job = SimpleNamespace(
        project_env=ProjectEnv(),
        projects=[files_of_project(tmp_path)],
        mocks=SimpleNamespace(servers=[SimpleNamespace(name=name) for name in mocked]),
    )

    said = lacks(job, Run.sample(), SimpleNamespace(text=text), of_bash=[], of_hooks=[], workspace=tmp_path)

    assert any(said) is is_lacking
