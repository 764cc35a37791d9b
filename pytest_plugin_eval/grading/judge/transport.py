"""One model call without tools, for the judge and for agent mocks, by the quickest way that works."""

from __future__ import annotations

import functools
import re
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from typing import Any

from pytest_plugin_eval.grading.judge.calls import Answer, Content
from pytest_plugin_eval.grading.judge.patience import Patience
from pytest_plugin_eval.grading.judge.through_api import ApiCaller, NeedsClaudeCodeError
from pytest_plugin_eval.grading.judge.through_claude import ClaudeCaller
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.binary import Claude
from pytest_plugin_eval.host.credentials import NO_CREDENTIALS, Credentials
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.threads import in_background

__all__ = ["DEFAULT_MODEL", "Answer", "JudgeModel"]

DEFAULT_MODEL = "haiku"
_DEFAULT_RETRIES = 4
# Claude Code has rules of its own for these, so it makes the call itself rather than be imitated.
_SPECIAL_ROUTE = re.compile(r"(?i:(HTTPS?|ALL)_PROXY)|CLAUDE_CODE_CLIENT_CERT|ANTHROPIC_UNIX_SOCKET")


class JudgeModel:
    """Asks the judge's model, from any thread.

    With a key or token and a direct connection it sends the request itself, which saves a process.
    A login, a cloud provider, a proxy or a private certificate needs `claude -p`, as the agent uses.

    On construction it starts to find out, in the background, which model the name stands for.
    After `close`, no further call starts.
    """

    def __init__(
        self,
        claude: Claude,
        credentials: Credentials | None,
        name: str | None,
        on_refusal: Callable[[], object] = lambda: None,
    ) -> None:
        """`on_refusal` hears of each 429 that is waited out."""
        self._on_refusal = on_refusal
        self._credentials = credentials
        self._env = environment.inherited()
        self._name = name or DEFAULT_MODEL
        self._retries = environment.max_retries(self._env, _DEFAULT_RETRIES)
        self._closed = threading.Event()
        self._lock = threading.Lock()
        has_special_route = any(_SPECIAL_ROUTE.fullmatch(name) for name, value in self._env.items() if value)
        self._is_direct = bool(credentials and credentials.is_plain_key) and not has_special_route
        self._api: Future[ApiCaller] | None = None
        self._claude = ClaudeCaller(claude, self._name, self._env, self._retries, self._closed)
        self._seen_model: Future[str] = Future()
        self._settings = in_background(
            functools.partial(self._claude.observe_settings, self._seen_model.set_result)
        )

    @property
    def model(self) -> str:
        """The model that the name stands for in this Claude Code."""
        if self._name.startswith("claude-") and "[" not in self._name:
            return self._name
        either: list[Future[Any]] = [self._seen_model, self._settings]
        wait(either, return_when=FIRST_COMPLETED)
        if self._seen_model.done():
            return self._seen_model.result()
        return self._settings.result().model

    def warm_up(self) -> None:
        """Make the HTTP client while the first agents work."""
        with self._lock:
            if self._api is None and self._is_direct:
                self._api = in_background(
                    functools.partial(ApiCaller, self._env, self._retries, self._closed)
                )

    def close(self) -> None:
        self._closed.set()
        self._claude.close()
        if self._api and self._api.done():
            self._api.result().close()

    def ask(self, system: str, content: Content, deadline_seconds: float) -> Answer:
        """Make one call. Raises `NotMeasuredError` if there is no answer by the deadline.

        Time spent waiting on the rate limit is added to the deadline.
        """
        patience = Patience(self._on_refusal, retries_are_set="CLAUDE_CODE_MAX_RETRIES" in self._env)
        answer = self._ask(system, content, deadline_seconds, patience)
        return replace(answer, waited_seconds=patience.seconds())

    def _ask(self, system: str, content: Content, deadline_seconds: float, patience: Patience) -> Answer:
        if self._credentials is None:
            raise NotMeasuredError(Ending.AUTH_FAILED, NO_CREDENTIALS, stops_suite=True)
        self.warm_up()
        settings = self._settings.result()  # our own start-up does not count against the deadline
        if self._api and self._is_direct:
            try:
                return self._api.result().ask(
                    self.model, settings, system, content, deadline_seconds, patience
                )
            except NeedsClaudeCodeError:
                self._is_direct = False  # it has rules of its own, such as NODE_EXTRA_CA_CERTS
        return self._claude.ask(self.model, self._credentials, system, content, deadline_seconds, patience)
