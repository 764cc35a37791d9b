"""A hook that a server, the network or an unwatched language let down costs a run its failed verdicts."""

import http.server
import shutil
import socket
import ssl
import subprocess
import sys
import threading

import pytest
from harness import needs, needs_sandbox, regex
from hook_runs import BASH, NODE, PYTHON, SH, after_hook, hindrances, outcomes_of, run_hook

from pytest_plugin_eval import call
from pytest_plugin_eval.agent.confinement import hook_tracing
from pytest_plugin_eval.host.run_folder import RunFolder

needs_strace = needs("strace", "perl")


class Handler(http.server.BaseHTTPRequestHandler):
    """The path is the status, or says how the answer fails."""

    def do_GET(self):
        given = self.rfile.read(int(self.headers.get("content-length", 0)))
        how = self.path.rpartition("/")[2]
        if how == "once":
            how = "200" if self.server.was_asked else "503"
            self.server.was_asked = True
        if how == "hang":
            self.server.is_over.wait()
        elif how in ("chunks", "half-chunks"):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n")
            self.wfile.write(b"0\r\n\r\n" * (how == "chunks"))
        elif how != "cut":
            body = given if "echo" in self.path else b"{}"
            self.send_response(int(how) if how.isdecimal() else 200 if how == "half" else 503)
            self.send_header("content-length", str(len(body) + (how == "half")))
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *given):
        pass


@pytest.fixture
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.was_asked, server.is_over = False, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.is_over.set()
        server.shutdown()


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


URLLIB = """import ssl, urllib.request
ssl._create_default_https_context = ssl._create_unverified_context
try: urllib.request.urlopen('URL', timeout=WAIT).read()
except Exception: pass"""
ASYNCIO = """import asyncio, ssl, urllib.parse
url = urllib.parse.urlsplit('URL')
async def ask():
    context = ssl._create_unverified_context() if url.scheme == 'https' else None
    reader, writer = await asyncio.open_connection(url.hostname, url.port, ssl=context)
    writer.write(f'GET {url.path} HTTP/1.1\\r\\nHost: {url.netloc}\\r\\n\\r\\n'.encode())
    await reader.read()
try: asyncio.run(asyncio.wait_for(ask(), WAIT))
except Exception: pass"""
CLIENTS = {
    "curl": (SH, "curl -s -m WAIT URL 2>/dev/null || true"),
    "urllib": (PYTHON, URLLIB),
    "asyncio": (PYTHON, ASYNCIO),
    "fetch": (
        NODE,
        "fetch('URL', {signal: AbortSignal.timeout(WAIT * 1000)}).then(r => r.text()).catch(() => {})",
    ),
    "http": (
        NODE,
        "require('http').get('URL', {timeout: WAIT * 1000}, r => r.resume())"
        ".on('error', () => {}).on('timeout', () => process.exit())",
    ),
}


def after_request(project, tmp_path, client, url):
    command, script = CLIENTS[client]
    script = script.replace("URL", url).replace("WAIT", "0.3" if url.endswith("hang") else "30")
    outcomes = after_hook(project, tmp_path, command, script)
    assert outcomes.failure is None
    return hindrances(outcomes)


@needs("curl")
@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("200", None),
        ("chunks", None),
        ("404", None),
        ("503", "with 503"),
        ("hang", "failed"),
        ("cut", "failed"),
        (None, "failed"),
    ],
)
def test_an_outage_is_told_from_an_answer(project, tmp_path, server, closed_port, client, path, said):
    url = f"{server.url}/secret/{path}" if path else f"http://127.0.0.1:{closed_port}/"

    found = after_request(project, tmp_path, client, url)

    assert said in found if said else found == ""
    assert "secret" not in found


@needs("curl")
@pytest.mark.parametrize("client", ["curl", "urllib", "fetch", "http"])
@pytest.mark.parametrize("path", ["half", "half-chunks"])
def test_an_answer_that_breaks_off_is_an_outage(project, tmp_path, server, client, path):
    assert "failed" in after_request(project, tmp_path, client, f"{server.url}/{path}")


@needs("curl")
@pytest.mark.parametrize(
    ("status", "is_doubted"),
    [(401, True), (429, True), (500, True), (400, False), (422, False), (501, False)],
)
def test_only_a_reply_that_every_user_would_get_is_the_plugins(project, tmp_path, server, status, is_doubted):
    assert bool(after_request(project, tmp_path, "curl", f"{server.url}/{status}")) is is_doubted


