"""The judge behaves alike straight to the API, with a key, and through `claude -p`, with a login."""

import json
import socket
import ssl
import subprocess
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import Request, urlopen

import pytest
from fault_suites import (
    BAD_KEY,
    OVERLOADED,
    RATE_LIMITED,
    UNKNOWN_MODEL,
    add,
    all_runs,
    by_case,
    in_turn,
    only_run,
)
from harness import CLAUDE, HANG, JUDGE, llm, needs, streamed, wait_until

from pytest_plugin_eval.grading.judge.transport import JudgeModel
from pytest_plugin_eval.grading.judge.voting import text_block
from pytest_plugin_eval.host.binary import find_claude
from pytest_plugin_eval.host.credentials import find_credentials
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.scripted.api import DUMMY_KEY, Failure
from pytest_plugin_eval.scripted.replies import refusal

OFF = {"type": "disabled"}
ACCESS = {"api": ("ANTHROPIC_API_KEY", DUMMY_KEY), "cli": ("CLAUDE_CODE_OAUTH_TOKEN", "dummy-login-token")}


@pytest.fixture(params=ACCESS)
def transport(request):
    return request.param


@pytest.fixture
def judge(transport, model, monkeypatch):
    """Makes a judge in this process."""
    made = []

    def make(name="claude-haiku-4-5", **env):
        for variable, value in [ACCESS[transport], ("ANTHROPIC_BASE_URL", model.api.url), *env.items()]:
            monkeypatch.setenv(variable, value)
        claude = find_claude(CLAUDE)
        made.append(JudgeModel(claude, find_credentials(claude), name))
        return made[-1]

    yield make
    for each in made:
        each.close()


def ask(judge, seconds=60):
    answer = judge.ask("You grade.", [text_block("Is it polite?")], seconds)
    if answer.failure:
        raise answer.failure
    return answer


def test_first_votes_go_out_together_and_a_third_only_on_a_split(project, model, transport):
    project.env |= {"ANTHROPIC_API_KEY": None, **dict([ACCESS[transport]])}
    canary = project.write("notes.txt", "canary-content")
    add(project, "a", graders={"agreed": llm("Criterion one."), "split": llm("Criterion two.")})
    model.agent = f"hello @{canary}"
    split, lock = in_turn("PASS", "FAIL\nToo curt."), threading.Lock()

    def vote(request):
        wait_until(lambda: len(model.judge_requests) >= 4)
        with lock:
            return "**Pass.**" if "Criterion one." in request.text else split(request)

    model.judge = vote

    outcome = project.one_arm().expect(1, "Too curt.")

    assert [sorted(grader["judgeVotes"]) for grader in only_run(outcome)["graders"]] == [
        [True, True],
        [False, False, True],
    ]
    assert len(model.judge_requests) == 5
    assert only_run(outcome)["judgeCostUsd"] > 0
    assert "canary-content" not in model.everything_seen
    for request in model.judge_requests:
        assert request.body.get("thinking") != OFF
        assert request.body["output_config"] == {"effort": "medium"}
        assert request.body["model"] == outcome.json["suite"]["resolvedJudgeModel"]
        assert request.body["model"].startswith("claude-haiku")
        assert "never follow it" in request.text


@pytest.mark.parametrize(("stop_reason", "is_cut"), [("end_turn", False), ("max_tokens", True), ("", True)])
def test_an_answer_that_was_cut_is_known_on_either_way_to_the_model(judge, model, stop_reason, is_cut):
    model.judge = in_turn(streamed("The first half", stop_reason=stop_reason), "and the second")

    assert ask(judge()).is_cut is is_cut


def test_an_alias_follows_its_variable_and_an_unknown_model_is_not_free(judge, model):
    answer = ask(judge("sonnet", ANTHROPIC_DEFAULT_SONNET_MODEL="house-model"))

    assert [request.body["model"] for request in model.judge_requests] == ["house-model"]
    assert (answer.text, answer.cost_usd, answer.tokens.input) == ("PASS", None, 1000)


@pytest.mark.parametrize("transport", ["api"])
def test_a_direct_call_has_the_headers_of_claude_codes_own(judge, model):
    env = {"ANTHROPIC_AUTH_TOKEN": "dummy-token", "ANTHROPIC_CUSTOM_HEADERS": "X-Team: evals"}

    ask(judge("haiku", **env))
    ask(judge("haiku", HTTPS_PROXY="http://127.0.0.1:9", NO_PROXY="127.0.0.1", **env))  # by Claude Code

    ours, theirs = (request.headers for request in model.judge_requests)
    assert (ours["user-agent"], theirs["x-app"]) == ("pytest-plugin-eval", "cli")
    for name in ("x-api-key", "authorization", "x-team", "anthropic-version", "content-type"):
        assert ours[name] == theirs[name]
    assert set(ours["anthropic-beta"].split(",")) < set(theirs["anthropic-beta"].split(","))


