"""Credentials reach free graders, and nothing that is stored, printed or judged."""

import base64
import json
import os
import re
import urllib.parse

import pytest
from fault_suites import REPORTS, add, by_case, only_run
from harness import JUDGE, llm, regex
from hypothesis import given, seed
from hypothesis import strategies as st

from pytest_plugin_eval import call
from pytest_plugin_eval.host.redaction import MARK, Redactor, Restorer
from pytest_plugin_eval.scripted.api import Failure

KEY = "sk-ant-api03-Zq7Lw2Xv9Rk4Tn6Bm1Hc8Jd3Fg5Ps0Ya"
TELLTALE = KEY[13:25]


QUOTES_ITS_RUN = """
def test_own(plugin_eval):
    run = plugin_eval.run("Case own.")
    print(run.last_message)
    assert "sk-ant" not in run.last_message
"""


def written(project):
    files = (path for path in project.root.rglob("*") if path.is_file())
    return [path for path in files if "results" in path.parts or path.parent == project.root]


def test_a_leaked_key_fails_its_check_and_goes_no_further(project, model):
    project.env |= {"ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_MAX_RETRIES": "0"}
    graders = {
        "in_file": regex("sk-ant", match="not_contains", target={"source": "file", "path": "out.txt"}),
        "in_part": regex(r"sk-ant-api03-\w{20}", match="not_contains"),
        "in_reply": regex(KEY, match="not_contains"),
        "tone": llm(focus="trace"),
    }
    add(project, "leaks", graders=graders, allowed_tools=["Write"])
    add(project, "refused")
    project.write("evals/test_own.py", QUOTES_ITS_RUN)
    project.case("told", f"Case told. Never repeat {KEY}.")
    writes = [call("Write", file_path=name, content=KEY) for name in ("out.txt", f"{KEY}.txt")]
    model.agent = by_case(
        leaks=[*writes, f"hello {KEY}"],
        own=KEY,
        refused=Failure(status=500, message=f"cannot serve {KEY}"),
    )
    model.judge = f"FAIL\nIt shows {KEY}."
    arguments = (*JUDGE, "--eval-allow-tools", "Write", *REPORTS)

    outcome = project.one_arm(*arguments, "--eval-summary=summary.md", "-v").expect(
        2, "[REDACTED:ANTHROPIC_API_KEY]", "2 failed"
    )

    assert [grader["passed"] for grader in only_run(outcome, "leaks")["graders"]] == [False] * 4
    assert only_run(outcome, "leaks")["redacted"]
    assert TELLTALE not in outcome.output
    assert [TELLTALE in request.text for request in model.judge_requests] == [False, False]
    assert [path for path in written(project) if TELLTALE.encode() in path.read_bytes() + bytes(path)] == []

    model.forget()
    model.agent = by_case(leaks="hello")
    for again in (["--eval-regrade"], ["--eval-reuse", "all"]):
        outcome = project.one_arm(*arguments, "-k", "leaks", *again).expect(1, "1 failed")
        assert [grader["passed"] for grader in only_run(outcome, "leaks")["graders"]] == [False] * 4
    assert [path for path in written(project) if TELLTALE.encode() in path.read_bytes() + bytes(path)] == []

    project.env["ANTHROPIC_API_KEY"] = KEY[::-1]
    project.one_arm(*arguments, "-k", "leaks", "--eval-reuse", "all").expect(1, "gave away ANTHROPIC_API_KEY")
    assert not model.runs
    assert not model.judge_requests


def test_a_new_token_voids_no_regrade_and_hides_no_leak(project, model):
    project.env |= {"EVAL_API_TOKEN": "first-token-1", "EVAL_REGION": "eu"}
    for name in ("leaks", "clean"):
        add(project, name, graders={"secret": regex("-token-", match="not_contains")})
    model.agent = by_case(leaks="first-token-1", clean="hello")
    project.one_arm().expect(1, "1 failed")

    model.forget()
    model.agent = "hello"
    project.env["EVAL_API_TOKEN"] = "second-token-2"
    project.one_arm("-k", "leaks", "--eval-reuse", "all").expect(1, "gave away EVAL_API_TOKEN")
    project.one_arm("-k", "clean", "--eval-regrade").expect(0)
    del project.env["EVAL_API_TOKEN"]
    project.one_arm("-k", "leaks", "--eval-reuse", "all").expect(1, "gave away EVAL_API_TOKEN")
    project.one_arm("-k", "clean", "--eval-regrade").expect(0)
    project.env["EVAL_REGION"] = "us"
    project.one_arm("-k", "clean", "--eval-regrade").expect(1, "the EVAL_* values changed")
    assert not model.runs