@needs("openssl")
@pytest.mark.parametrize("client", ["urllib", "asyncio"])
def test_python_is_watched_through_tls(project, tmp_path, client):
    key = tmp_path / "key.pem"
    words = f"req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout {key} -out {key}.crt"
    subprocess.run(["openssl", *words.split()], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{key}.crt", key)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}"
        found = [after_request(project, tmp_path, client, f"{url}/{status}") for status in (200, 429)]
        server.shutdown()

    assert found[0] == ""
    assert "with 429" in found[1]


# Their resolvers fail, or they ask the test's server as a proxy. So nothing leaves this machine.
PYTHON_OFFLINE = """import _socket, urllib.request
def fail(*given): raise _socket.gaierror
_socket.getaddrinfo = fail
try: urllib.request.urlopen('http://absent.invalid/')
except OSError: pass"""
NODE_OFFLINE = """const error = Object.assign(Error(), {code: 'ENOTFOUND'})
const lookup = (host, options, done) => setImmediate(done, error)
require('http').get('http://absent.invalid/', {lookup}).on('error', () => {})"""
OWN_SERVER = """const http = require('http')
const server = http.createServer((_, reply) => reply.writeHead(500).end())
const ask = () => fetch(`http://127.0.0.1:${server.address().port}`).then(() => process.exit())
server.listen(0, '127.0.0.1', ask)"""


@needs("curl", "wget", "git")
@pytest.mark.parametrize(
    ("command", "script", "said"),
    [
        (PYTHON, PYTHON_OFFLINE, "absent.invalid failed"),
        (NODE, NODE_OFFLINE, "absent.invalid failed"),
        (BASH, "x=$(curl -sf -x URL http://absent.invalid/503) || true", "absent.invalid answered"),
        (SH, "wget -q -t 1 -O - URL/503; true", "failed"),
        (SH, "timeout 0.3 curl -s URL/hang; true", "failed"),
        (PYTHON, "import subprocess\nsubprocess.run(['curl', '-qs', 'URL/503'])", "with 503"),
        (SH, "curl -s -D /dev/null URL/503", "503|not seen"),
        (SH, "git ls-remote URL/repository 2>/dev/null; true", "failed"),
        (SH, "curl -s URL/503; curl -s URL/200", "with 503"),
        (SH, "for try in 1 2; do curl -sf URL/once && break; done", None),
        (SH, "wget -q -O - URL/200; curl --version; curl -s --no-such-option URL/200; true", None),
        (SH, "git fetch origin 2>/dev/null; git status; true", None),
        (NODE, OWN_SERVER, None),
        (PYTHON, "import socket\nsocket.create_connection(('127.0.0.1', 'URL'[17:])).close()", "not seen"),
        (
            NODE,
            "const link = require('net').connect('URL'.slice(17), '127.0.0.1', () => link.end())",
            "not seen",
        ),
    ],
)
def test_other_ways_to_ask(project, tmp_path, server, command, script, said):
    found = hindrances(after_hook(project, tmp_path, command, script.replace("URL", server.url)))

    assert any(each in found for each in said.split("|")) if said else found == ""


@needs("curl")
def test_a_watched_curl_keeps_its_input_output_and_status(project, tmp_path, server):
    command = f"echo 'a b' | curl -s -d @- {server.url}/echo/200; curl -fsS {server.url}/404"
    folder = RunFolder(tmp_path / "run")
    outcomes_of(project, folder, "Stop", command)

    watched = run_hook(project, folder, command)

    plain = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert (watched.returncode, watched.stdout, watched.stderr) == (22, "a b", plain.stderr)


def test_a_client_of_a_service_that_fails_is_in_doubt(project, tmp_path, monkeypatch):
    project.write("installed/aws", "#!/bin/sh\nexit $2").chmod(0o755)
    monkeypatch.setenv("PATH", str(project.root / "installed"), prepend=":")

    found = [hindrances(after_hook(project, tmp_path, SH, f"aws s3 {code} || true")) for code in (0, 255)]

    assert found[0] == ""
    assert "call of aws failed" in found[1]


@needs("strace", "socat")
@pytest.mark.parametrize(
    ("command", "script"),
    [
        (SH, "socat - TCP:127.0.0.1:PORT 2>/dev/null || true"),
        (
            PYTHON,
            "import subprocess\nsubprocess.run(['socat', '-', 'TCP:127.0.0.1:PORT'], capture_output=True)",
        ),
        (SH, 'for each in absent socat; do "$each" - TCP:127.0.0.1:PORT; done 2>/dev/null || true'),
        (PYTHON, "import subprocess\nwords = ['socat', '-', 'TCP:127.0.0.1:PORT']\nsubprocess.run(words)"),
    ],
)
def test_any_other_installed_client_is_traced(project, tmp_path, closed_port, command, script):
    found = hindrances(after_hook(project, tmp_path, command, script.replace("PORT", str(closed_port))))

    assert f"socat called localhost:{closed_port}" in found


@pytest.mark.parametrize(("calls", "is_doubted"), [(b"PQconnectdb", True), (b"", False)])
@pytest.mark.parametrize("command", [PYTHON, NODE])
def test_a_compiled_library_that_can_call_a_server_is_in_doubt(project, tmp_path, command, calls, is_doubted):
    library = project.write("driver.so", b"\x7fELF" + calls)
    script = f"try {{ process.dlopen(module, '{library}') }} catch {{}}"
    if command == PYTHON:
        script = f"import sys\nsys.modules['driver'] = driver = type(sys)('')\ndriver.__file__ = '{library}'"

    assert ("uses driver" in hindrances(after_hook(project, tmp_path, command, script))) is is_doubted


def test_a_hook_of_everyday_tools_needs_no_tracing(project, tmp_path, monkeypatch):
    monkeypatch.setattr(hook_tracing, "why_not", lambda hook: "there is no strace")
    script = (
        "cat | sed s/a/b/ | grep b | awk 1 | sort | head; date; hostname; find . | xargs ls; git status; true"
    )

    assert hindrances(after_hook(project, tmp_path, SH, script)) == ""


def test_a_request_that_the_sessions_end_cut_short_is_no_outage(project, tmp_path, server):
    script = (
        f"import os, socket\nasked = socket.create_connection({server.server_address})\n"
        "asked.send(b'GET /hang HTTP/1.1\\r\\nHost: example.test\\r\\n\\r\\n')\nos._exit(0)"
    )
    outcomes = after_hook(project, tmp_path, PYTHON, script)
    assert hindrances(outcomes, left_processes=True) == ""

    outcomes.see({"type": "assistant", "message": {"content": []}})

    assert "example.test failed" in hindrances(outcomes, left_processes=True)


@needs("curl")
def test_a_run_that_was_stopped_at_its_choice_of_a_skill_is_in_doubt_too(project, model, server):
    project.hook("UserPromptSubmit", f"curl -s {server.url}/503 >/dev/null")
    project.write("skills/part/SKILL.md", "---\nname: part\ndescription: Says goodbye\n---\nSay bye.\n")
    project.write("evals/routing.yaml", {"greet": ["Greet me."]})
    model.agent = call("Skill", skill="demo:part")

    project.one_arm("--eval-runs", "1").expect(1, "answered a hook with 503")


@needs("curl")
def test_a_host_that_no_grader_depends_on_can_be_ignored(project, tmp_path, server, monkeypatch):
    host = f"localhost:{server.server_port}"
    assert f"add {host} to EVAL_HOOKS_IGNORE" in after_request(project, tmp_path, "curl", f"{server.url}/503")

    monkeypatch.setenv("EVAL_HOOKS_IGNORE", f"other.test,{host}")

    assert after_request(project, tmp_path, "curl", f"{server.url}/503") == ""


@pytest.mark.parametrize(
    ("said", "is_doubted"),
    [
        ("Absent not found. Please install it", True),
        ("absent not found", False),
        ("x not found; install", False),
    ],
)
def test_a_launcher_that_fails_and_says_what_to_install_is_in_doubt(project, tmp_path, said, is_doubted):
    script = f"import os, sys\nif not os.path.exists('/opt/absent'): sys.exit({said!r})"

    assert bool(hindrances(after_hook(project, tmp_path, PYTHON, script))) is is_doubted


PERL = 'perl "$ROOT/hook" 2>/dev/null || true'


@needs_strace
@pytest.mark.parametrize(
    ("command", "script", "said"),
    [
        (PERL, "system('absent', 'x')", "looked for absent"),
        (PERL, "`absent x 2>/dev/null | cat`", "looked for absent"),
        (PERL, "use Absent;", "looked for Absent"),
        (PERL, "use IO::Socket::INET; IO::Socket::INET->new('127.0.0.1:PORT')", "called localhost:"),
        ('"$ROOT/hook"', "#!/usr/bin/env perl\nsystem('absent', 'x'); exit 0", "looked for absent"),
        (f'{sys.executable} -I "$ROOT/hook" 2>&1; true', "import os\nos.execvp('absent', ['x'])", "absent"),
        (SH, "/usr/bin/curl -s http://127.0.0.1:PORT/200", "curl called localhost:"),
        (SH, 'PATH="$(echo /usr/bin):$PATH"\ncurl -s http://127.0.0.1:PORT/503', "curl called localhost:"),
        (PERL, "use strict; use POSIX; print `date | cat`; system('afplay', 'x'); -e 'app.rb'", None),
        (PERL, "system('curl', '-s', 'http://127.0.0.1:PORT/200')", None),
        (PERL, "system('curl', '-s', 'http://127.0.0.1:PORT/503')", "with 503"),
        (f"command -v absent; {PERL}", "print 1", None),
    ],
)
def test_a_hook_in_another_language_is_traced(project, tmp_path, server, command, script, said):
    found = hindrances(
        after_hook(project, tmp_path, command, script.replace("PORT", str(server.server_port)))
    )

    assert said in found if said else found == ""


def add_compiled(project):
    """A program that starts the one that it is given."""
    shutil.copy(shutil.which("xargs"), project.write("bin/guard-linux", ""))


@needs_strace
@pytest.mark.parametrize(("program", "is_doubted"), [("absent", True), ("true", False)])
def test_a_compiled_hook_is_traced_past_its_launcher(project, tmp_path, program, is_doubted):
    add_compiled(project)

    outcomes = after_hook(
        project, tmp_path, SH, f'OS=linux\n"$ROOT/bin/guard-$OS" {program} 2>/dev/null; true'
    )

    assert ("guard-linux looked for absent" in hindrances(outcomes)) is is_doubted


@needs("perl")
@pytest.mark.parametrize(
    ("command", "is_doubted"),
    [(PERL, True), ('"$ROOT/bin/guard-linux" true', True), ("perl -pe s/a/b/ | sed 1d", False), (SH, False)],
)
def test_without_strace_only_a_hook_that_needs_it_is_in_doubt(
    project, tmp_path, monkeypatch, command, is_doubted
):
    monkeypatch.setattr(hook_tracing, "_working_strace", lambda path: None)
    add_compiled(project)

    found = hindrances(after_hook(project, tmp_path, command, ""))

    assert "with a working `strace`" in found if is_doubted else found == ""


@needs_strace
def test_a_traced_hook_keeps_its_output_and_does_not_wait_for_its_daemon(project, tmp_path, server):
    daemon = f"curl -s {server.url}/hang >/dev/null 2>&1 &"
    command = f"{daemon}\necho out; echo error >&2; perl -e 'require POSIX; exit 2'"
    folder = RunFolder(tmp_path / "run")
    outcomes_of(project, folder, "Stop", command)

    done = run_hook(project, folder, command)

    assert (done.returncode, done.stdout, done.stderr) == (2, "out\n", "error\n")
    assert list(hook_tracing.traces_folder(folder).glob("*.log"))


def runs_by_case(outcome):
    return {case["name"]: case["arms"]["with"][0] for case in outcome.json["cases"]}


def test_an_http_hook_that_failed_leaves_no_verdict(project, model, server, closed_port):
    urls = {
        "Glob": f"{server.url}/404",
        "Grep": f"{server.url}/503",
        "Read": f"http://127.0.0.1:{closed_port}/",
    }
    groups = [{"matcher": tool, "hooks": [{"type": "http", "url": url}]} for tool, url in urls.items()]
    project.write("hooks/hooks.json", {"hooks": {"PreToolUse": groups}})
    for tool in urls:
        wanted = "hello" if tool == "Grep" else "checked"
        project.case(tool, f"Use-{tool}.", graders={"checked": regex(wanted)}, allowed_tools=[tool])

    def agent(request):
        [tool] = [tool for tool in urls if f"Use-{tool}" in request.text]
        return [call(tool, **{"file_path" if tool == "Read" else "pattern": "a"}), "hello"]

    model.agent = agent

    outcome = project.one_arm().expect(
        1, "answered an `http` hook with 503", "a request of an `http` hook failed"
    )

    assert {name: run["score"] for name, run in runs_by_case(outcome).items()} == {
        "Glob": 0,
        "Grep": None,
        "Read": None,
    }


@needs_sandbox
@needs_strace
def test_a_session_traces_a_hook_and_leaves_bash_as_it_was(project, model):
    project.write("check.pl", "system('absent', 'x'); exit 0")
    project.hook("PostToolUse", 'perl "${CLAUDE_PLUGIN_ROOT}/check.pl" 2>/dev/null')
    model.agent = [
        call("Bash", command='words=(a b); echo "${words[1]}-$CLAUDE_CODE_SHELL_PREFIX-end"'),
        "hello",
    ]
    project.case("passes", allowed_tools=["Bash"], graders={"ran": regex("b--end", target="trace")})
    project.case("fails", allowed_tools=["Bash"], graders={"checked": regex("checked")})

    outcome = project.one_arm("--eval-allow-tools", "Bash").expect(1, "perl looked for absent")

    assert {name: run["score"] for name, run in runs_by_case(outcome).items()} == {"passes": 1, "fails": None}
