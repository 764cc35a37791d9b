"""One model call without tools, for the judge and for agent mocks."""

from __future__ import annotations

import json
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from pytest_plugin_eval.agent import environment
from pytest_plugin_eval.agent.binary import Claude
from pytest_plugin_eval.agent.credentials import NO_CREDENTIALS, Credentials
from pytest_plugin_eval.agent.ending import Ending, NotMeasuredError, api_failure
from pytest_plugin_eval.agent.prices import price_usd
from pytest_plugin_eval.agent.process import Supervisor
from pytest_plugin_eval.agent.trace import Event, Tokens, parse_event, parse_events
from pytest_plugin_eval.agent.watch import unpriced_models
from pytest_plugin_eval.scripted.api import Reply, Request, ScriptedApi
from pytest_plugin_eval.scripted.script import say
from pytest_plugin_eval.threads import in_background

if TYPE_CHECKING:
    import anthropic

DEFAULT_MODEL = "haiku"
_DEFAULT_RETRIES = 4
_MAX_TOKENS = 8192
_THINKING_OFF = {"type": "disabled"}
_EXTRA_BODY = "CLAUDE_CODE_EXTRA_BODY"
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Answer:
    text: str
    cost_usd: float | None
    tokens: Tokens
    failure: NotMeasuredError | None = None  # the call was paid for, but its text must not be used


