"""One loopback server that plays the sign-in services and the model APIs of Anthropic and the clouds.

It is also the only proxy that Claude Code is given, and forwards nothing, so no request leaves the machine.
"""

import json
import ssl
import subprocess
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAR_FUTURE = 4_102_444_800
ISSUED = "issued-CANARY-secret"
_NAMES = "subjectAltName=DNS:*.claude.com,DNS:*.anthropic.com,DNS:*.googleapis.com"
_MESSAGE = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "claude-haiku-4-5",
    "content": [{"type": "text", "text": "PASS"}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 1, "output_tokens": 1},
}


@dataclass
class Call:
    path: str
    headers: dict
    body: str


class Services(ThreadingHTTPServer):
    """`tool_calls` are what the model asks for in the first turn of a run."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls = []
        self.tool_calls = []
        self.refresh_seconds = 0
        certificate, key = folder / "certificate.pem", folder / "key.pem"
        request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=stand-in"
        files = ["-addext", _NAMES, "-keyout", key, "-out", certificate]
        subprocess.run([*request.split(), *files], check=True, capture_output=True)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate, key)
        self.env = {
            "HTTPS_PROXY": self.url,
            "HTTP_PROXY": self.url,
            "NO_PROXY": "127.0.0.1",
            "NODE_EXTRA_CA_CERTS": str(certificate),
            "AWS_EC2_METADATA_DISABLED": "true",
            "METADATA_SERVER_DETECTION": "none",
            "CLAUDE_CODE_MAX_RETRIES": "0",
        }
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def to(self, part_of_path):
        return [call for call in self.calls if part_of_path in call.path]

    @property
    def model_calls(self):
        return [call for call in self.calls if '"max_tokens"' in call.body]

    def handle_error(self, request, client_address):
        """A client may hang up at any time."""


class _Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as tunnel:
            _Handler(tunnel, self.client_address, self.server)

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.calls.append(Call(self.path, headers, body))
        status, reply = self._answer(body)
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def _answer(self, body):
        if self.path.endswith("/token"):
            time.sleep(self.server.refresh_seconds)
            token = {"access_token": ISSUED, "refresh_token": "second", "expires_in": 36000}
            return 200, {**token, "token_type": "Bearer", "scope": "user:inference"}
        if "/federation/credentials" in self.path:
            keys = {"accessKeyId": "FROMSSO", "secretAccessKey": ISSUED, "sessionToken": ISSUED}
            return 200, {"roleCredentials": {**keys, "expiration": FAR_FUTURE * 1000}}
        # There are no streams, so Claude Code falls back to asking for whole messages.
        if '"max_tokens"' not in body or self.path.endswith("invoke-with-response-stream"):
            return 404, {}
        request = json.loads(body)
        is_first_turn = all(message["role"] != "assistant" for message in request["messages"])
        if self.server.tool_calls and request.get("tools") and is_first_turn:
            blocks = [
                {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": arguments}
                for number, (name, arguments) in enumerate(self.server.tool_calls)
            ]
            return 200, {**_MESSAGE, "content": blocks, "stop_reason": "tool_use"}
        return 200, _MESSAGE

    def log_message(self, *arguments):
        pass