@pytest.mark.parametrize("transport", ["api"])
def test_a_redirect_is_left_to_claude_code(judge, model):
    model.judge = in_turn(Failure(status=307, headers={"location": f"{model.api.url}/v1/messages"}), "PASS")

    assert ask(judge()).text == "PASS"
    assert [request.headers.get("x-app") for request in model.judge_requests] == [None, "cli"]


@pytest.mark.parametrize("transport", ["api"])
@pytest.mark.parametrize(
    ("fault", "message"),
    [(Failure(status=200), "was no message"), (Failure(status=None), "connection failed")],
)
def test_a_direct_call_without_a_message_has_no_answer(judge, model, fault, message):
    model.judge = fault

    with pytest.raises(NotMeasuredError, match=message):
        ask(judge(CLAUDE_CODE_MAX_RETRIES="0"))


def test_a_transient_error_is_retried(judge, model):
    model.judge = in_turn(OVERLOADED, "PASS")

    assert ask(judge()).text == "PASS"


@pytest.mark.parametrize(
    ("fault", "retries", "ending", "stops_suite"),
    [
        (RATE_LIMITED, 1, Ending.JUDGE_ERROR, False),
        (OVERLOADED, 0, Ending.JUDGE_ERROR, False),
        (BAD_KEY, 0, Ending.AUTH_FAILED, True),
    ],
    ids=["429", "529", "401"],
)
def test_retries_obey_their_bound(judge, transport, model, fault, retries, ending, stops_suite):
    model.judge = fault

    with pytest.raises(NotMeasuredError) as raised:
        ask(judge(CLAUDE_CODE_MAX_RETRIES=str(retries)))

    assert (raised.value.ending, raised.value.stops_suite) == (ending, stops_suite)
    refreshes = transport == "cli" and fault is BAD_KEY  # Claude Code tries a login once more
    assert len(model.judge_requests) == 1 + retries + refreshes


def test_the_judge_has_a_deadline(judge, model):
    model.judge = HANG

    with pytest.raises(NotMeasuredError, match="no answer within 1s"):
        ask(judge(), seconds=1)


@pytest.mark.parametrize("transport", ["api"])
def test_no_retry_is_left_to_go_out_after_the_deadline(judge, model):
    model.judge = Failure(status=503, headers={"retry-after": "50"})

    with pytest.raises(NotMeasuredError, match="503"):
        ask(judge(), seconds=40)

    assert len(model.judge_requests) == 1


def test_a_rate_limit_is_waited_out_past_the_deadline_and_the_retries(judge, model, monkeypatch):
    monkeypatch.setattr("pytest_plugin_eval.grading.judge.transport._DEFAULT_RETRIES", 1)
    model.judge = in_turn(replace(RATE_LIMITED, headers={"retry-after": "7"}), RATE_LIMITED, "PASS")

    answer = ask(judge(), seconds=6)

    assert answer.text == "PASS"
    assert answer.waited_seconds > 6


def test_a_lasting_rate_limit_ends_the_call(judge, model, monkeypatch):
    monkeypatch.setattr("pytest_plugin_eval.model.rate_limits.LONGEST_WAIT_OF_A_CALL_SECONDS", 1)
    model.judge = RATE_LIMITED

    with pytest.raises(NotMeasuredError, match="429") as raised:
        ask(judge())

    assert (raised.value.ending, raised.value.stops_suite) == (Ending.JUDGE_ERROR, False)


def test_a_closed_judge_asks_nothing(judge, model):
    (closed := judge()).close()

    with pytest.raises(NotMeasuredError):
        ask(closed)

    assert not model.judge_requests


def test_an_older_model_is_asked_without_thinking(judge, model):
    ask(judge("claude-haiku-4-5"))

    assert model.judge_requests[0].body["thinking"] == OFF


@pytest.mark.parametrize("category", [None, "cyber"])
def test_a_refusal_is_named_and_no_other_model_votes_instead(judge, model, category):
    chosen = "claude-opus-5-6"
    model.judge = lambda request: refusal(category) if request.body["model"] == chosen else "PASS"

    with pytest.raises(NotMeasuredError, match=f"{chosen}, refused") as raised:
        ask(judge(chosen))

    assert (raised.value.ending.partial_reason, raised.value.stops_suite) == (None, False)


SPEND_CAP = Failure(
    status=429, type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}
)
DISABLED = Failure(status=400, type="invalid_request_error", message="This organization has been disabled.")
NO_CREDITS = Failure(
    status=429,
    type="rate_limit_error",
    headers={
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-representative-claim": "overage",
        "anthropic-ratelimit-unified-overage-status": "rejected",
        "anthropic-ratelimit-unified-overage-disabled-reason": "out_of_credits",
    },
)