class JudgeModel:
    """Thread-safe. With a key or token it uses the SDK; a login or a cloud provider needs `claude -p`."""

    def __init__(self, claude: Claude, credentials: Credentials | None, name: str | None) -> None:
        self._claude = claude
        self._credentials = credentials
        self._env = environment.inherited()
        self._name = name or DEFAULT_MODEL
        self._retries = environment.max_retries(self._env, _DEFAULT_RETRIES)
        self._client: Future[anthropic.Anthropic] | None = None
        self._lock = threading.Lock()
        self._running: set[Supervisor] = set()
        self._takes_thinking_off = True
        self._closed = False
        self._resolved = in_background(self._resolve)  # last: it uses the rest

    @property
    def model(self) -> str:
        """The model that the name stands for in this Claude Code."""
        return self._resolved.result()

    def warm_up(self) -> None:
        """Import the SDK, which takes seconds, while the first agents work."""
        with self._lock:
            if self._client is None and self._credentials and self._credentials.fits_sdk:
                self._client = in_background(self._connect)

    def close(self) -> None:
        self._closed = True
        for supervisor in list(self._running):
            supervisor.cancel()
        if self._client and self._client.done():
            self._client.result().close()

    def ask(self, system: str, content: list[dict[str, Any]], deadline_seconds: float) -> Answer:
        if self._credentials is None:
            raise NotMeasuredError(Ending.AUTH_FAILED, NO_CREDENTIALS, stops_suite=True)
        self.warm_up()
        self._resolved.result()  # our own start-up does not count against the deadline
        if self._client is None:
            return self._ask_claude(system, content, deadline_seconds)
        # The SDK's own timeout covers one read of one attempt.
        client = self._client.result().with_options(timeout=deadline_seconds + 1)
        deadline = time.monotonic() + deadline_seconds
        try:
            return in_background(lambda: self._ask_sdk(client, system, content, deadline)).result(
                deadline_seconds
            )
        except TimeoutError:
            raise _too_late(deadline_seconds) from None

    def _check_open(self) -> None:
        if self._closed:
            raise NotMeasuredError(Ending.INTERRUPTED, "interrupted")

    def _connect(self) -> anthropic.Anthropic:
        import anthropic

        headers = (line.partition(":") for line in self._env.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines())
        return anthropic.Anthropic(
            api_key=self._env.get("ANTHROPIC_API_KEY", "").strip() or None,
            auth_token=self._env.get("ANTHROPIC_AUTH_TOKEN", "").strip() or None,
            base_url=self._env.get("ANTHROPIC_BASE_URL") or None,
            default_headers={name.strip(): value.strip() for name, colon, value in headers if colon},
            max_retries=0,  # its own would go on after the deadline, paid for and not counted
        )

    def _ask_sdk(
        self, client: anthropic.Anthropic, system: str, content: list[Any], deadline: float
    ) -> Answer:
        import anthropic

        def send(**options: Any) -> anthropic.types.Message:
            options |= {"system": system, "messages": [{"role": "user", "content": content}]}
            message: anthropic.types.Message = self._retrying(
                lambda: client.messages.create(model=self.model, max_tokens=_MAX_TOKENS, **options), deadline
            )
            return message

        try:
            try:
                message = send(thinking=_THINKING_OFF) if self._takes_thinking_off else send()
            except anthropic.BadRequestError as error:
                if "thinking" not in error.message.lower():
                    raise
                self._takes_thinking_off = False  # some models always think, and refuse the setting
                message = send()
        except anthropic.APIError as error:
            status = error.status_code if isinstance(error, anthropic.APIStatusError) else None
            raise _failure(status, f"{self.model}: {error.message}") from None
        if not isinstance(message, anthropic.types.Message) or message.content is None:
            raise _failure(None, "the endpoint's answer was no message; check ANTHROPIC_BASE_URL")
        tokens = Tokens.of(message.usage.model_dump() if message.usage else {})
        text = "".join(block.text for block in message.content if block.type == "text")
        return Answer(text=text, cost_usd=price_usd(self.model, tokens), tokens=tokens)

    def _retrying(self, send: Callable[[], T], deadline: float) -> T:
        import anthropic

        attempt = 0
        while True:
            self._check_open()
            try:
                return send()
            except anthropic.APIError as error:
                pause = _pause_seconds(error, attempt)
                if pause is None or attempt >= self._retries or time.monotonic() + pause >= deadline:
                    raise
            time.sleep(pause)
            attempt += 1

    def _ask_claude(self, system: str, content: list[dict[str, Any]], deadline_seconds: float) -> Answer:
        assert self._credentials is not None
        env = {**self._env, "MAX_THINKING_TOKENS": "0", "CLAUDE_CODE_MAX_RETRIES": str(self._retries)}
        if self._takes_thinking_off:
            # For newer models, Claude Code leaves thinking on whatever its own settings say.
            body = (parse_event(env.get(_EXTRA_BODY, "")) or {}) | {"thinking": _THINKING_OFF}
            try:
                return self._ask_once(
                    system, content, env | {_EXTRA_BODY: json.dumps(body)}, deadline_seconds
                )
            except NotMeasuredError as error:
                if "thinking" not in error.message.lower():
                    raise
                self._takes_thinking_off = False
        return self._ask_once(system, content, env, deadline_seconds)

    def _ask_once(self, system: str, content: list[Any], env: dict[str, str], seconds: float) -> Answer:
        with Supervisor() as supervisor:
            env = env | (self._credentials.configure(supervisor.folder) if self._credentials else {})
            events, errors = self._run_claude(supervisor, system, content, env, seconds)
        result = next((event for event in reversed(events) if event.get("type") == "result"), None)
        if result is None:
            raise _failure(None, errors or "claude ended without an answer")
        if result.get("is_error"):
            raise _failure(result.get("api_error_status"), str(result.get("result") or result.get("errors")))
        if fallback := next((event for event in events if event.get("subtype") == "model_fallback"), None):
            raise _failure(None, str(fallback.get("content")))  # another model is another judge
        tokens = Tokens.of(result.get("usage", {}))
        cost = None if unpriced_models(result) else result.get("total_cost_usd")
        return Answer(text=result.get("result") or "", cost_usd=cost, tokens=tokens)

    def _run_claude(
        self,
        supervisor: Supervisor,
        system: str,
        content: list[dict[str, Any]],
        env: dict[str, str],
        seconds: float,
    ) -> tuple[list[Event], str]:
        (system_file := supervisor.folder / "system.txt").write_text(system, "utf-8", "replace")
        command = [str(self._claude.path), "-p", "--safe-mode", "--tools", "", "--no-session-persistence"]
        command += [f"--system-prompt-file={system_file}", f"--model={self._name}", "--verbose"]
        command += ["--input-format", "stream-json", "--output-format", "stream-json"]
        # Without `client_composed`, an `@path` in the evidence would attach a local file.
        message = {"type": "user", "client_composed": True, "message": {"role": "user", "content": content}}
        output = bytearray()
        self._running.add(supervisor)
        try:
            self._check_open()
            end = supervisor.run(
                command,
                cwd=supervisor.folder,
                env={**env, "DISABLE_AUTOUPDATER": "1"},
                stdin=json.dumps(message).encode() + b"\n",
                timeout_seconds=seconds,
                on_output=output.extend,
            )
        finally:
            self._running.discard(supervisor)
        if end.timed_out:
            raise _too_late(seconds)
        return parse_events(output.decode(errors="replace")), end.stderr

    def _resolve(self) -> str:
        """Aliases change with each release, so see what the binary sends to a scripted model."""
        if self._name.startswith("claude-") and "[" not in self._name:
            return self._name
        seen: list[str] = []

        def respond(request: Request) -> Reply:
            seen.append(request.body["model"])
            return Reply(blocks=list(say("ok").blocks))

        with ScriptedApi(respond) as api, Supervisor() as supervisor:
            env = {**environment.for_scripted_model(self._env, api.url), "HOME": str(supervisor.folder)}
            self._run_claude(supervisor, "Answer.", list(say("Hello.").blocks), env, 60)
        return seen[0] if seen else self._name


def _pause_seconds(error: anthropic.APIError, attempt: int) -> float | None:
    """None for an error that another attempt would meet too."""
    import anthropic

    backoff = 0.5 * (1 << min(attempt, 4)) * random.uniform(0.75, 1)
    if not isinstance(error, anthropic.APIStatusError):
        return backoff if isinstance(error, anthropic.APIConnectionError) else None
    status = error.status_code
    if (status < 500 and status not in (408, 409, 429)) or _failure(status, error.message).stops_suite:
        return None
    asked_for = error.response.headers.get("retry-after", "")
    return max(backoff, int(asked_for)) if asked_for.isdecimal() else backoff


def _failure(status: int | None, message: str) -> NotMeasuredError:
    return api_failure(status, f"the judge's model failed: {message[:500]}", outage=Ending.JUDGE_ERROR)


def _too_late(seconds: float) -> NotMeasuredError:
    return _failure(None, f"no answer within {seconds:g}s")
