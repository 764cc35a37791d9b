"""An outage of a web site or a remote server leaves a run missing. A dead link among good ones does not."""

import contextlib
import http.server
import json
import threading
from types import SimpleNamespace

import pytest
from harness import needs, needs_sandbox

from pytest_plugin_eval import call, say
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.stream.services import Services
from pytest_plugin_eval.agent.stream.session_start import late_server, start_problem
from pytest_plugin_eval.mocks.mock_set import Declared, MockSet
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.grants import Grants, parse_rule
from pytest_plugin_eval.model.trace import ToolCall

ALLOWED = {"permission_decision": {"decision": "accept"}}
SERVERS = (Declared(plugin="demo", server="far", is_remote=True), Declared(plugin="demo", server="near"))
JOB = Job(
    case=SimpleNamespace(prompt="Sum up https://Asked.test/news."),
    grants=Grants(allowed=(parse_rule("WebFetch"), parse_rule("WebFetch(domain:granted.test)"))),
    mocks=MockSet(unmocked=SERVERS, real_servers_allowed=True),
)


def fetch(host, outcome=200, report=ALLOWED):
    fields = {"name": "WebFetch", "input": {"url": f"https://{host}/page"}}
    if isinstance(outcome, int):
        return ToolCall(
            **fields, result="The server returned HTTP 503", report={**report, "http_status": outcome}
        )
    return ToolCall(**fields, result=outcome, is_error=True, report=report)


def ask(server, error, source="downstream_error"):
    report = {**ALLOWED, "mcp_error_source": source}
    return ToolCall(name=f"mcp__plugin_demo_{server}__get", result=error, is_error=True, report=report)


def outage(calls, *, lines=(), timed_out=False):
    services = Services(JOB)
    for line in lines:
        services.see_error_line(f"[SandboxDebug] {line}\n")
    failure = services.outage(calls, "See https://skill.test.", {}, timed_out=timed_out)
    assert failure is None or failure.ending is Ending.API_ERROR
    return failure and failure.message.removeprefix("the run could not reach ")


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        ([fetch("asked.test", 503), fetch("other.test")], "asked.test: HTTP 503"),
        ([fetch("other.test"), fetch("granted.test", 429)], "granted.test: HTTP 429"),
        ([fetch("skill.test"), fetch("skill.test", "socket hang up")], "skill.test: socket hang up"),
        ([fetch("asked.test", "getaddrinfo ENOTFOUND")], "asked.test: getaddrinfo ENOTFOUND"),
        ([fetch("a.test", "Unable to verify"), fetch("b.test", 502)], "a.test: Unable to verify"),
        ([ask("far", "ECONNRESET", "downstream_unreachable")], "the MCP server plugin:demo:far: ECONNRESET"),
        ([ask("far", "Error POSTing to endpoint: busy")], "the MCP server plugin:demo:far: Error POSTing"),
    ],
)
def test_a_service_that_fails_is_an_outage(calls, message):
    assert outage(calls).startswith(message)


@pytest.mark.parametrize(
    "calls",
    [
        [fetch("asked.test", 503), fetch("asked.test")],
        [fetch("asked.test"), fetch("other.test", 503), fetch("ked.test", "socket hang up")],
        [fetch("asked.test", 404)],
        [fetch("asked.test", 200)],  # whatever the summary of the page says
        [fetch("made-up.test", "getaddrinfo ENOTFOUND made-up.test")],
        [fetch("asked.test", "Claude Code is unable to fetch from asked.test")],
        [fetch("asked.test", "Permission to use WebFetch has been denied", report={})],
        [ask("far", "no such ticket")],
        [ask("near", "Connection closed", "downstream_unreachable")],
    ],
)
def test_an_answer_or_a_mistake_of_the_model_is_no_outage(calls):
    assert outage(calls) is None


def test_a_fetch_that_hangs_until_the_time_limit_is_an_outage():
    hanging = [ToolCall(name="WebFetch", input={"url": "https://asked.test"})]
    assert outage(hanging, timed_out=True) == "asked.test: no answer by the time limit"
    assert outage(hanging) is None


def test_a_command_that_gets_through_at_last_met_no_outage():
    allowed, failed = (
        "Allowed by config rule: granted.test:443",
        "CONNECT tunnel failed: { code: 'ETIMEDOUT' }",
    )
    assert outage([], lines=[allowed, failed]) == "granted.test: ETIMEDOUT"
    assert outage([], lines=[allowed, failed, allowed]) is None


def command(text, result, *, is_error=True):
    return ToolCall(name="Bash", input={"command": text}, result=result, is_error=is_error)


CONNECTED = ["Allowed by config rule: other.test:443", "Allowed by config rule: granted.test:443"]
CURL_503 = "curl: (22) The requested URL returned error: 503"


