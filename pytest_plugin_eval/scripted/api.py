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
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from typing import Any, Self

from pytest_plugin_eval.scripted.replies import Failure, Reply, stream_events, whole_message

__all__ = ["DUMMY_KEY", "Failure", "Reply", "Request", "Responder", "ScriptedApi"]

DUMMY_KEY = "sk-ant-api03-scripted-model"


@dataclass(frozen=True, kw_only=True)
class Request:
    """One request for a message, as the stand-in API received it."""

    body: dict[str, Any]
    headers: Mapping[str, str]

    @property
    def tools(self) -> list[str]:
        """The names of the tools that the model is offered."""
        return [tool["name"] for tool in self.body.get("tools", [])]

    @property
    def allows_thinking(self) -> bool:
        return bool(self.body.get("thinking", {}).get("type", "disabled") != "disabled")

    @property
    def replies_so_far(self) -> int:
        """How many messages of the model the conversation already has."""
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


Responder = Callable[[Request], Reply | Failure]


class ScriptedApi:
    """A Messages API that asks `respond` for each answer.

    It has its port, and so its `url`, from the start. It answers from when its context is entered, each
    request on a thread of its own. Leaving the context cuts short any answer that is being delayed.
    """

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
        if not self._wait(reply.delay_seconds):
            return
        if isinstance(reply, Failure):
            self._fail(reply)
        elif request.body.get("stream"):
            self._stream(reply, request.body["model"])
        elif reply.cut_by is None:
            self._send(200, json.dumps(whole_message(reply, request.body["model"], next(self.server.ids))))
        elif self._wait(reply.cut_by.delay_seconds):
            self._fail(reply.cut_by)

    def _wait(self, seconds: float) -> bool:
        """Sleep. Return False, and close the connection, if the server closes in the meantime."""
        if self.server.closing.wait(seconds):
            self.close_connection = True
            return False
        return True

    def _stream(self, reply: Reply, model: str) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for event in stream_events(reply, model, next(self.server.ids)):
            self._send_event(event)
            if event["type"] == "content_block_delta" and not self._wait(reply.pause_seconds):
                return
        if reply.cut_by:
            if not self._wait(reply.cut_by.delay_seconds):
                return
            if reply.cut_by.status is None:
                self._reset()
                return
            self._send_event(reply.cut_by.body())
        self._send_chunk(b"")

    def _send_event(self, event: Mapping[str, Any]) -> None:
        self._send_chunk(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def _send_chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _fail(self, failure: Failure) -> None:
        if failure.status is None:
            self._reset()
        else:
            self._send(failure.status, json.dumps(failure.body()), failure.headers)

    def _reset(self) -> None:
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True

    def _send(self, status: int, body: str, headers: Mapping[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {"content-type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(body)))  # json.dumps wrote ASCII
        self.end_headers()
        self.wfile.write(body.encode())
