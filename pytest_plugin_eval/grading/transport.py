"""One model call without tools, for the judge and for agent mocks."""

from __future__ import annotations

import json
import os
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pytest_plugin_eval.agent import environment
from pytest_plugin_eval.agent.binary import Claude
from pytest_plugin_eval.agent.credentials import NO_CREDENTIALS, Credentials
from pytest_plugin_eval.agent.ending import Ending, NotMeasuredError, api_failure
from pytest_plugin_eval.agent.prices import price_usd
from pytest_plugin_eval.agent.process import Supervisor
from pytest_plugin_eval.agent.trace import Event, Tokens, parse_events
from pytest_plugin_eval.scripted.api import Reply, Request, ScriptedApi
from pytest_plugin_eval.scripted.script import say
from pytest_plugin_eval.threads import in_background

if TYPE_CHECKING:
    import anthropic

DEFAULT_MODEL = "haiku"
_DEFAULT_RETRIES = 4
_MAX_TOKENS = 8192


@dataclass(frozen=True, kw_only=True)
class Answer:
    text: str
    cost_usd: float | None
    tokens: Tokens


class JudgeModel:
    """Thread-safe. With a key or token it uses the SDK; a login or a cloud provider needs `claude -p`."""

    def __init__(self, claude: Claude, credentials: Credentials | None, name: str | None) -> None:
        self._claude = claude
        self._credentials = credentials
        self._env = environment.inherited()
        self._name = name or DEFAULT_MODEL
        self._retries = environment.max_retries(self._env, _DEFAULT_RETRIES)
        self._resolved = in_background(self._resolve)
        self._client: Future[anthropic.Anthropic] | None = None
        self._lock = threading.Lock()
        self._running: set[Supervisor] = set()
        self._takes_thinking_off = True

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
        for supervisor in list(self._running):
            supervisor.cancel()
        if self._client and self._client.done():
            self._client.result().close()

    def ask(self, system: str, content: list[dict[str, Any]], deadline_seconds: float) -> Answer:
        if self._credentials is None:
            raise NotMeasuredError(Ending.AUTH_FAILED, NO_CREDENTIALS, stops_suite=True)
        self.warm_up()
        if self._client is None:
            return self._ask_claude(system, content, deadline_seconds)
        # The SDK's own timeout covers one read of one attempt.
        client = self._client.result().with_options(timeout=deadline_seconds)
        try:
            return in_background(lambda: self._ask_sdk(client, system, content)).result(deadline_seconds)
        except TimeoutError:
            raise _too_late(deadline_seconds) from None

    def _connect(self) -> anthropic.Anthropic:
        import anthropic

        headers = (line.partition(":") for line in self._env.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines())
        return anthropic.Anthropic(
            api_key=self._env.get("ANTHROPIC_API_KEY", "").strip() or None,
            auth_token=self._env.get("ANTHROPIC_AUTH_TOKEN", "").strip() or None,
            base_url=self._env.get("ANTHROPIC_BASE_URL") or None,
            default_headers={name.strip(): value.strip() for name, colon, value in headers if colon},
            max_retries=self._retries,
        )

    def _ask_sdk(self, client: anthropic.Anthropic, system: str, content: list[Any]) -> Answer:
        import anthropic

        def send(**options: Any) -> anthropic.types.Message:
            message: anthropic.types.Message = client.messages.create(
                model=self.model,
                max_tokens=_MAX_TOKENS,
                system=system,
                messages=[{"role": "user", "content": content}],
                **options,
            )
            return message

        try:
            try:
                message = send(thinking={"type": "disabled"}) if self._takes_thinking_off else send()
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

    def _ask_claude(self, system: str, content: list[dict[str, Any]], deadline_seconds: float) -> Answer:
        # The user's own home, where the login is. Safe mode keeps their hooks and CLAUDE.md out.
        own = {name: value for name, value in os.environ.items() if name in ("HOME", "CLAUDE_CONFIG_DIR")}
        env = {**self._env, **own, "MAX_THINKING_TOKENS": "0", "CLAUDE_CODE_MAX_RETRIES": str(self._retries)}
        with Supervisor() as supervisor:
            events, errors = self._run_claude(supervisor, system, content, env, deadline_seconds)
        result = next((event for event in reversed(events) if event.get("type") == "result"), None)
        if result is None:
            raise _failure(None, errors or "claude ended without an answer")
        if result.get("is_error"):
            raise _failure(result.get("api_error_status"), str(result.get("result") or result.get("errors")))
        tokens = Tokens.of(result.get("usage", {}))
        return Answer(text=result.get("result") or "", cost_usd=result.get("total_cost_usd"), tokens=tokens)

    def _run_claude(
        self,
        supervisor: Supervisor,
        system: str,
        content: list[dict[str, Any]],
        env: dict[str, str],
        seconds: float,
    ) -> tuple[list[Event], str]:
        (system_file := supervisor.folder / "system.txt").write_text(system, errors="replace")
        command = [str(self._claude.path), "-p", "--safe-mode", "--tools", "", "--no-session-persistence"]
        command += [f"--system-prompt-file={system_file}", f"--model={self._name}", "--verbose"]
        command += ["--input-format", "stream-json", "--output-format", "stream-json"]
        # Without `client_composed`, an `@path` in the evidence would attach a local file.
        message = {"type": "user", "client_composed": True, "message": {"role": "user", "content": content}}
        output = bytearray()
        self._running.add(supervisor)
        try:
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


def _failure(status: int | None, message: str) -> NotMeasuredError:
    return api_failure(status, f"the judge's model failed: {message[:500]}", outage=Ending.JUDGE_ERROR)


def _too_late(seconds: float) -> NotMeasuredError:
    return _failure(None, f"no answer within {seconds:g}s")
