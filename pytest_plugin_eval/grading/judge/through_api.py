"""Calls the judge's model with one HTTP request, which has the settings and headers of Claude Code's own.

The `anthropic` SDK would add nothing to that but over a second of imports and 50 MB.
"""

from __future__ import annotations

import functools
import json
import random
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from typing import TYPE_CHECKING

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
from pytest_plugin_eval.host.prices import load_prices, price_usd
from pytest_plugin_eval.model.ending import NotMeasuredError
from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.rate_limits import TOO_MANY_REQUESTS, Wait
from pytest_plugin_eval.model.trace import Tokens
from pytest_plugin_eval.threads import in_background

if TYPE_CHECKING:
    from httpx2 import Response

_DEFAULT_BASE_URL = "https://api.anthropic.com"


class NeedsClaudeCodeError(Exception):
    """No model was asked: the endpoint's certificate is not trusted here, or it redirects."""


class ApiCaller:
    """One client of the Messages API, for use from any thread."""

    def __init__(self, env: Mapping[str, str], retries: int, closed: threading.Event) -> None:
        import httpx2  # most sessions' workers never need it

        self._retries = retries
        self._closed = closed
        self._url = (env.get("ANTHROPIC_BASE_URL") or _DEFAULT_BASE_URL).rstrip("/") + "/v1/messages"
        self._users_headers = _users_headers(env)
        self._client = httpx2.Client(
            headers={"content-type": "application/json", "user-agent": "pytest-plugin-eval"},
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
            trust_env=False,  # no proxy that the agent does not use
        )

    def close(self) -> None:
        self._client.close()

    def ask(
        self,
        model: str,
        settings: CallSettings,
        system: str,
        content: Content,
        seconds: float,
        patience: Patience,
    ) -> Answer:
        """Get an answer within `seconds`, retries included. `model` is the name for prices and messages."""
        body = {
            "model": settings.model,
            "max_tokens": settings.max_tokens,
            "system": system,
            "messages": [{"role": "user", "content": content}],
            **settings.body,
        }
        send = functools.partial(self._post, settings.headers, json.dumps(body), seconds + 1)
        deadline = time.monotonic() + seconds
        # The client's own timeout covers only one read of one attempt, so we wait for another thread.
        future = in_background(functools.partial(self._with_retries, send, model, deadline, patience))
        load_prices()
        while not future.done():
            left = deadline + patience.seconds() - time.monotonic()
            if left <= 0:
                raise too_late(seconds)
            wait([future], left)
        return _answer_in(future.result(), model)

    def _post(self, headers: Mapping[str, str], body: str, seconds: float) -> Response | None:
        """Make one attempt. None if no response came."""
        import httpx2

        encoded = []
        for name, value in {**headers, **self._users_headers}.items():
            encoded.append((name.encode(errors="replace"), value.encode(errors="replace")))
        try:
            response = self._client.post(self._url, headers=encoded, content=body, timeout=seconds)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:  # its text may quote the key
            if _is_about_certificates(error):
                raise NeedsClaudeCodeError from None
            return None
        if response.is_redirect:
            raise NeedsClaudeCodeError
        return response

    def _with_retries(
        self, send: Callable[[], Response | None], model: str, deadline: float, patience: Patience
    ) -> Response:
        attempt = 0
        retries = 0  # those that count toward the bound
        while True:
            raise_if_closed(self._closed)
            response = send()
            if response is not None and response.is_success:
                return response
            failure = _failure_of(response, model)
            pause = _pause_seconds(response, attempt)
            is_limited = response is not None and response.status_code == TOO_MANY_REQUESTS
            if patience.retries_are_set or not is_limited:
                retries += 1
            if pause is None or failure.stops_suite or retries > self._retries:
                raise failure
            if is_limited:
                now = time.time()
                has_time = patience.accepts(Wait(now, now + pause))
            else:
                has_time = time.monotonic() + pause < deadline + patience.seconds()
            if not has_time:
                raise failure
            self._closed.wait(pause)
            attempt += 1


def _users_headers(env: Mapping[str, str]) -> dict[str, str]:
    """The key, the token and the custom headers, as Claude Code sends them."""
    headers = {}
    key = env.get("ANTHROPIC_API_KEY", "").strip()
    if key:
        headers["x-api-key"] = key
    token = env.get("ANTHROPIC_AUTH_TOKEN", "").strip()
    if token:
        headers["authorization"] = f"Bearer {token}"
    for line in env.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines():
        name, colon, value = line.partition(":")
        if colon:
            headers[name.strip().lower()] = value.strip()
    return headers


def _json_in(response: Response) -> object:
    try:
        return response.json()
    except ValueError:
        return None


def _answer_in(response: Response, model: str) -> Answer:
    message = _json_in(response)
    if not isinstance(message, dict) or not isinstance(message.get("content"), list):
        raise call_failure(None, "the endpoint's answer was no message; check ANTHROPIC_BASE_URL")
    text = ""
    for block in message["content"]:
        if field_of(block, "type", str) == "text":
            text += field_of(block, "text", str)
    tokens = Tokens.of(field_of(message, "usage", dict))
    failure = None
    if message.get("stop_reason") == "refusal":
        failure = refusal(model)
    return Answer(
        text=text,
        cost_usd=price_usd(model, tokens),
        tokens=tokens,
        model=field_of(message, "model", str),
        is_cut=message.get("stop_reason", "") in ("max_tokens", None, ""),
        failure=failure,
    )


def _pause_seconds(response: Response | None, attempt: int) -> float | None:
    """How long to wait before trying again. None for an error that another attempt would meet too."""
    backoff = 0.5 * (1 << min(attempt, 4)) * random.uniform(0.75, 1)
    if response is None:
        return backoff
    if response.status_code < 500 and response.status_code not in (408, 409, 429):
        return None
    asked_for = response.headers.get("retry-after", "")
    if asked_for.isdecimal():
        return max(backoff, float(asked_for))
    return backoff


def _is_about_certificates(error: BaseException) -> bool:
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    return cause is not None


def _failure_of(response: Response | None, model: str) -> NotMeasuredError:
    if response is None:
        return call_failure(None, f"{model}: the connection failed")
    details = field_of(field_of(_json_in(response), "error", dict), "details", dict)
    return call_failure(
        response.status_code,
        f"{model}: {response.status_code} {response.text.strip()}",
        field_of(details, "error_code", str) or None,
    )
