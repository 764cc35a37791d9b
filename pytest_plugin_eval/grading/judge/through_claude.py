"""Calls the judge's model with `claude -p`, which can use any login, provider or proxy that the agent can."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from typing import Any

from pytest_plugin_eval.grading.judge.calls import (
    Answer,
    CallSettings,
    Content,
    call_failure,
    raise_if_closed,
    refusal,
    too_late,
)
from pytest_plugin_eval.grading.judge.patience import Patience
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.binary import Claude
from pytest_plugin_eval.host.credentials import Credentials
from pytest_plugin_eval.host.debug_log import DebugLog
from pytest_plugin_eval.host.prices import unpriced_models
from pytest_plugin_eval.host.supervisor import Supervisor
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.rate_limits import TOO_MANY_REQUESTS, announced_wait
from pytest_plugin_eval.model.trace import Event, Tokens, is_model_turn, message_of, parse_event, parse_events
from pytest_plugin_eval.scripted.api import Reply, Request, ScriptedApi
from pytest_plugin_eval.scripted.script import say

_OBSERVING_SECONDS = 60


class ClaudeCaller:
    """Starts one Claude Code process for each call, from any thread. `name` is as `--model` takes it."""

    def __init__(
        self, claude: Claude, name: str, env: dict[str, str], retries: int, closed: threading.Event
    ) -> None:
        self._claude = claude
        self._name = name
        self._env = env
        self._retries = retries
        self._closed = closed
        self._running: set[Supervisor] = set()

    def close(self) -> None:
        """End the calls that are under way."""
        for supervisor in list(self._running):
            supervisor.cancel()

    def ask(
        self,
        model: str,
        credentials: Credentials,
        system: str,
        content: Content,
        seconds: float,
        patience: Patience,
    ) -> Answer:
        """Get an answer within `seconds`, retries included. `model` is the name for messages."""
        while True:
            waits_before = len(patience.waits)
            with Supervisor() as supervisor:
                env = self._env | credentials.configure(supervisor.folder)
                env["CLAUDE_CODE_MAX_RETRIES"] = str(self._retries)
                env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"  # no feature flags, as in a run
                events, errors = self._run(supervisor, system, content, env, seconds, patience)
            # Claude Code has one number of retries for all errors, so a rate limit gets more by asking again.
            is_limited = any(event.get("api_error_status") == TOO_MANY_REQUESTS for event in events)
            if not is_limited or patience.retries_are_set or len(patience.waits) == waits_before:
                break
        results = [event for event in events if event.get("type") == "result"]
        if not results:
            raise call_failure(None, errors or "claude ended without an answer")
        result = results[-1]
        return Answer(
            text=result.get("result") or "",
            cost_usd=None if unpriced_models(result) else result.get("total_cost_usd"),
            tokens=Tokens.of(result.get("usage", {})),
            model=next(
                (field_of(message_of(event), "model", str) for event in events if is_model_turn(event)), ""
            ),
            failure=_failure_in(events, result, model),
            is_cut=_is_cut(events, result),
        )

    def observe_settings(self, on_model: Callable[[str], object]) -> CallSettings:
        """See what Claude Code sends for this name, by letting it call a scripted model for free.

        Aliases and settings change with each release, so they cannot be written down here.
        `on_model` hears the model's name without the wait for Claude Code to be ended.
        """
        seen: list[Request] = []

        def respond(request: Request) -> Reply:
            seen.append(request)
            if request is seen[0]:
                on_model(request.body["model"])
            supervisor.cancel()  # all that is wanted has been seen
            return Reply(blocks=list(say("ok").blocks))

        with ScriptedApi(respond) as api, Supervisor() as supervisor:
            env = {**environment.for_scripted_model(self._env, api.url), "HOME": str(supervisor.folder)}
            env["CLAUDE_CODE_CERT_STORE"] = "bundled"  # it needs none, and the system's are slow to load
            self._run(
                supervisor,
                "Answer.",
                list(say("Hello.").blocks),
                env,
                _OBSERVING_SECONDS,
                Patience(lambda: None, retries_are_set=True),
            )
        if not seen:
            return CallSettings(model=self._name)
        request = seen[0].body
        body: dict[str, Any] = {}
        for key in ("temperature", "output_config"):
            if key in request:
                body[key] = request[key]
        # A model that Claude Code leaves thinking does so by default, and the reference sends it no setting.
        if request.get("thinking") == {"type": "disabled"}:
            body["thinking"] = request["thinking"]
        return CallSettings(
            model=request["model"],
            max_tokens=request["max_tokens"],
            body=body,
            headers=_version_headers(seen[0]),
        )

    def _run(
        self,
        supervisor: Supervisor,
        system: str,
        content: Content,
        env: dict[str, str],
        seconds: float,
        patience: Patience,
    ) -> tuple[list[Event], str]:
        """Run Claude Code on one message, without tools. Returns its events and its standard error."""
        system_file = supervisor.folder / "system.txt"
        system_file.write_text(system, "utf-8", "replace")
        log_file = supervisor.folder / DebugLog.FILE_NAME
        command = [str(self._claude.path), "-p", "--safe-mode", "--tools", "", "--no-session-persistence"]
        command += [f"--system-prompt-file={system_file}", f"--model={self._name}", "--verbose"]
        command += ["--input-format", "stream-json", "--output-format", "stream-json"]
        command += [f"--debug-file={log_file}", "--settings", json.dumps({"switchModelsOnFlag": False})]
        # Without `client_composed`, an `@path` in the evidence would attach a local file.
        message = {"type": "user", "client_composed": True, "message": {"role": "user", "content": content}}
        output = bytearray()
        log = DebugLog(log_file)
        waited_before = patience.seconds()
        is_out_of_patience = False

        def take(chunk: bytes) -> None:
            nonlocal is_out_of_patience
            line_start = output.rfind(b"\n") + 1
            output.extend(chunk)
            for line in output[line_start:].split(b"\n")[:-1]:
                wait = announced_wait(parse_event(bytes(line)) or {})
                if wait and not patience.accepts(wait):
                    is_out_of_patience = True
                    supervisor.cancel()
            check_log()

        def excused_seconds() -> float:
            check_log()
            return patience.seconds() - waited_before

        def check_log() -> None:
            # Only the log tells a spend limit, which no retry would mend, from a passing rate limit.
            log.read()
            if log.lasting_failure:
                supervisor.cancel()

        self._running.add(supervisor)
        try:
            raise_if_closed(self._closed)
            end = supervisor.run(
                command,
                cwd=supervisor.folder,
                env={**env, "DISABLE_AUTOUPDATER": "1", "MAX_THINKING_TOKENS": "0"},
                stdin=json.dumps(message).encode() + b"\n",
                timeout_seconds=seconds,
                on_output=take,
                excused_seconds=excused_seconds,
            )
        finally:
            self._running.discard(supervisor)
        if log.lasting_failure:
            cause = f"the judge's model failed: {log.lasting_failure}"
            raise NotMeasuredError(Ending.JUDGE_ERROR, cause, stops_suite=True)
        if is_out_of_patience:
            raise call_failure(TOO_MANY_REQUESTS, "the API's rate limit (status 429) did not ease in time")
        if end.timed_out:
            raise too_late(seconds)
        return parse_events(output.decode(errors="replace")), end.stderr


def _version_headers(request: Request) -> dict[str, str]:
    """The version and the betas of the API that the request's settings are written for."""
    headers = {"anthropic-version": request.headers["anthropic-version"]}
    betas = request.headers.get("anthropic-beta", "").split(",")
    features = ",".join(beta for beta in betas if not beta.startswith("claude-code-"))  # which we are not
    if features:
        headers["anthropic-beta"] = features
    return headers


def _is_cut(events: list[Event], result: Event) -> bool:
    """Claude Code asks the model to go on after a cut, and its result is then only the last part."""
    with_text = set()
    for message in map(message_of, filter(is_model_turn, events)):
        if any(field_of(block, "text", str) for block in field_of(message, "content", list)):
            with_text.add(message.get("id"))
    return len(with_text) > 1 or not result.get("stop_reason")


def _failure_in(events: list[Event], result: Event, model: str) -> NotMeasuredError | None:
    """Why the answer must not be used, if there is a reason."""
    for event in events:
        if event.get("subtype") in ("model_refusal_fallback", "model_refusal_no_fallback"):
            return refusal(model)
        # Claude Code handed the question to another model, which would be another judge.
        if event.get("subtype") == "model_fallback" and not result.get("is_error"):
            return call_failure(None, str(event.get("content")))
    if result.get("stop_reason") == "refusal":
        return refusal(model)
    if result.get("is_error"):
        message = str(result.get("result") or result.get("errors"))
        code = result.get("api_error_code") or result.get("api_error")
        return call_failure(result.get("api_error_status"), message, code)
    return None
