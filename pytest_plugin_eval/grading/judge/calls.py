"""What both ways of calling the judge's model share: the settings of a call, its answer and its failures."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from typing import Any

from pytest_plugin_eval.model.ending import Ending, NotMeasuredError, api_failure
from pytest_plugin_eval.model.trace import Tokens

Content = list[dict[str, Any]]  # a user message, as blocks of the Messages API


@dataclass(frozen=True, kw_only=True)
class CallSettings:
    """How Claude Code calls a model when thinking is not asked for, as it does for the reference's judge."""

    model: str
    max_tokens: int = 8192
    body: dict[str, Any] = field(default_factory=dict)  # thinking, temperature and effort
    headers: dict[str, str] = field(default_factory=lambda: {"anthropic-version": "2023-06-01"})


@dataclass(frozen=True, kw_only=True)
class Answer:
    """What one call to the model gave, and what it cost."""

    text: str
    cost_usd: float | None
    tokens: Tokens
    model: str = ""  # as the API names it
    is_cut: bool = False  # at `max_tokens`, or with no stop reason
    failure: NotMeasuredError | None = None  # the call was paid for, but its text must not be used
    waited_seconds: float = 0.0  # on the rate limit


def raise_if_closed(closed: threading.Event) -> None:
    """Keep a call from starting once the session has ended."""
    if closed.is_set():
        raise NotMeasuredError(Ending.INTERRUPTED, "interrupted")


def call_failure(status: int | None, message: str, code: str | None = None) -> NotMeasuredError:
    message = f"the judge's model failed: {message[:500]}"
    return api_failure(status, message, outage=Ending.JUDGE_ERROR, code=code)


def refusal(model: str) -> NotMeasuredError:
    """The failure for a model that refused. It is no outage: other cases may well be judged."""
    message = f"the judge's model, {model}, refused to answer; try another --eval-judge-model"
    return NotMeasuredError(Ending.BROKEN, message)


def too_late(seconds: float) -> NotMeasuredError:
    return call_failure(None, f"no answer within {seconds:g}s")
