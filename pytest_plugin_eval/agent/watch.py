"""Follows a run's events as they come, stops it when that saves money, and says how it ended."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from typing import Any, TypeVar

from pytest_plugin_eval.agent.ending import Ending, NotMeasuredError, api_failure
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.plugin_loading import load_failures
from pytest_plugin_eval.agent.prices import price_usd
from pytest_plugin_eval.agent.process import Exit
from pytest_plugin_eval.agent.trace import (
    Event,
    Tokens,
    chosen_skill,
    conversation,
    is_model_turn,
    message_of,
    parse_event,
    skills_called,
)

MAX_TRACE_BYTES = 128 << 20
_CONNECTION_RETRIES = 4  # about eight seconds; Claude Code's own ten take three minutes
_AUTH_RETRIES = 1  # a login may only need refreshing
_CLAUDE_CODES_HELPERS = {"bwrap", "socat", "git", "rg", "claude"}
_HOOK_EVENTS = ("hook_started", "hook_progress", "hook_response")
_HOOKS_IN_TRACE = ("SessionStart", "Setup")
_LONGEST_PAUSE_SECONDS = 10  # of a model that is answering; it may also pause for half of a run's limit
_ONLY_WHEN_STREAMING = re.compile(r',"begun_message_ids":\[[^]]*]')
_HOOK_REFUSES = 2  # as an exit code
_LARGEST_FIGURE = 10**12
T = TypeVar("T")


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
        self._hook_said_why = False
        self._awaiting_model_since: float | None = None
        self._fallback: str | None = None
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
        return int(_figure(self._result, "num_turns")) if self._result else len(self._turns)

    def spending(self) -> tuple[float | None, Tokens]:
        """Cost and tokens. A run that was killed reported none, so its turns are priced here."""
        result = self._result or {}  # with background subagents there are several, each a running total
        tokens = sum(map(Tokens.of, _usage_by_model(result).values()), Tokens())
        cost: float | None = _figure(result, "total_cost_usd")
        for model, used in self._usage_since_result.values():
            price = price_usd(model, used)
            cost = None if cost is None or price is None else cost + price
            tokens += used
        return cost, tokens

    def feed(self, chunk: bytes) -> None:
        self._unfinished += chunk
        if b"\n" in chunk:
            *lines, self._unfinished = self._unfinished.split(b"\n")
            for raw in lines:
                if (event := parse_event(line := raw.decode(errors="replace"))) is not None:
                    if _is_of_a_plain_session(event):
                        self._lines.append(
                            _ONLY_WHEN_STREAMING.sub("", line) if event.get("type") == "result" else line
                        )
                        self._size += len(raw)
                    self._see(event)
        if self._size + len(self._unfinished) > MAX_TRACE_BYTES:
            self._unfinished.clear()
            message = f"the trace is past its limit of {MAX_TRACE_BYTES >> 20} MiB"
            self._halt(NotMeasuredError(Ending.BROKEN, message))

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
            for model in unpriced_models(event):
                self.warnings.append(f"{model} has no known price, so its cost is Claude Code's guess")
        elif kind == "stream_event" or event.get("status") == "requesting":
            has_ended = _field(event, "event", dict).get("type") == "message_stop"
            self._awaiting_model_since = None if has_ended else time.monotonic()
        elif kind == "task_notification" and "API error" in _field(event, "summary", str):
            self._see_subagent_outage(event["summary"])
        elif kind == "user" and "hook_feedback" in event:
            self._hook_said_why = True
        elif kind == "notification" and event.get("key") == "stop-hook-error" and not self._hook_said_why:
            self._see_unanswered_hook()
        elif kind == "init":
            self._see_start(event)
        elif kind == "api_retry":
            self._see_retry(event)
        elif kind == "hook_started":
            self._pending_hooks[str(event.get("hook_id"))] = str(event.get("hook_name"))
        elif kind == "hook_response":
            self._see_hook_end(event)
        elif kind == "informational" and event.get("tag") == "hook_no_verdict":
            self.warnings.append(f"a hook failed: {str(event.get('content'))[:300]}")
        elif kind == "model_fallback" and event.get("trigger") == "last_resort":
            self._fallback = str(event.get("content"))[:300]
        elif kind == "model_fallback":
            self.warnings.append("Claude Code fell back to another model")

    def _see_subagent_outage(self, summary: str) -> None:
        """The main agent would carry on without its subagent, and be scored for that."""
        status = int(match[1]) if (match := re.search(r"HTTP (\d{3})", summary)) else 0
        failure = api_failure(status, f"a subagent failed: {summary[:1000]}")
        self.transient = not failure.stops_suite and _is_transient(status)
        self._halt(failure)

    def _see_unanswered_hook(self) -> None:
        """Of a hook of type `prompt` or `agent`, Claude Code says only that there was a problem."""
        message = "a Stop hook that asks a model got no usable answer"
        if self._job.script:
            self.warnings.append(message)
        else:
            self._halt(NotMeasuredError(Ending.API_ERROR, message))

    def _see_hook_end(self, event: Event) -> None:
        self._hook_said_why |= event.get("outcome") != "success"
        self._pending_hooks.pop(str(event.get("hook_id")), None)
        code = event.get("exit_code")
        refused = code == _HOOK_REFUSES and event.get("hook_event") not in _HOOKS_IN_TRACE
        if event.get("outcome") == "cancelled":
            self.warnings.append(f"hook {event.get('hook_name')} was stopped before it ended")
        elif event.get("outcome") == "error" and not refused:
            said = _field(event, "stderr", str).strip()[:300] or f"exit {code}"
            self.warnings.append(f"hook {event.get('hook_name')} failed: {said}")

    def _see_turn(self, event: Event) -> None:
        message = message_of(event)
        self._pending_retry = None
        self._turns.add(turn := str(message.get("id")))
        self._usage_since_result[turn] = str(message.get("model")), Tokens.of(_field(message, "usage", dict))
        if self._fallback:  # Δ would compare two models
            self.transient = True
            advice = "another model answered; to measure that one, name it with --eval-model"
            self._halt(NotMeasuredError(Ending.API_ERROR, f"{self._fallback}: {advice}"))
        steps = conversation([event]) if self._job.case.is_routing else ()
        if chosen_skill(skills_called(steps), self._job.own_skills):
            self._halt(Ending.SKILL_CHOSEN)

    def _see_start(self, event: Event) -> None:
        self.model = _field(event, "model", str) or None
        expected = self._job.grants.available
        offered = set(map(str, _field(event, "tools", list)))
        self.gained_tools = {
            tool for tool in offered if tool not in expected and not tool.startswith("mcp__")
        }
        problems = load_failures(event, self._job.plugins, real_servers=self._job.real_servers)
        servers = _field(event, "mcp_servers", list)
        failed = [_field(each, "name", str) for each in servers if _field(each, "status", str) == "failed"]
        for server in (each for each in servers if _field(each, "status", str) in ("pending", "needs-auth")):
            self.warnings.append(f"MCP server {server.get('name')} was not ready when the run began")
        if problems:
            self._halt(NotMeasuredError(Ending.BROKEN, f"the plugin did not load: {'; '.join(problems)}"))
        elif failed:
            self._halt(NotMeasuredError(Ending.BROKEN, f"MCP server {', '.join(failed)} did not start"))
        elif self._job.mocks and (dropped := sorted(self._job.mocks.tool_names - offered)):
            message = f"Claude Code did not take the mocked tool {', '.join(dropped)}; check its _tools.json"
            self._halt(NotMeasuredError(Ending.BROKEN, message))
        elif self.gained_tools:
            names = ", ".join(sorted(self.gained_tools))
            self._halt(NotMeasuredError(Ending.BROKEN, f"Claude Code offered {names}, which was not granted"))

    def _see_retry(self, event: Event) -> None:
        self._pending_retry = event
        self.retries += 1
        self._retry_seconds += _figure(event, "retry_delay_ms") / 1000
        status, attempt = _field(event, "error_status", int) or None, _figure(event, "attempt")
        if status in (401, 403) and attempt > _AUTH_RETRIES:
            self._halt(api_failure(status, f"the API refused the credentials ({status})"))
        elif status is None and attempt > _CONNECTION_RETRIES and not self._retries_are_set:
            self.unreachable = True
            self._halt(api_failure(None, f"the API could not be reached in {attempt} attempts"))
        elif status and self._retry_seconds >= (limit := self._job.case.timeout_seconds):
            self._halt(api_failure(status, f"retrying the API (status {status}) would take over {limit}s"))

    def conclude(self, end: Exit) -> tuple[Ending, str | None]:
        """A measured ending and its error text. Any other raises `NotMeasuredError`."""
        if isinstance(self._stopped_for, NotMeasuredError):
            raise self._stopped_for
        if self._stopped_for:
            return self._stopped_for, None
        if end.timed_out:
            return self._conclude_timeout()
        if end.returncode is None:
            raise NotMeasuredError(Ending.INTERRUPTED, "interrupted")
        if end.returncode < 0 or end.returncode in (130, 143):
            number = abs(end.returncode) % 128
            raise NotMeasuredError(Ending.INTERRUPTED, f"Claude Code was ended by signal {number}")
        if survivors := [name for name in end.survivors if name not in _CLAUDE_CODES_HELPERS]:
            self.warnings.append(f"ended processes that the run left behind: {', '.join(survivors)}")
        result = self._result or {}
        said = "; ".join(map(str, _field(result, "errors", list))) or str(result.get("result") or end.stderr)
        error = f"exit {end.returncode}: {said[:1000]}"
        if result.get("subtype") == "error_max_turns":
            return Ending.TURN_LIMIT, error
        if result.get("terminal_reason") == "prompt_too_long":  # no retry would help
            raise NotMeasuredError(Ending.BROKEN, error)
        if result.get("is_error") and result.get("subtype") == "success":  # how an API error is reported
            status = _field(result, "api_error_status", int)
            failure = api_failure(status, error)
            self.unreachable = result.get("api_error") == "connection_failed"
            self.transient = not failure.stops_suite and (
                self.unreachable or bool(status and _is_transient(status))
            )
            raise failure
        if end.returncode or not result or result.get("is_error"):
            raise NotMeasuredError(Ending.BROKEN, error)
        return (Ending.FINISHED, None) if self._turns else (Ending.NO_MODEL_TURN, None)

    def _conclude_timeout(self) -> tuple[Ending, str]:
        limit = self._job.case.timeout_seconds
        error = f"timed out after {limit}s"
        if self._pending_retry or self._retry_seconds > limit / 4:
            status = _field(self._pending_retry, "error_status", int)
            cause = f"{error} while retrying the API" + (f" (status {status})" if status else "")
            raise api_failure(status, cause)
        silence = time.monotonic() - self._awaiting_model_since if self._awaiting_model_since else 0
        if self._turns and silence > max(_LONGEST_PAUSE_SECONDS, limit / 2):
            raise NotMeasuredError(
                Ending.API_ERROR, f"{error} with no answer from the model for {silence:.0f}s"
            )
        if self._turns:
            return Ending.TIME_LIMIT, error
        if self._pending_hooks:
            running = ", ".join(self._pending_hooks.values())
            raise NotMeasuredError(
                Ending.BROKEN, f"{error} with a hook still running ({running}) and no model turn"
            )
        raise NotMeasuredError(Ending.API_ERROR, f"{error} with no answer from the model")


def _is_transient(status: int) -> bool:
    return status in (0, 429) or status >= 500


def _is_of_a_plain_session(event: Event) -> bool:
    """We ask for more events, to see failures. Graders get only those of a plain `claude -p`."""
    if event.get("subtype") in _HOOK_EVENTS:
        return event.get("hook_event") in _HOOKS_IN_TRACE
    return event.get("type") != "stream_event" and event.get("status") != "requesting"


def unpriced_models(result: Event) -> list[str]:
    """Claude Code reports a cost for these too, at the price of some other model."""
    return [model for model, usage in _usage_by_model(result).items() if usage.get("costBasis") == "unknown"]


def _usage_by_model(result: Event) -> dict[str, dict[str, Any]]:
    return {
        model: each for model, each in _field(result, "modelUsage", dict).items() if isinstance(each, dict)
    }


def _field(holder: object, name: str, kind: type[T]) -> T:
    """Empty when it is missing or has another type: a later Claude Code must not cost us a paid run."""
    value = holder.get(name) if isinstance(holder, dict) else None
    return value if isinstance(value, kind) else kind()


def _figure(event: Event, name: str) -> float:
    value = event.get(name)
    return value if isinstance(value, int | float) and 0 <= value < _LARGEST_FIGURE else 0
