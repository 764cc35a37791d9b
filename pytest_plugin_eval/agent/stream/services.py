"""Finds outages of what a run's tools reach: web sites and remote MCP servers.

The web is never all up, so one dead link among good ones is part of the task. It is an outage when a
service that the case relies on fails and is not heard from again, or when nothing at all answers.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.rate_limits import TOO_MANY_REQUESTS
from pytest_plugin_eval.model.trace import ToolCall

# With this variable the sandbox's proxy tells on standard error how each connection went.
PROXY_LOG_VARIABLE = "SRT_DEBUG"
_PROXY_ALLOWED = re.compile(r"\[SandboxDebug\] Allowed by config rule: (\S+):\d+$")
_PROXY_FAILED = re.compile(r"\[SandboxDebug\] (?:CONNECT tunnel|Proxy request) failed: .*?(E[A-Z_]{3,}|$)")
# The proxy cannot see a status, so it is also taken from the errors of clients such as git, wget and gh.
_BAD_STATUS = re.compile(
    r"(?:returned error:|HTTP Error|ERROR|[Ss]erver error|status code|\(HTTP) '?(429|50[0234])\b"
    r"|\b(429|50[0234]) (?:Client|Server) Error:"
)
_OUTAGES = (429, 500, 502, 503, 504)
_HOST = re.compile(r"\w+://(?:[^/@]*@)?([^/:?#]+)")
_BAD_ADDRESS = ("Claude Code is unable to fetch", "WebFetch cannot fetch", "Invalid URL")
_NO_SUCH_HOST = "ENOTFOUND"
_HTTP_ERROR_OF_A_SERVER = "Error POSTing to endpoint"
_NO_ANSWER = "no answer by the time limit"


class _Request(NamedTuple):
    service: str  # a host, or the name of an MCP server
    problem: str | None
    is_to_a_server: bool = False


class Services:
    """Gathers one run's requests. Those of commands come through `see_error_line`, as they are logged."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._of_commands: list[_Request] = []

    def see_error_line(self, line: str) -> None:
        allowed = _PROXY_ALLOWED.match(line)
        failed = _PROXY_FAILED.match(line)
        if allowed:
            self._of_commands.append(_Request(allowed[1], None))
        elif failed:
            self._fail_latest_connection(failed[1] or "the connection failed")

    def outage(
        self, calls: Sequence[ToolCall], instructions: str, recorded: Mapping[str, int], *, timed_out: bool
    ) -> NotMeasuredError | None:
        """`instructions` are the plugin's texts that the run used. A host in them is relied on.

        `recorded` is the last status that a watched command got from each host.
        """
        requests = [*self._with_statuses(calls, recorded), *self._of_tools(calls, timed_out=timed_out)]
        anything_answered = any(request.problem is None for request in requests)
        rules = [rule.scope or "" for rule in self._job.grants.allowed]
        named = "\n".join([self._job.case.prompt, instructions, *rules]).lower()
        last_requests = {request.service: request for request in requests}
        for service, problem, is_to_a_server in last_requests.values():
            if problem is None:
                continue
            is_relied_on = is_to_a_server or names_host(named, service)
            if is_relied_on or not (anything_answered or _NO_SUCH_HOST in problem):
                message = f"the run could not reach {service}: {problem[:300]}"
                return NotMeasuredError(Ending.API_ERROR, message)
        return None

    def _fail_latest_connection(self, problem: str) -> None:
        """The log does not name the host that failed."""
        for index in reversed(range(len(self._of_commands))):
            if self._of_commands[index].problem is None:
                self._of_commands[index] = self._of_commands[index]._replace(problem=problem)
                return

    def _with_statuses(self, calls: Sequence[ToolCall], recorded: Mapping[str, int]) -> list[_Request]:
        """The commands' connections. Those to a host fail if its last command got or told of a bad status."""
        hosts = list(dict.fromkeys(request.service for request in self._of_commands))
        statuses: dict[str, str | None] = {}
        hosts_of_failed: dict[str, list[str]] = {}  # by command, since a script need not name its host
        for call in calls:
            if call.name != "Bash" or call.result is None:
                continue
            command = field_of(call.input, "command", str)
            found = _BAD_STATUS.search(call.result)
            named = [host for host in hosts if names_host(command.lower(), host)]
            if found and call.is_error and not (named or _HOST.search(command)):
                named = [host for host in hosts if names_host(call.result, host)] or hosts[-1:]
                hosts_of_failed[command] = named
            for host in named or hosts_of_failed.get(command, []):
                statuses[host] = found and f"HTTP {found[1] or found[2]}"
        for host, status in recorded.items():
            if status in _OUTAGES:
                statuses[host] = f"HTTP {status}"
        return [
            each._replace(problem=each.problem or statuses.get(each.service)) for each in self._of_commands
        ]

    def _of_tools(self, calls: Iterable[ToolCall], *, timed_out: bool) -> Iterator[_Request]:
        for call in calls:
            was_allowed = field_of(call.report.get("permission_decision"), "decision", str) == "accept"
            if not (was_allowed or (call.result is None and timed_out)):
                continue
            host = _HOST.match(field_of(call.input, "url", str))
            if call.name == "WebFetch" and host and not _had_a_bad_address(call):
                yield _Request(host[1].lower(), _problem_of_fetch(call))
            server = self._remote_server_of(call)
            if server:
                yield _Request(f"the MCP server {server}", _problem_of_server(call), is_to_a_server=True)

    def _remote_server_of(self, call: ToolCall) -> str | None:
        """A local server is the plugin's own code, so its crash is scored as a hook's is."""
        for server in self._job.mocks.unmocked if self._job.mocks else ():
            if server.is_remote and call.name.startswith(f"mcp__{server.segment}__"):
                return server.config_name
        return None


def names_host(text: str, host: str) -> bool:
    return re.search(rf"(?<![\w.-]){re.escape(host)}(?![\w-]|\.\w)", text) is not None


def _had_a_bad_address(call: ToolCall) -> bool:
    return call.is_error and (call.result or "").startswith(_BAD_ADDRESS)


def _problem_of_fetch(call: ToolCall) -> str | None:
    if call.result is None:
        return _NO_ANSWER
    if call.is_error:
        return call.result
    status = field_of(call.report, "http_status", int)
    if status == TOO_MANY_REQUESTS or status >= 500:
        return f"HTTP {status}"
    return None


def _problem_of_server(call: ToolCall) -> str | None:
    """An error that the tool itself returns is an answer."""
    if call.result is None:
        return _NO_ANSWER
    was_unreachable = call.report.get("mcp_error_source") == "downstream_unreachable"
    if was_unreachable or (call.is_error and call.result.startswith(_HTTP_ERROR_OF_A_SERVER)):
        return call.result
    return None