@pytest.mark.parametrize(
    ("failed", "status"),
    [
        (command("curl -f https://granted.test/a | head", CURL_503, is_error=False), 503),
        (command("python fetch.py", "urllib.error.HTTPError: HTTP Error 429: Too Many Requests"), 429),
        (command("python fetch.py", "502 Server Error: Bad Gateway for url: https://granted.test/a"), 502),
        (command("gh pr list", "gh: Service Unavailable (HTTP 503)"), 503),
    ],
)
def test_a_bad_status_is_an_outage_until_the_command_gets_through(failed, status):
    repeated = command(failed.input["command"], "fine", is_error=False)

    assert (
        outage([failed, command("ls", "", is_error=False)], lines=CONNECTED) == f"granted.test: HTTP {status}"
    )
    assert outage([failed, repeated], lines=CONNECTED) is None
    assert outage([failed]) is None  # it reached no host, as with a server that it started itself


@pytest.mark.parametrize(
    "other",
    [
        command("curl -f https://granted.test/a", "curl: (22) The requested URL returned error: 404"),
        command("curl -f https://other.test/a", CURL_503),
        command("curl -f http://localhost:3000/a", CURL_503),
        command("cat old.log", CURL_503, is_error=False),
    ],
)
def test_another_status_or_that_of_another_host_is_no_outage(other):
    assert outage([other], lines=CONNECTED) is None


def test_a_run_does_not_begin_without_a_server():
    def init(status):
        return {"mcp_servers": [{"name": "db", "status": status}]}

    assert late_server(init("pending")).ending is Ending.INTERRUPTED
    assert late_server(init("connected")) is None
    assert "db needs a login" in start_problem(JOB, init("needs-auth"))


class Failing(http.server.BaseHTTPRequestHandler):
    """A proxy that reaches nothing, and an MCP server that hangs up on each call of its tool."""

    def do_CONNECT(self):
        self.send_error(502)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if request["method"] == "tools/call":
            return
        result = {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "far", "version": "1"},
            "tools": [{"name": "get", "inputSchema": {"type": "object"}}],
        }
        body = json.dumps({"jsonrpc": "2.0", "id": request.get("id"), "result": result}).encode()
        self.send_response(400 if request["method"] == "server/discover" else 200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(handler):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def failing():
    with serving(Failing) as url:
        yield url


@needs_sandbox
def test_claude_code_reports_each_outage_as_we_expect(project, model, failing):
    project.env |= {"HTTPS_PROXY": failing, "NO_PROXY": "127.0.0.1"}
    project.write(".mcp.json", {"mcpServers": {"far": {"type": "http", "url": failing}}})
    script = "import urllib.request as web; web.urlopen('https://docs.test')"
    steps = {
        "by-command": call("Bash", command=f'python3 -c "{script}" 2>/dev/null; true'),
        "by-fetch": call("WebFetch", url="https://docs.test/a", prompt="Sum it up."),
        "by-server": call("mcp__plugin_demo_far__get"),
    }
    for name in steps:
        project.case(name, f"Try {name}.")
    model.agent = lambda request: [next(steps[name] for name in steps if name in request.text), say("No.")]
    grants = "--eval-allow-tools=Bash,WebFetch(domain:docs.test),mcp__plugin_demo_far__*"
    outcome = project.one_arm(grants, "--eval-allow-real-servers").expect(2)
    for name, service in zip(steps, ["docs.test", "docs.test", "the MCP server"], strict=True):
        [run] = outcome.case(name)["arms"]["with"]
        assert (run["ending"], run["score"]) == ("api_error", None)
        assert f"could not reach {service}" in run["error"]


class Overloaded(http.server.BaseHTTPRequestHandler):
    """A proxy behind which each site answers with the status in the path."""

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        self.handle_one_request()

    def do_GET(self):
        self.send_response(int(self.path[-3:]))
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


ASKS_IN_NODE = """node -e '
const { hostname, port, username, password } = new URL(process.env.HTTP_PROXY)
const login = "Basic " + btoa(decodeURIComponent(`${username}:${password}`))
const headers = {host: "docs.test", "proxy-authorization": login}
require("http").get({hostname, port, headers, family: 4, path: "http://docs.test/503"}, r => r.resume())'"""
SILENT_COMMANDS = {
    "by-curl": "curl -s http://docs.test/503",
    "by-python": "python3 -c \"import urllib.request as u; u.urlopen('http://docs.test/429')\" 2>&-; true",
    "by-node": ASKS_IN_NODE,
    "answered": "curl -s http://docs.test/503; curl -s http://docs.test/404",
}


@needs_sandbox
@needs("curl", "node")
def test_a_status_that_no_output_shows_is_an_outage(project, model):
    for name in SILENT_COMMANDS:
        project.case(name, f"Try {name}.")

    def agent(request):
        [name] = [name for name in SILENT_COMMANDS if f"Try {name}." in request.text]
        return [call("Bash", command=SILENT_COMMANDS[name]), say("No.")]

    model.agent = agent
    with serving(Overloaded) as proxy:
        project.env |= {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": "127.0.0.1"}
        outcome = project.one_arm("--eval-allow-tools=Bash,WebFetch(domain:docs.test)", "-n2").expect(2)

    runs = {case["name"]: case["arms"]["with"][0] for case in outcome.json["cases"]}
    assert {name: run["score"] for name, run in runs.items()} == dict.fromkeys(runs) | {"answered": 0}
    assert [runs[name]["error"][-8:] for name in ("by-curl", "by-python", "by-node")] == [
        "HTTP 503",
        "HTTP 429",
        "HTTP 503",
    ]
