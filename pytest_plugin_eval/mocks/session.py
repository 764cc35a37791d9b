"""The mocks of one run: what they answer, and what they remember."""

from __future__ import annotations

import contextlib
import functools
import importlib
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, Self

from pytest_plugin_eval.errors import UserError, shown_path
from pytest_plugin_eval.host.garbage import without_collecting_garbage
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.mocks import agent_mocks, recordings
from pytest_plugin_eval.mocks.expect import violation
from pytest_plugin_eval.mocks.files import Mock
from pytest_plugin_eval.mocks.mock_set import MockServer, MockSet
from pytest_plugin_eval.mocks.programs.files import PROGRAMS_FOLDER
from pytest_plugin_eval.mocks.programs.session import ProgramSession
from pytest_plugin_eval.mocks.recordings import Answer, AnsweredCall, Recording
from pytest_plugin_eval.mocks.template import TemplateError, render
from pytest_plugin_eval.mocks.values import well_formed
from pytest_plugin_eval.model import pauses
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.run import MockCall

AGENT_CALLS_PER_TURN = 4
_OVER = ("the run is over", True)


class MockSession:
    """Serves the mocks of one run, and records the calls to them.

    Entering its context opens the servers and sets `config`, which Claude Code needs to find them. Each
    call is then answered on a thread of its own. The first abort or failure is kept in `aborted` or
    `failure`, and calls `stop` to kill the run; later calls get no answer. Leaving the context closes the
    servers. After that `stop` is never called, and `calls`, `summary` and `recordings` are final.

    `ask(system, user, full tool name)` makes one model call and returns its text and cost. Stand-in programs
    are put in the run's `folder`. Their calls join `calls`, which is in order and may be read at any time.
    """

    def __init__(
        self,
        mock_set: MockSet,
        *,
        max_turns: int,
        ask: Callable[[str, str, str], tuple[str, float]],
        model: str | None,
        stop: Callable[[], None],
        folder: RunFolder | None = None,
    ) -> None:
        self.config: dict[str, Any] | None = None  # stays None when no server is mocked
        self.calls: list[MockCall] = []
        self.aborted: dict[str, str] | None = None
        self.failure: NotMeasuredError | UserError | None = None
        self.cost_usd = 0.0
        self._mock_set = mock_set
        self._budget = AGENT_CALLS_PER_TURN * max_turns
        self._ask = ask
        self._model = model
        self._stop = stop
        self._history: dict[str, list[AnsweredCall]] = {server.name: [] for server in mock_set.servers}
        # An answer depends on the ones before it, so each server's agent takes one call at a time.
        self._turns = {server.name: threading.Lock() for server in mock_set.servers}
        self._asking_since: dict[str, float] = {}
        self.waits: list[float] = []  # the seconds that each answer of an agent mock's model took
        self._recordings: list[Recording] = []
        self._agent_calls = 0
        self._hits = 0  # calls that a recording answered
        self._misses = 0
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._serving = contextlib.ExitStack()
        self._programs: ProgramSession | None = None
        if mock_set.programs and folder is not None:
            self._programs = ProgramSession(
                mock_set.programs,
                folder,
                calls=self.calls,
                lock=self._lock,
                abort=self._abort_by_program,
                fail=self._end_with,
            )

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as opened:
            if self._mock_set.servers:
                self.config = opened.enter_context(self._serve_tools())
            if self._programs:
                opened.enter_context(self._programs)
            self._serving = opened.pop_all()
        self._opened_at = time.monotonic()
        return self

    def _serve_tools(self) -> contextlib.AbstractContextManager[dict[str, Any]]:
        _import_serving()
        from pytest_plugin_eval.mocks import serving

        endpoints = [
            serving.Endpoint(server=server, call=functools.partial(self._call, server))
            for server in self._mock_set.servers
        ]
        return serving.serve(endpoints)

    def __exit__(self, exception_type: object, *exc_info: object) -> None:
        self._serving.close()
        with self._lock:
            now = time.monotonic()
            waited = now - min(self._asking_since.values(), default=now)
            # A run that ended while it waited long for our model has not used up a time limit of its own.
            waited_long = waited > min(pauses.LONGEST_PAUSE_SECONDS, (now - self._opened_at) / 2)
            if waited_long and not (self._is_over or exception_type):
                message = f"an agent mock's model had not answered after {waited:.0f} s"
                self.failure = NotMeasuredError(Ending.API_ERROR, message)
            self._closed.set()

    def summary(self, called: Iterable[str] = ()) -> dict[str, Any] | None:
        """The run's `mocks` in the JSON result. For `called`, see `MockSet.idle_summary`."""
        summary = self._mock_set.idle_summary(called)
        if summary:
            summary["calls"] |= {
                "total": len(self.calls),
                "errors": sum(call.is_error for call in self.calls),
                "costUsd": self.cost_usd,
                "replay": {"hits": self._hits, "misses": self._misses},
            }
        if summary and self._programs:
            summary["calls"]["unmocked"] += self._programs.unmatched_counts()
            summary["warnings"] += self._programs.warnings()
        return summary

    def recordings(self) -> list[Recording]:
        """The answers that a model gave in this run."""
        return list(self._recordings)

    @property
    def _is_over(self) -> bool:
        return bool(self.aborted or self.failure) or self._closed.is_set()

    def _call(self, server: MockServer, tool: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        """Answer one call. Returns the result's text, and whether it is an error."""
        mock = server.mocks[tool]
        try:
            answer = self._answer(server, mock, tool, arguments)
        except Exception as error:  # whatever went wrong, the agent must not take it for the tool's result
            self._fail(error, mock)
        else:
            result = self._deliver(server, tool, arguments, answer)
            if result is not None:
                return result
        # Killing takes a moment, in which any reply would buy the model another turn.
        self._closed.wait()
        return _OVER

    def _deliver(
        self, server: MockServer, tool: str, arguments: dict[str, Any], answer: Answer
    ) -> tuple[str, bool] | None:
        """Record the call and return its result. None if the run is over, or ends with this call."""
        aborts = answer.verdict == "abort"
        is_error = answer.verdict == "tool_error"
        output = "" if aborts else well_formed(answer.output)
        with self._lock:
            if self._is_over:
                return None
            call = MockCall(tool=server.full_name(tool), input=arguments, output=output, is_error=is_error)
            self.calls.append(call)
            if not aborts:
                return output, is_error
            reason = well_formed(" ".join(answer.output.split()))
            self.aborted = {"server": server.name, "tool": tool, "reason": reason}
            self._stop()
        return None

    def _fail(self, error: Exception, mock: Mock) -> None:
        if not isinstance(error, NotMeasuredError | UserError):
            error = UserError(f"{shown_path(mock.path)} could not answer: {error!r}")
        self._end_with(error)

    def _abort_by_program(self, program: str, reason: str) -> None:
        with self._lock:
            if not self._is_over:
                self.aborted = {"server": PROGRAMS_FOLDER, "tool": program, "reason": reason}
                self._stop()

    def _end_with(self, error: NotMeasuredError | UserError) -> None:
        with self._lock:
            if not self._is_over:
                self.failure = error
                self._stop()

    def _answer(self, server: MockServer, mock: Mock, tool: str, arguments: dict[str, Any]) -> Answer:
        reason = violation(mock.guards, arguments)
        if reason:
            return Answer("abort", reason)
        if mock.type == "agent":
            with self._turns[server.name]:
                answer = self._agent_answer(server, mock, tool, arguments)
                self._history[server.name].append(AnsweredCall(tool=tool, input=arguments, answer=answer))
                return answer
        try:
            text = render(mock.body, arguments, mock.path.parent)
        except TemplateError as error:
            return Answer("tool_error", str(error))
        if mock.error:
            return Answer("tool_error", text)
        return Answer("ok", text)

    def _agent_answer(self, server: MockServer, mock: Mock, tool: str, arguments: dict[str, Any]) -> Answer:
        """Answer for an agent mock: from a recording if there is one, and otherwise by asking the model."""
        with self._lock:
            self._agent_calls += 1
            if self._agent_calls > self._budget or self._is_over:
                limit = f"{self._budget} calls ({AGENT_CALLS_PER_TURN} × max_turns)"
                return Answer("abort", f"the run went over the agent mocks' budget of {limit}")
        try:
            instructions = render(mock.body, arguments, mock.path.parent)
        except TemplateError as error:
            self._count(hit=False)
            return Answer("tool_error", str(error))
        history = self._history[server.name]
        path = recordings.replay_path(mock, tool, arguments, instructions, history)
        answer = recordings.replayed(path)
        self._count(hit=answer is not None)
        if answer is None:
            system = agent_mocks.system_prompt(server.name, instructions, mock.abort_when)
            reply = self._ask_model(server, tool, system, agent_mocks.call_prompt(tool, arguments, history))
            answer = agent_mocks.read_reply(reply, may_abort=mock.abort_when is not None)
            self._recordings.append(recordings.record(path, arguments, answer, self._model))
        return answer

    def _ask_model(self, server: MockServer, tool: str, system: str, user: str) -> str:
        cost = 0.0
        with self._lock:
            self._asking_since[server.name] = time.monotonic()
        try:
            reply, cost = self._ask(well_formed(system), well_formed(user), server.full_name(tool))
            return reply
        finally:
            with self._lock:
                self.cost_usd += cost
                self.waits.append(time.monotonic() - self._asking_since.pop(server.name))

    def _count(self, *, hit: bool) -> None:
        with self._lock:
            self._hits += hit
            self._misses += not hit


@functools.cache
def _import_serving() -> None:
    """It takes a second, and a third longer if the collector scans its modules."""
    with without_collecting_garbage():
        importlib.import_module("pytest_plugin_eval.mocks.serving")
