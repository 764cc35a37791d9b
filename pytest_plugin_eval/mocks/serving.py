"""MCP over HTTP on loopback: one server for the whole process, and a token for each run."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import logging
import secrets
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.mocks.mock_set import MockServer
from pytest_plugin_eval.threads import in_background

if TYPE_CHECKING:
    from mcp.server.context import ServerRequestContext
    from starlette.types import Receive, Scope, Send

_TOKEN_HEADER = "x-plugin-eval-run"
_REQUEST_LIMIT_BYTES = 64 * 1024 * 1024
_DAY_SECONDS = 24 * 60 * 60
_ANY_INPUT = {"type": "object", "additionalProperties": True}
_starting = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    """One mocked server of one run, and the function that answers its calls."""

    server: MockServer
    # From a tool and its input to the result and whether it is an error. It may block.
    call: Callable[[str, dict[str, Any]], tuple[str, bool]]


@contextlib.contextmanager
def serve(endpoints: Sequence[Endpoint]) -> Iterator[dict[str, Any]]:
    """Serve these endpoints until the context ends. Gives the `--mcp-config` that reaches only them."""
    with _starting:
        host = _host()
    token = secrets.token_urlsafe(32)
    by_path = {}
    servers = {}
    for endpoint in endpoints:
        path = f"/{endpoint.server.name}"
        by_path[path] = endpoint
        servers[endpoint.server.config_name] = {
            "type": "http",
            "headers": {_TOKEN_HEADER: token},
            # Claude Code would report a slow agent mock as a failed call. The run has its own limit.
            "timeout": _DAY_SECONDS * 1000,
            "url": f"{host.url}{path}",
        }
    host.runs[token] = by_path
    try:
        yield {"mcpServers": servers}
    finally:
        del host.runs[token]


class _Host:
    """The HTTP server that all runs of this process share. A run's token leads to its endpoints.

    It starts on first use, and lives on a daemon thread until the process ends. Off the main thread,
    uvicorn leaves signals alone.
    """

    def __init__(self) -> None:
        self.runs: dict[str, dict[str, Endpoint]] = {}
        try:
            # Already listening, so a client that comes before the thread is ready just waits.
            self._socket = socket.create_server(("127.0.0.1", 0))
        except OSError as error:
            raise UserError(f"mocks need a port on 127.0.0.1, and none could be opened: {error}") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        config = uvicorn.Config(
            self._route,
            interface="asgi3",
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            proxy_headers=False,
            timeout_keep_alive=_DAY_SECONDS,  # closing an idle connection would race with its next call
        )
        config.load()
        thread = threading.Thread(target=lambda: asyncio.run(self._run(config)), name="mocks", daemon=True)
        _silence(thread)
        thread.start()

    async def _run(self, config: uvicorn.Config) -> None:
        self._manager = StreamableHTTPSessionManager(
            Server("mock", on_list_tools=_list_tools, on_call_tool=_call_tool),
            json_response=True,
            stateless=True,
            max_request_body_size=_REQUEST_LIMIT_BYTES,
        )
        async with self._manager.run():
            await uvicorn.Server(config).serve([self._socket])

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        token = dict(scope["headers"]).get(_TOKEN_HEADER.encode(), b"").decode("latin-1")
        endpoint = self.runs.get(token, {}).get(scope["path"])
        if endpoint:
            await self._manager.handle_request({**scope, "endpoint": endpoint}, receive, send)
        else:
            await send({"type": "http.response.start", "status": 404})
            await send({"type": "http.response.body"})


_host = functools.cache(_Host)


def _silence(thread: threading.Thread) -> None:
    """Drop the libraries' records from this thread alone: the user's tests may use them too."""
    of_mcp = [name for name in list(logging.root.manager.loggerDict) if name.startswith("mcp.")]
    for name in [*of_mcp, "asyncio", "uvicorn.access", "uvicorn.error"]:
        logging.getLogger(name).addFilter(lambda record: record.thread != thread.ident)


def _endpoint(context: ServerRequestContext[Any]) -> Endpoint:
    assert context.request is not None
    endpoint: Endpoint = context.request.scope["endpoint"]
    return endpoint


async def _list_tools(context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
    server = _endpoint(context).server
    tools = []
    for name in server.mocks:
        known = server.signatures.get(name)
        if known:
            tool = types.Tool(name=name, description=known.description, input_schema=dict(known.input_schema))
        else:
            tool = types.Tool(name=name, description="", input_schema=dict(_ANY_INPUT))
        tools.append(tool)
    return types.ListToolsResult(tools=tools)


async def _call_tool(
    context: ServerRequestContext[Any], params: types.CallToolRequestParams
) -> types.CallToolResult:
    endpoint = _endpoint(context)
    text, is_error = f"no mock answers {params.name}", True
    if params.name in endpoint.server.mocks:
        work = in_background(lambda: endpoint.call(params.name, params.arguments or {}))
        # Shielded, because a thread cannot be cancelled when its caller hangs up.
        text, is_error = await asyncio.shield(asyncio.wrap_future(work))
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=is_error)