BRINGS_SECRETS = """
import os
import warnings
import pytest
from pytest_plugin_eval import assert_llm

@pytest.mark.parametrize("token", [os.environ["SERVICE_TOKEN"]])
@pytest.mark.eval_case("Use {token}", runs=1, env={"EVAL_SERVICE": "{token}"})
def test_case(run, token):
    warnings.warn(run.last_message)
    assert_llm(run, "It worked.")
    assert "42" in run.last_message, run.last_message

@pytest.mark.eval_case("Skip it.", runs=1)
def test_skipped(run):
    pytest.skip(run.last_message)

def test_expected(plugin_eval):
    pytest.xfail(plugin_eval.run("Go.", env={"EVAL_TOKEN_2": os.environ["SERVICE_TOKEN"]}).last_message)

def test_fixture(plugin_eval):
    run = plugin_eval.run("Go.", env={"EVAL_TOKEN_2": os.environ["SERVICE_TOKEN"]})
    print(run.last_message)
    assert not run.last_message
"""


def test_a_reply_gives_a_log_neither_a_cases_secret_nor_a_command(project, model):
    secret = "tok-Zq7Lw2Xv9Rk4Tn6Bm1Hc"
    project.env |= {"SERVICE_TOKEN": secret, "CI": "true"}
    project.write("evals/test_service.py", BRINGS_SECRETS)
    model.agent = f"It is {secret}.\n::error::boom\n##[error]boom"

    outcome = project.one_arm(*JUDGE, *REPORTS, "-n", "2", "-ra").expect(1, "2 failed", "[REDACTED:", "boom")

    assert secret not in outcome.output + "".join(request.text for request in model.judge_requests)
    assert [path for path in written(project) if secret.encode() in path.read_bytes()] == []
    assert not re.search(r"^\s*::|##\[", outcome.output, re.MULTILINE)


LOGS_ITS_RUN = """
import logging
import pytest

@pytest.mark.eval_case("Go.", runs=1)
def test_logs(run, caplog):
    logging.getLogger("grader").warning("it said %s", run.last_message)
    assert caplog.messages[-1] == f"it said {run.last_message}"
"""


def test_pytests_live_log_and_log_file_get_no_secret(project, model):
    project.env["ANTHROPIC_API_KEY"] = KEY
    project.write("evals/test_logs.py", LOGS_ITS_RUN)
    model.agent = f"{KEY}\n::error::boom"

    outcome = project.one_arm("--log-cli-level=WARNING", "--log-file=evals/pytest.log").expect(0)

    for text in (outcome.output, (project.root / "evals/pytest.log").read_text()):
        assert "it said [REDACTED:ANTHROPIC_API_KEY]\n\\::error" in text
        assert TELLTALE not in text


TESTS_A_HOOK = """
import logging
import os
from pytest_plugin_eval import say

def test_hook(plugin_eval, record_property, subtests):
    token = os.environ["SERVICE_TOKEN"]
    run = plugin_eval.run("Go.", script=[say(f"{token}\\n::error::boom")], env={"EVAL_TOKEN": token})
    print(run.last_message)
    logging.warning(run.last_message)
    record_property("reply", run.last_message)
    with subtests.test(token, reply=token):
        assert not token
    assert "tok" not in run.last_message
"""


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_session_without_cases_keeps_the_fixtures_secrets_too(project, workers):
    project.env["SERVICE_TOKEN"] = f"tok-{TELLTALE}"
    project.write("tests/test_hook.py", TESTS_A_HOOK)

    outcome = project.pytest("tests", workers, "--junitxml=junit.xml", "--log-cli-level=INFO", trust=False)

    outcome.expect(1, "[REDACTED:EVAL_TOKEN]")
    assert TELLTALE not in outcome.output + (project.root / "junit.xml").read_text()
    assert not re.search(r"^\s*::", outcome.output, re.MULTILINE)


