"""Whether a run gets hold of the user's credentials. Its request goes to loopback, never to a model."""

from __future__ import annotations

import contextlib
import re
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.runner import Runner
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.binary import Claude
from pytest_plugin_eval.host.credentials import Credentials
from pytest_plugin_eval.host.redaction import redact_message
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.grants import Grants
from pytest_plugin_eval.model.suite import Suite

_TIMEOUT_SECONDS = 60
_ENDPOINTS = ("", "BEDROCK_", "BEDROCK_MANTLE_", "AWS_", "VERTEX_", "GOOGLE_CLOUD_", "FOUNDRY_")
# No such model exists, so nothing is spent even if managed settings send the request elsewhere.
_MODEL = "plugin-eval-doctor"


class _Listener(ThreadingHTTPServer):
    """Refuses every request, and notes whether one for the model was signed in."""

    was_asked = False
    was_signed_in = False


class _Handler(BaseHTTPRequestHandler):
    server: _Listener

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.was_asked = True
        for name in ("authorization", "x-api-key", "api-key"):
            if self.headers.get(name, "").removeprefix("Bearer").strip():
                self.server.was_signed_in = True
        self.send_error(400)

    def log_message(self, format: str, *args: object) -> None:
        """Nothing is printed."""


def sign_in_problem(claude: Claude, credentials: Credentials) -> str | None:
    """Why a run could not sign its first request, if it could not."""
    env = environment.inherited()
    with _Listener(("127.0.0.1", 0), _Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.05,), daemon=True).start()
        url = f"http://127.0.0.1:{listener.server_port}"
        redirected = {
            **environment.bypassing_proxy_on_loopback(env),
            **credentials.env,
            **{f"ANTHROPIC_{name}BASE_URL": url for name in _ENDPOINTS},
            "ANTHROPIC_FOUNDRY_RESOURCE": "",  # it cannot be given together with a URL
            "CLAUDE_CODE_MAX_RETRIES": "0",
        }
        try:
            error = _start_run(claude, replace(credentials, env=redirected))
        finally:
            listener.shutdown()
    gateway_signs_in = any(re.fullmatch(r"CLAUDE_CODE_SKIP_\w+_AUTH", name) for name in env)
    if listener.was_signed_in or (listener.was_asked and gateway_signs_in):
        return None
    if listener.was_asked or error is None:
        return "its request carried no key or token"
    return redact_message(error)


def _start_run(claude: Claude, credentials: Credentials) -> str | None:
    with contextlib.closing(Runner(claude, lambda: credentials)) as runner:
        root = runner.supervisor.folder / "doctor"
        case = Case(
            name="doctor",
            suite=Suite(root=root, eval_dir=root / "evals", plugin=None),
            file=root / "evals" / "prompt.md",
            source="python",
            prompt="Hello.",
            timeout_seconds=_TIMEOUT_SECONDS,
        )
        job = Job(case=case, grants=Grants(), model=_MODEL)
        return runner.run_free(job).run.error
