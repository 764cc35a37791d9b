"""The Messages API on loopback. A function decides each reply."""

from __future__ import annotations

import contextlib
import itertools
import json
import socket
import socketserver
import struct
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Any, Self

DUMMY_KEY = "sk-ant-api03-scripted-model"


@dataclass(frozen=True, kw_only=True)
class Request:
    body: dict[str, Any]
    headers: Mapping[str, str]

    @property
    def tools(self) -> list[str]:
        return [tool["name"] for tool in self.body.get("tools", [])]

    @property
    def replies_so_far(self) -> int:
        return sum(message["role"] == "assistant" for message in self.body["messages"])

    @property
    def text(self) -> str:
        """The system prompt and every message, as plain text."""
        return "\n".join(_texts([self.body.get("system", ""), self.body["messages"]]))

    @property
    def opening(self) -> str:
        """The first message, which tells one conversation from another."""
        return "\n".join(_texts(self.body["messages"][0]))


def _texts(content: Any) -> Iterator[str]:
    if isinstance(content, str):
        yield content
    elif isinstance(content, list):
        for part in content:
            yield from _texts(part)
    elif isinstance(content, dict):
        yield from _texts(content.get("text", content.get("content")))


@dataclass(frozen=True, kw_only=True)
class Reply:
    """Content blocks: `{"type": "text", "text"}` or `{"type": "tool_use", "name", "input"}`."""

    blocks: list[dict[str, Any]]
    input_tokens: int = 0
    output_tokens: int = 0
    delay_seconds: float = 0


@dataclass(frozen=True, kw_only=True)
class Failure:
    """An HTTP error; with no status, the connection is reset."""

    status: int | None
    type: str = "api_error"
    message: str = "scripted failure"
    headers: Mapping[str, str] = field(default_factory=dict)
    delay_seconds: float = 0


Responder = Callable[[Request], Reply | Failure]


class ScriptedApi:
    """Serves at `url` while it is open."""

    def __init__(self, respond: Responder) -> None:
        self._server = _Server(respond)
        self._thread = threading.Thread(target=self._server.serve, daemon=True)
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._server.closing.set()
        socket.create_connection(self._server.socket.getsockname()).close()  # wakes accept()
        self._thread.join()
        self._server.server_close()


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, respond: Responder) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.closing = threading.Event()
        self.ids = itertools.count(1)

    def serve(self) -> None:
        # serve_forever() polls, which would add its interval to every run.
        while not self.closing.is_set():
            self.handle_request()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # a run that is stopped hangs up
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Keep requests off the user's terminal."""

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        path = self.path.partition("?")[0]
        if path.endswith("/count_tokens"):
            self._send(200, json.dumps({"input_tokens": len(raw) // 4}))
        elif path.endswith("/v1/messages"):
            headers = {name.lower(): value for name, value in self.headers.items()}
            self._answer(Request(body=json.loads(raw), headers=headers))
        else:
            self._fail(Failure(status=404, type="not_found_error", message=f"no route {path}"))

    def _answer(self, request: Request) -> None:
        reply = self.server.respond(request)
        if self.server.closing.wait(reply.delay_seconds):
            self.close_connection = True
        elif isinstance(reply, Failure):
            self._fail(reply)
        else:
            message = _message(reply, request.body["model"], next(self.server.ids))
            if request.body.get("stream"):
                events = (f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in _events(message))
                self._send(200, "".join(events), {"content-type": "text/event-stream"})
            else:
                self._send(200, json.dumps(message))

    def _fail(self, failure: Failure) -> None:
        if failure.status is None:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            return
        body = {"type": "error", "error": {"type": failure.type, "message": failure.message}}
        self._send(failure.status, json.dumps(body), failure.headers)

    def _send(self, status: int, body: str, headers: Mapping[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {"content-type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(body)))  # json.dumps wrote ASCII
        self.end_headers()
        self.wfile.write(body.encode())


def _message(reply: Reply, model: str, number: int) -> dict[str, Any]:
    blocks = [
        {"id": f"toolu_{number:06}_{index}", **block} if block["type"] == "tool_use" else block
        for index, block in enumerate(reply.blocks)
    ]
    return {
        "id": f"msg_{number:06}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": blocks,
        "stop_reason": "tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens},
    }


def _events(message: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "tool_use":
            start = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        else:
            start = {**block, "text": ""}
            delta = {"type": "text_delta", "text": block["text"]}
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": message["usage"]}
    yield {"type": "message_stop"}