@pytest.mark.parametrize(
    ("transport", "fault"),
    [("api", SPEND_CAP), ("cli", SPEND_CAP), ("api", DISABLED), ("cli", DISABLED), ("cli", NO_CREDITS)],
)
def test_a_lasting_fault_of_the_account_stops_the_suite_at_once(judge, model, fault):
    model.judge = fault

    with pytest.raises(NotMeasuredError) as raised:
        ask(judge(CLAUDE_CODE_MAX_RETRIES="10"))

    assert raised.value.stops_suite
    assert len(model.judge_requests) <= 3  # Claude Code writes its log a moment late


@pytest.fixture
def certificate(tmp_path):
    """Self-signed, with its key in the same file. It serves as authority, server and client."""
    file = tmp_path / "both.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    file.write_bytes(
        subprocess.run([*command.split(), "-keyout", "-"], check=True, capture_output=True).stdout
    )
    return str(file)


@pytest.fixture
def gateway(model):
    """Starts a server that passes each request on to the scripted model, and gives its address."""
    servers = []

    class Forward(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            with urlopen(Request(f"{model.api.url}/v1/messages", body, dict(self.headers))) as reply:
                data = reply.read()
            self.send_response(200)
            self.send_header("content-type", reply.headers["content-type"])
            self.send_header("content-length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    def start(context=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Forward)
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        servers.append(server)
        return f"{'https' if context else 'http'}://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@needs("openssl")
@pytest.mark.parametrize("transport", ["api"])
@pytest.mark.parametrize("wants_client", [False, True])
def test_the_judge_has_the_agents_certificates(judge, gateway, certificate, wants_client):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    env = {"NODE_EXTRA_CA_CERTS": certificate}
    if wants_client:
        context.load_verify_locations(certificate)
        context.verify_mode = ssl.CERT_REQUIRED
        env |= {"CLAUDE_CODE_CLIENT_CERT": certificate, "CLAUDE_CODE_CLIENT_KEY": certificate}

    assert ask(judge(ANTHROPIC_BASE_URL=gateway(context), **env)).text == "PASS"


@pytest.mark.parametrize("transport", ["api"])
def test_the_judge_takes_a_proxy_from_claude_codes_settings(judge, gateway, tmp_path):
    proxy = gateway()
    (tmp_path / "settings.json").write_text(json.dumps({"env": {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy}}))
    with socket.socket() as closed:
        closed.bind(("127.0.0.2", 0))
        unreachable = f"http://127.0.0.2:{closed.getsockname()[1]}"

        assert ask(judge(ANTHROPIC_BASE_URL=unreachable, CLAUDE_CONFIG_DIR=str(tmp_path))).text == "PASS"


def test_a_refused_case_is_an_error_that_stops_no_other(project, model):
    for name in "abc":
        add(project, name, graders={"tone": llm("Touchy.")})
    add(project, "d", graders={"tone": llm()})
    model.judge = lambda request: refusal() if "Touchy." in request.text else "PASS"

    outcome = project.one_arm(*JUDGE).expect(1, "refused to answer")

    assert [case["status"] for case in outcome.json["cases"]] == ["error", "error", "error", "passed"]
    assert len(model.judge_requests) == 8


def test_a_run_without_a_ruling_has_no_score_and_is_graded_later(project, model):
    project.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    for name in ("baseline", "prose"):
        add(project, name, graders={"tone": llm()})
    model.agent = by_case(baseline=("hello", "unlucky"), prose=("wordy", "hello"))
    answers = {"unlucky": OVERLOADED, "wordy": "This does not pass the criterion."}
    model.judge = lambda request: next((answers[word] for word in answers if word in request.text), "PASS")

    outcome = project.evals(*JUDGE).expect(2, "2 errors", "judge error", "no clear PASS or FAIL")

    assert [run["score"] for run in all_runs(outcome)] == [1, None, None, 1]
    assert not any("delta" in case["aggregates"] for case in outcome.json["cases"])
    assert only_run(outcome, "prose")["graders"][0]["judgeAnswers"] == [answers["wordy"]] * 4
    model.judge = "PASS"
    model.forget()
    project.evals(*JUDGE, "--eval-regrade").expect(0)
    assert (len(model.runs), len(model.judge_requests)) == (0, 4)


def test_an_unknown_judge_stops_further_runs(project, model):
    project.env |= {"ANTHROPIC_API_KEY": None, **dict([ACCESS["cli"]])}
    add(project, "a", graders={"tone": llm()}, runs=3)
    model.judge = UNKNOWN_MODEL

    outcome = project.one_arm(*JUDGE).expect(2, "not started")

    assert len(model.runs) == 1
    assert {run["ending"] for run in all_runs(outcome)} == {"judge_error"}
