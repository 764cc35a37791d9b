"""One model call without tools, for the judge and for agent mocks."""

from __future__ import annotations

import json
import random
import re
import ssl
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.binary import Claude
from pytest_plugin_eval.host.credentials import NO_CREDENTIALS, Credentials
from pytest_plugin_eval.host.debug_log import DebugLog
from pytest_plugin_eval.host.prices import price_usd, unpriced_models
from pytest_plugin_eval.host.supervisor import Supervisor
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError, api_failure
from pytest_plugin_eval.model.trace import Event, Tokens, parse_events
from pytest_plugin_eval.scripted.api import Reply, Request, ScriptedApi
from pytest_plugin_eval.scripted.script import say
from pytest_plugin_eval.threads import in_background

if TYPE_CHECKING:
    import anthropic

DEFAULT_MODEL = "haiku"
_DEFAULT_RETRIES = 4
_FALLBACK_MAX_TOKENS = 8192
# Claude Code has rules of its own for these, so it makes the call itself rather than be imitated.
_SPECIAL_ROUTE = re.compile(r"(?i:(HTTPS?|ALL)_PROXY)|CLAUDE_CODE_CLIENT_CERT|ANTHROPIC_UNIX_SOCKET")
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Answer:
    text: str
    cost_usd: float | None
    tokens: Tokens
    failure: NotMeasuredError | None = None  # the call was paid for, but its text must not be used


@dataclass(frozen=True, kw_only=True)
class _Setup:
    """How Claude Code calls a model when thinking is not asked for, as for the reference's judge."""

    model: str
    max_tokens: int = _FALLBACK_MAX_TOKENS
    body: dict[str, Any] = field(default_factory=dict)  # thinking, temperature and effort


class _UntrustedCertificateError(Exception):
    """The SDK could not open a secure connection, so nothing was sent."""