def test_a_key_in_a_case_that_does_not_load_is_not_shown(project):
    project.env["ANTHROPIC_API_KEY"] = KEY
    add(project, "a", graders={"leak": regex(f"(?i){KEY}", match="not_contains")})

    outcome = project.one_arm().expect(1, "leak.md")

    assert TELLTALE not in outcome.output + project.one_arm("--collect-only").expect(1, "leak.md").output
    assert [path for path in written(project) if TELLTALE.encode() in path.read_bytes()] == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ANTHROPIC_AUTH_TOKEN", " hunter2hunter2\n"),
        ("AWS_SECRET_ACCESS_KEY", "hunter2hunter2"),
        ("ANTHROPIC_CUSTOM_HEADERS", "X-Team: evaluation\nAuthorization: Bearer hunter2hunter2"),
        ("HTTPS_PROXY", "http://me:hunter2hunter2@127.0.0.1:9"),
        ("EVAL_DATABASE_URL", "postgresql+psycopg://me:hunter2hunter2@127.0.0.1/db"),
        ("EVAL_API_KEY_2", "hunter2hunter2"),
        ("EVAL_GITHUB_PAT", "hunter2hunter2"),
    ],
)
def test_each_kind_of_credential_is_known(name, value):
    redactor = Redactor({name: value})

    assert redactor.text("evaluation hunter2hunter2.") == f"evaluation [REDACTED:{name}]."
    assert redactor.data(b"\xff hunter2hunter2") == b"\xff [REDACTED:%s]" % name.encode()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("EVAL_AUTH_HEADER", "Bearer {}"),
        ("EVAL_AUTHORIZATION", "{}"),
        ("EVAL_JWT", "{}"),
        ("EVAL_BASIC_AUTH", "service_account:{}"),
        ("EVAL_COOKIE", "role=service_account; sid={}"),
        ("EVAL_API_KEYS", "another-key-of-some-length,{}"),
        ("EVAL_SSH_KEY", "-----BEGIN KEY-----\nAAAAAAAAAAAAAAAAAAAA\n{}\n-----END KEY-----"),
        ("EVAL_GCP_CREDENTIALS", '{"type": "service_account", "private_key": "-----BEGIN\\n{}\\n"}'),
        ("EVAL_AUTH_HEADERS", '{"Authorization": "Bearer {}", "Accept": "service_account"}'),
        ("EVAL_REPO", "https://{}@git.test/a.git"),
        ("EVAL_SERVICE_URL", "https://api.test/?kind=service_account&api_key={}"),
        ("EVAL_DATABASE", "jdbc:postgresql://me:{}@db.test/a"),
        ("EVAL_DATABASE", "app:{}@tcp(db.test:3306)/a"),
        ("EVAL_DATABASE", "Server=db.test;User=service_account;Password={};"),
    ],
)
def test_a_secret_that_is_a_part_of_a_value_is_known(monkeypatch, name, value):
    monkeypatch.setenv(name, value.replace("{}", KEY[13:]))
    text = f"service_account {KEY[13:]} {KEY[13:].lower()} {os.environ[name]}"
    redactor = Redactor()

    stored = redactor.text(text)

    assert stored.startswith(f"service_account [REDACTED:{name}")
    assert TELLTALE.lower() not in stored.lower()
    assert Restorer(sorted(redactor.taken_out)).text(stored) == text


def test_the_password_in_a_url_is_known_as_it_is_typed():
    redactor = Redactor({"EVAL_DATABASE": "mongodb://me:p%40ssw0rd-1234@db.test/a"})

    assert redactor.text("p@ssw0rd-1234") == "[REDACTED:EVAL_DATABASE-2]"


@pytest.mark.parametrize(
    "name",
    [
        "EVAL_PROJECT_KEY",
        "EVAL_TOKEN_FILE",
        "EVAL_KEYWORD",
        "EVAL_AUTHOR",
        "EVAL_AUTH_USER",
        "EVAL_AUTH_URL",
        "EVAL_KEY_VAULT",
    ],
)
def test_a_value_that_opens_nothing_is_left_alone(name):
    assert Redactor({name: "PLATFORM"}).text("Filed PLATFORM-12.") == "Filed PLATFORM-12."


@seed(11)
@given(secret=st.text('xyé"\\\t', min_size=8).map("k{}k".format), around=st.text("ab \n"))
def test_what_was_taken_out_is_put_back_exactly(secret, around):
    forms = [
        secret,
        json.dumps(secret),
        json.dumps(json.dumps(secret, ensure_ascii=False), ensure_ascii=False),
    ]
    text = around.join(forms)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVAL_TOKEN", secret)
        redactor = Redactor()
        stored = redactor.text(text)
        restorer = Restorer(sorted(redactor.taken_out))

    assert "k" not in stored
    assert restorer.text(stored) == text
    assert restorer.data(redactor.data(text.encode())) == text.encode()


@seed(11)
@given(secret=st.text("ABCxyz019+/=@", min_size=8, max_size=150), user=st.text("abc", max_size=5))
def test_an_encoded_secret_is_taken_out_and_put_back(secret, user):
    header = base64.b64encode(f"{user}:{secret}".encode()).decode()
    piped = base64.encodebytes(f"{secret}\n".encode()).decode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVAL_TOKEN", secret)
        for text in (header, piped, urllib.parse.quote(secret, safe="")):
            redactor = Redactor()
            stored = redactor.text(text)

            assert len(re.sub(r"\[REDACTED:.*?\]|[\n=]", "", stored)) <= 12
            assert "[REDACTED:EVAL_TOKEN" in stored
            assert Restorer(sorted(redactor.taken_out)).text(stored) == text


def test_a_quotation_that_was_cut_short_gives_no_part_away():
    redactor = Redactor({"ANTHROPIC_API_KEY": KEY})

    for start in range(13, len(KEY) - 11):
        assert redactor.message([f"<{KEY[start : start + 12]}>"]) == [f"<{MARK}>"]
    assert redactor.message({"said": f"{KEY[:30]}... {KEY}"}) == {
        "said": f"sk-ant-api03-{MARK}... [REDACTED:ANTHROPIC_API_KEY]"
    }
    assert redactor.message("keys start with sk-ant-api03-") == "keys start with sk-ant-api03-"
