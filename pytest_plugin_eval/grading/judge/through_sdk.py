"""Calls the judge's model with the Anthropic SDK. That takes seconds to import, so it is imported late."""

from __future__ import annotations

import functools
import importlib
import random
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from typing import TYPE_CHECKING, Any

from pytest_plugin_eval.grading.judge.calls import (
    Answer,
    CallSettings,
    call_failure,
    raise_if_closed,
    refusal,
    too_late,
)
from pytest_plugin_eval.grading.judge.patience import Patience
from pytest_plugin_eval.host.garbage import without_collecting_garbage
from pytest_plugin_eval.host.prices import price_usd
from pytest_plugin_eval.model.ending import NotMeasuredError
from pytest_plugin_eval.model.rate_limits import TOO_MANY_REQUESTS, Wait
from pytest_plugin_eval.model.trace import Tokens
from pytest_plugin_eval.threads import in_background

if TYPE_CHECKING:
    import anthropic


class UntrustedCertificateError(Exception):
    """The SDK could not open a secure connection, so nothing was sent."""


class SdkCaller:
    """One client of the Messages API, for use from any thread."""

    def __init__(self, env: Mapping[str, str], retries: int, closed: threading.Event) -> None:
        _import_sdk()
        import anthropic

        self._retries = retries
        self._closed = closed
        self._client = anthropic.Anthropic(
            api_key=env.get("ANTHROPIC_API_KEY", "").strip() or None,
            auth_token=env.get("ANTHROPIC_AUTH_TOKEN", "").strip() or None,
            base_url=env.get("ANTHROPIC_BASE_URL") or None,
            default_headers=_custom_headers(env),
            http_client=anthropic.DefaultHttpxClient(trust_env=False),  # no proxy that the agent does not use
            max_retries=0,  # its own would go on after the deadline, paid for and not counted
        )

    def close(self) -> None:
        self._client.close()

    def ask(
        self,
        model: str,
        settings: CallSettings,
        system: str,
        content: list[Any],
        seconds: float,
        patience: Patience,
    ) -> Answer:
        """Get an answer within `seconds`, retries included. `model` is the name for prices and messages."""
        # The SDK's own timeout covers only one read of one attempt, so we wait for another thread.
        client = self._client.with_options(timeout=seconds + 1)
        deadline = time.monotonic() + seconds

        def send() -> anthropic.types.Message:
            return client.messages.create(
                model=settings.model,
                max_tokens=settings.max_tokens,
                system=system,
                messages=[{"role": "user", "content": content}],
                extra_body=settings.body,
            )

        future = in_background(functools.partial(self._with_retries, send, model, deadline, patience))
        while not future.done():
            left = deadline + patience.seconds() - time.monotonic()
            if left <= 0:
                raise too_late(seconds)
            wait([future], left)
        return _answer_in(future.result(), model)

    def _with_retries(
        self, send: Callable[[], object], model: str, deadline: float, patience: Patience
    ) -> object:
        import anthropic

        attempt = 0
        retries = 0  # those that count toward the bound
        while True:
            raise_if_closed(self._closed)
            try:
                return send()
            except anthropic.APIError as error:
                if _is_about_certificates(error):
                    raise UntrustedCertificateError from None
                pause = _pause_seconds(error, attempt)
                is_limited = getattr(error, "status_code", None) == TOO_MANY_REQUESTS
                if patience.retries_are_set or not is_limited:
                    retries += 1
                if pause is None or retries > self._retries:
                    raise _failure_of(error, model) from None
                if is_limited:
                    now = time.time()
                    has_time = patience.accepts(Wait(now, now + pause))
                else:
                    has_time = time.monotonic() + pause < deadline + patience.seconds()
                if not has_time:
                    raise _failure_of(error, model) from None
            self._closed.wait(pause)
            attempt += 1


@functools.cache
def _import_sdk() -> None:
    """It has thousands of modules, which the collector would scan while they load and again at exit."""
    with without_collecting_garbage():
        importlib.import_module("anthropic.resources.messages")


def _custom_headers(env: Mapping[str, str]) -> dict[str, str]:
    headers = {}
    for line in env.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines():
        name, colon, value = line.partition(":")
        if colon:
            headers[name.strip()] = value.strip()
    return headers


def _answer_in(message: object, model: str) -> Answer:
    import anthropic

    if not isinstance(message, anthropic.types.Message) or message.content is None:
        raise call_failure(None, "the endpoint's answer was no message; check ANTHROPIC_BASE_URL")
    tokens = Tokens.of(message.usage.model_dump() if message.usage else {})
    text = "".join(block.text for block in message.content if block.type == "text")
    failure = None
    if message.stop_reason == "refusal":
        failure = refusal(model)
    return Answer(text=text, cost_usd=price_usd(model, tokens), tokens=tokens, failure=failure)


def _pause_seconds(error: anthropic.APIError, attempt: int) -> float | None:
    """How long to wait before trying again. None for an error that another attempt would meet too."""
    import anthropic

    backoff = 0.5 * (1 << min(attempt, 4)) * random.uniform(0.75, 1)
    if isinstance(error, anthropic.APIConnectionError):
        return backoff
    if not isinstance(error, anthropic.APIStatusError):
        return None
    may_pass = error.status_code >= 500 or error.status_code in (408, 409, 429)
    if not may_pass or _failure_of(error, "").stops_suite:
        return None
    asked_for = error.response.headers.get("retry-after", "")
    if asked_for.isdecimal():
        return max(backoff, int(asked_for))
    return backoff


def _is_about_certificates(error: BaseException) -> bool:
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    return cause is not None


def _failure_of(error: anthropic.APIError, model: str) -> NotMeasuredError:
    code: Any = error.body
    for key in ("error", "details", "error_code"):
        code = code.get(key) if isinstance(code, dict) else None
    return call_failure(getattr(error, "status_code", None), f"{model}: {error.message}", code)