class JudgeModel:
    """Asks the judge's model, from any thread.

    With a key or token and a direct connection it uses the SDK, which saves a process for each vote.
    A login, a cloud provider, a proxy or a private certificate needs `claude -p`, as the agent uses.
    """

    def __init__(self, claude: Claude, credentials: Credentials | None, name: str | None) -> None:
        self._claude = claude
        self._credentials = credentials
        self._env = environment.inherited()
        self._name = name or DEFAULT_MODEL
        self._retries = environment.max_retries(self._env, _DEFAULT_RETRIES)
        self._client: Future[anthropic.Anthropic] | None = None
        self._lock = threading.Lock()
        self._running: set[Supervisor] = set()
        has_special_route = any(_SPECIAL_ROUTE.fullmatch(name) for name, value in self._env.items() if value)
        self._uses_sdk = bool(credentials and credentials.fits_sdk) and not has_special_route
        self._closed = False
        self._setup = in_background(self._observe_setup)  # last: it uses the rest

    @property
    def model(self) -> str:
        """The model that the name stands for in this Claude Code."""
        if self._name.startswith("claude-") and "[" not in self._name:
            return self._name
        return self._setup.result().model

    def warm_up(self) -> None:
        """Import the SDK, which takes seconds, while the first agents work."""
        with self._lock:
            if self._client is None and self._uses_sdk:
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
        self._setup.result()  # our own start-up does not count against the deadline
        if self._client and self._uses_sdk:
            # The SDK's own timeout covers one read of one attempt.
            client = self._client.result().with_options(timeout=deadline_seconds + 1)
            deadline = time.monotonic() + deadline_seconds
            answer = in_background(lambda: self._ask_sdk(client, system, content, deadline))
            try:
                return answer.result(deadline_seconds)
            except TimeoutError:
                raise _too_late(deadline_seconds) from None
            except _UntrustedCertificateError:
                self._uses_sdk = False  # Claude Code may trust it, through NODE_EXTRA_CA_CERTS for one
        return self._ask_claude(system, content, deadline_seconds)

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
            http_client=anthropic.DefaultHttpxClient(trust_env=False),  # no proxy that the agent does not use
            max_retries=0,  # its own would go on after the deadline, paid for and not counted
        )

    def _ask_sdk(
        self, client: anthropic.Anthropic, system: str, content: list[Any], deadline: float
    ) -> Answer:
        import anthropic

        setup = self._setup.result()

        def send() -> anthropic.types.Message:
            return client.messages.create(
                model=setup.model,
                max_tokens=setup.max_tokens,
                system=system,
                messages=[{"role": "user", "content": content}],
                extra_body=setup.body,
            )

        try:
            message = self._retrying(send, deadline)
        except anthropic.APIError as error:
            if _is_about_certificates(error):
                raise _UntrustedCertificateError from None
            raise _sdk_failure(self.model, error) from None
        if not isinstance(message, anthropic.types.Message) or message.content is None:
            raise _failure(None, "the endpoint's answer was no message; check ANTHROPIC_BASE_URL")
        tokens = Tokens.of(message.usage.model_dump() if message.usage else {})
        text = "".join(block.text for block in message.content if block.type == "text")
        failure = _refusal(self.model) if message.stop_reason == "refusal" else None
        return Answer(text=text, cost_usd=price_usd(self.model, tokens), tokens=tokens, failure=failure)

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
        with Supervisor() as supervisor:
            env = self._env | self._credentials.configure(supervisor.folder)
            env["CLAUDE_CODE_MAX_RETRIES"] = str(self._retries)
            events, errors = self._run_claude(supervisor, system, content, env, deadline_seconds)
        result = next((event for event in reversed(events) if event.get("type") == "result"), None)
        if result is None:
            raise _failure(None, errors or "claude ended without an answer")
        tokens = Tokens.of(result.get("usage", {}))
        cost = None if unpriced_models(result) else result.get("total_cost_usd")
        failure = self._claude_failure(events, result)
        return Answer(text=result.get("result") or "", cost_usd=cost, tokens=tokens, failure=failure)

    def _claude_failure(self, events: list[Event], result: Event) -> NotMeasuredError | None:
        """Claude Code may hand the question to another model, which would be another judge."""
        for event in events:
            if event.get("subtype") in ("model_refusal_fallback", "model_refusal_no_fallback"):
                return _refusal(self.model)
            if event.get("subtype") == "model_fallback" and not result.get("is_error"):
                return _failure(None, str(event.get("content")))
        if result.get("stop_reason") == "refusal":
            return _refusal(self.model)
        if result.get("is_error"):
            message = str(result.get("result") or result.get("errors"))
            code = result.get("api_error_code") or result.get("api_error")
            return _failure(result.get("api_error_status"), message, code)
        return None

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
        log_file = supervisor.folder / DebugLog.FILE_NAME
        command += [f"--debug-file={log_file}", "--settings", json.dumps({"switchModelsOnFlag": False})]
        # Without `client_composed`, an `@path` in the evidence would attach a local file.
        message = {"type": "user", "client_composed": True, "message": {"role": "user", "content": content}}
        output = bytearray()
        log = DebugLog(log_file)

        def take(chunk: bytes) -> None:
            """Only the log tells a spend limit from a passing rate limit, and no retry would mend it."""
            output.extend(chunk)
            log.read()
            if log.lasting_failure:
                supervisor.cancel()

        self._running.add(supervisor)
        try:
            self._check_open()
            end = supervisor.run(
                command,
                cwd=supervisor.folder,
                env={**env, "DISABLE_AUTOUPDATER": "1", "MAX_THINKING_TOKENS": "0"},
                stdin=json.dumps(message).encode() + b"\n",
                timeout_seconds=seconds,
                on_output=take,
            )
        finally:
            self._running.discard(supervisor)
        if log.lasting_failure:
            cause = f"the judge's model failed: {log.lasting_failure}"
            raise NotMeasuredError(Ending.JUDGE_ERROR, cause, stops_suite=True)
        if end.timed_out:
            raise _too_late(seconds)
        return parse_events(output.decode(errors="replace")), end.stderr

    def _observe_setup(self) -> _Setup:
        """Aliases and settings change with each release, so see what the binary sends to a scripted model."""
        seen: list[dict[str, Any]] = []

        def respond(request: Request) -> Reply:
            seen.append(request.body)
            return Reply(blocks=list(say("ok").blocks))

        with ScriptedApi(respond) as api, Supervisor() as supervisor:
            env = {**environment.for_scripted_model(self._env, api.url), "HOME": str(supervisor.folder)}
            self._run_claude(supervisor, "Answer.", list(say("Hello.").blocks), env, 60)
        if not seen:
            return _Setup(model=self._name)
        request = seen[0]
        body: dict[str, Any] = {
            key: request[key] for key in ("temperature", "output_config") if key in request
        }
        # A model that Claude Code leaves thinking does so by default, and the reference sends it no setting.
        if request.get("thinking") == {"type": "disabled"}:
            body["thinking"] = request["thinking"]
        return _Setup(model=request["model"], max_tokens=request["max_tokens"], body=body)


def _pause_seconds(error: anthropic.APIError, attempt: int) -> float | None:
    """None for an error that another attempt would meet too."""
    import anthropic

    backoff = 0.5 * (1 << min(attempt, 4)) * random.uniform(0.75, 1)
    if not isinstance(error, anthropic.APIStatusError):
        may_pass = isinstance(error, anthropic.APIConnectionError) and not _is_about_certificates(error)
        return backoff if may_pass else None
    status = error.status_code
    if (status < 500 and status not in (408, 409, 429)) or _sdk_failure("", error).stops_suite:
        return None
    asked_for = error.response.headers.get("retry-after", "")
    return max(backoff, int(asked_for)) if asked_for.isdecimal() else backoff


def _is_about_certificates(error: BaseException) -> bool:
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    return cause is not None


def _sdk_failure(model: str, error: anthropic.APIError) -> NotMeasuredError:
    code: Any = error.body
    for key in ("error", "details", "error_code"):
        code = code.get(key) if isinstance(code, dict) else None
    return _failure(getattr(error, "status_code", None), f"{model}: {error.message}", code)


def _failure(status: int | None, message: str, code: str | None = None) -> NotMeasuredError:
    message = f"the judge's model failed: {message[:500]}"
    return api_failure(status, message, outage=Ending.JUDGE_ERROR, code=code)


def _refusal(model: str) -> NotMeasuredError:
    """No outage: the API works, and other cases may well be judged."""
    message = f"the judge's model, {model}, refused to answer; try another --eval-judge-model"
    return NotMeasuredError(Ending.BROKEN, message)


def _too_late(seconds: float) -> NotMeasuredError:
    return _failure(None, f"no answer within {seconds:g}s")
