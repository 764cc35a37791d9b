"""Follows a run's events as they come, stops it when that saves money, and says how it ended."""

from __future__ import annotations

from collections.abc import Callable

from pytest_plugin_eval.agent.ending import Ending, NotMeasuredError, api_failure
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.prices import price_usd
from pytest_plugin_eval.agent.process import Exit
from pytest_plugin_eval.agent.trace import (
    Event,
    Tokens,
    ToolCall,
    conversation,
    is_model_turn,
    message_of,
    parse_event,
)

MAX_TRACE_BYTES = 128 << 20
_CONNECTION_RETRIES = 4  # about eight seconds; Claude Code's own ten take three minutes
_AUTH_RETRIES = 1  # a login may only need refreshing
_CLAUDE_CODES_HELPERS = {"bwrap", "socat", "git", "rg", "claude"}


class Watch:
    def __init__(self, job: Job, stop: Callable[[], None], *, retries_are_set: bool) -> None:
        self._job = job
        self._stop = stop
        self._retries_are_set = retries_are_set
        self._unfinished = bytearray()
        self._size = 0
        self._lines: list[str] = []
        self._result: Event | None = None
        self._usage_since_result: dict[str, tuple[str, Tokens]] = {}
        self._turns: set[str] = set()
        self._pending_retry: Event | None = None
        self._retry_seconds = 0.0
        self._pending_hooks: dict[str, str] = {}
        self._stopped_for: NotMeasuredError | Ending | None = None
        self.retries = 0
        self.transient = False  # another attempt might get through
        self.unreachable = False
        self.model: str | None = None
        self.gained_tools: set[str] = set()
        self.warnings: list[str] = []

    @property
    def trace(self) -> str:
        return "\n".join(self._lines)

    @property
    def turns(self) -> int:
        return int(self._result.get("num_turns", 0)) if self._result else len(self._turns)

    def spending(self) -> tuple[float | None, Tokens]:
        """Cost and tokens. A run that was killed reported none, so its turns are priced here."""
        result = self._result or {}  # with background subagents there are several, each a running total
        tokens = sum(map(Tokens.of, result.get("modelUsage", {}).values()), Tokens())
        cost: float | None = result.get("total_cost_usd", 0.0)
        for model, used in self._usage_since_result.values():
            price = price_usd(model, used)
            cost = None if cost is None or price is None else cost + price
            tokens += used
        return cost, tokens

    def feed(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size > MAX_TRACE_BYTES:
            message = f"the trace is past its limit of {MAX_TRACE_BYTES >> 20} MiB"
            self._halt(NotMeasuredError(Ending.BROKEN, message))
            return
        self._unfinished += chunk
        if b"\n" in chunk:
            *lines, self._unfinished = self._unfinished.split(b"\n")
            for line in (line.decode(errors="replace") for line in lines):
                if (event := parse_event(line)) is not None:
                    self._lines.append(line)
                    self._see(event)

    def _halt(self, reason: NotMeasuredError | Ending) -> None:
        if self._stopped_for is None:
            self._stopped_for = reason
            self._stop()

    def _see(self, event: Event) -> None:
        kind = event.get("subtype") if event.get("type") == "system" else event.get("type")
        if is_model_turn(event):
            self._see_turn(event)
        elif kind == "result":
            self._result = event
            self._usage_since_result.clear()
        elif kind == "init":
            self._see_start(event)
        elif kind == "api_retry":
            self._see_retry(event)
        elif kind == "hook_started":
            self._pending_hooks[event["hook_id"]] = event["hook_name"]
        elif kind == "hook_response":
            self._pending_hooks.pop(event["hook_id"], None)
            if event.get("outcome") == "error":
                self.warnings.append(
                    f"hook {event['hook_name']} failed: {str(event.get('stderr')).strip()[:300]}"
                )
        elif kind == "informational" and event.get("tag") == "hook_no_verdict":
            self.warnings.append(f"a hook failed: {str(event.get('content'))[:300]}")
        elif kind == "model_fallback":
            self.warnings.append("Claude Code fell back to another model")

    def _see_turn(self, event: Event) -> None:
        message = message_of(event)
        self._pending_retry = None
        self._turns.add(message["id"])
        self._usage_since_result[message["id"]] = message["model"], Tokens.of(message.get("usage") or {})
        steps = conversation([event]) if self._job.case.is_routing else ()
        if any(isinstance(step, ToolCall) and step.name == "Skill" for step in steps):
            self._halt(Ending.SKILL_CHOSEN)

    def _see_start(self, event: Event) -> None:
        self.model = event.get("model")
        expected = self._job.grants.available
        self.gained_tools = {
            tool for tool in event["tools"] if tool not in expected and not tool.startswith("mcp__")
        }
        problems = [str(error.get("message", error)) for error in event.get("plugin_errors") or ()]
        loaded = [plugin for plugin in event.get("plugins", ()) if plugin.get("path") != "builtin"]
        if not problems and len(loaded) < len(self._job.plugins):
            problems.append("Claude Code left it out; `claude plugin validate` may say why")
        failed = [
            server["name"] for server in event.get("mcp_servers", ()) if server.get("status") == "failed"
        ]
        if problems:
            self._halt(NotMeasuredError(Ending.BROKEN, f"the plugin did not load: {'; '.join(problems)}"))
        elif failed:
            self._halt(NotMeasuredError(Ending.BROKEN, f"MCP server {', '.join(failed)} did not start"))
        elif self._job.mocks and (dropped := sorted(self._job.mocks.tool_names - set(event["tools"]))):
            message = f"Claude Code did not take the mocked tool {', '.join(dropped)}; check its _tools.json"
            self._halt(NotMeasuredError(Ending.BROKEN, message))
        elif self.gained_tools:
            names = ", ".join(sorted(self.gained_tools))
            self._halt(NotMeasuredError(Ending.BROKEN, f"Claude Code offered {names}, which was not granted"))

    def _see_retry(self, event: Event) -> None:
        self._pending_retry = event
        self.retries += 1
        self._retry_seconds += event.get("retry_delay_ms", 0) / 1000
        status, attempt = event.get("error_status"), event.get("attempt", 0)
        if status in (401, 403) and attempt > _AUTH_RETRIES:
            self._halt(api_failure(status, f"the API refused the credentials ({status})"))
        elif status is None and attempt > _CONNECTION_RETRIES and not self._retries_are_set:
            self.unreachable = True
            self._halt(api_failure(None, f"the API could not be reached in {attempt} attempts"))

    def conclude(self, end: Exit) -> tuple[Ending, str | None]:
        """A measured ending and its error text. Any other raises `NotMeasuredError`."""
        if isinstance(self._stopped_for, NotMeasuredError):
            raise self._stopped_for
        if self._stopped_for:
            return self._stopped_for, None
        survivors = [name for name in end.survivors if name not in _CLAUDE_CODES_HELPERS]
        if end.timed_out:
            return self._conclude_timeout(survivors)
        if end.returncode is None or end.returncode < 0 or end.returncode in (130, 143):
            raise NotMeasuredError(Ending.INTERRUPTED, "interrupted")
        if survivors:
            self.warnings.append(f"ended processes that the run left behind: {', '.join(survivors)}")
        result = self._result or {}
        said = "; ".join(map(str, result.get("errors") or ())) or str(result.get("result") or end.stderr)
        error = f"exit {end.returncode}: {said[:1000]}"
        if result.get("subtype") == "error_max_turns":
            return Ending.TURN_LIMIT, error
        if result.get("is_error") and result.get("subtype") == "success":  # how an API error is reported
            status = result.get("api_error_status")
            failure = api_failure(status, error)
            self.unreachable = result.get("api_error") == "connection_failed"
            self.transient = not failure.stops_suite and (
                self.unreachable or status == 429 or (status or 0) >= 500
            )
            raise failure
        if end.returncode or not result or result.get("is_error"):
            raise NotMeasuredError(Ending.BROKEN, error)
        return (Ending.FINISHED, None) if self._turns else (Ending.NO_MODEL_TURN, None)

    def _conclude_timeout(self, survivors: list[str]) -> tuple[Ending, str]:
        limit = self._job.case.timeout_seconds
        error = f"timed out after {limit}s"
        if self._pending_retry or self._retry_seconds > limit / 4:
            status = self._pending_retry and self._pending_retry.get("error_status")
            cause = f"{error} while retrying the API" + (f" (status {status})" if status else "")
            raise api_failure(status or None, cause)
        if self._turns:
            return Ending.TIME_LIMIT, error
        if self._pending_hooks or (survivors and not self._job.real_servers):
            running = ", ".join(self._pending_hooks.values() or survivors)
            raise NotMeasuredError(
                Ending.BROKEN, f"{error} with a hook still running ({running}) and no model turn"
            )
        raise NotMeasuredError(Ending.API_ERROR, f"{error} with no answer from the model")
