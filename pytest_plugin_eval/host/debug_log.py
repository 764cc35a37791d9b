"""Reads Claude Code's debug log, for the requests that its stream of events does not show.

Those are the requests of subagents, and its own: hooks that ask a model, compaction, WebFetch and
WebSearch. The log is no documented format, so `plugin-eval doctor` checks the lines that are read here.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pytest_plugin_eval.host.logged_waits import LoggedWaits
from pytest_plugin_eval.model.ending import NotMeasuredError, api_failure, is_too_long
from pytest_plugin_eval.model.pauses import is_stall

# Claude Code writes a message of several lines as one JSON string, so text in it cannot start a line.
_LINE = re.compile(r'(\d{4}-\d\d-\d\dT[\d:.]+Z) \[[A-Z]+\] "?(.*)')
_REQUEST = re.compile(r"\[API REQUEST\] (\S+) (?:\S+ )*?source=(\S+)")
_FOR_A_MESSAGE = re.compile(r"(/messages|/invoke[\w-]*|(?<!count-tokens):\w*[rR]awPredict)$")
_FIRST_BYTE = re.compile(r"\[API:timing\] first byte after (\d+)ms")
_FAILED_ATTEMPT = re.compile(r"API error \(attempt (\d+)/\d+\): (?:(?:\d+|undefined) )?(.*)")
_GIVEN_UP = re.compile(r"Error in API request: (.*)")
_ABORTED = "Request was aborted"
_CUT = re.compile(r"(Mid-stream|Stream) .* finalizing partial response")
_STALL = "[Stall] stream_idle_partial"
_NOT_STREAMING = "Error streaming, falling back to non-streaming mode"
_HOOK_ASKS_AGAIN = re.compile(r"Hooks: \S+ failed, (asking for|running the agent hook on) ")
_HOOK_UNANSWERED = re.compile(
    r"Hooks: (prompt hook \(\w+\) got no verdict in time|Prompt hook error: No assistant message)"
)
_AGENT_HOOK_GAVE_NOTHING = "Hooks: Agent hook did not return structured output"
_AGENT_HOOKS_VERDICT = "Hooks: Agent hook condition was "
_NO_LANGUAGE_SERVER = re.compile(r"LSP server (\S+) failed to start: (.{,200})")
_ERROR_CODE = re.compile(r'"error_code":\s*"(\w+)"')
_STATUS = re.compile(r"\d{3}\b")
_SECONDS_TO_ASK_AGAIN = 2  # a hook whose model failed turns to another at once

_MAIN = "sdk"
_ASKERS = {
    "hook_prompt": "a hook that asks a model",
    "hook_agent": "a hook that runs an agent",
    "compact": "compaction",
    "web_fetch_apply": "WebFetch",
    "web_search_tool": "WebSearch",
}


def is_of_main_agent(source: str) -> bool:
    return source == _MAIN or source.startswith("repl_main_thread")


def is_claude_codes_own(source: str) -> bool:
    """Whether it asks for an agent hook, a summary or a web tool. A prompt hook logs an empty answer."""
    return source in _ASKERS and source != "hook_prompt"


@dataclass(frozen=True, eq=False, kw_only=True)
class BegunAnswer:
    """An answer whose first byte has arrived."""

    asked_at: float
    began_at: float
    is_main: bool


@dataclass(frozen=True)
class _Request:
    source: str
    sent_at: float
    streams: bool

    @property
    def is_main(self) -> bool:
        return is_of_main_agent(self.source)

    @property
    def is_of_subagent(self) -> bool:
        return self.source.startswith("agent:")

    @property
    def asker(self) -> str:
        if self.is_of_subagent:
            return "a subagent"
        return _ASKERS.get(self.source, f"Claude Code's own request ({self.source})")


@dataclass(frozen=True)
class _SideFailure:
    """One of Claude Code's own requests got no answer, and the run went on without it."""

    failure: NotMeasuredError
    at: float
    of_a_hook: bool


class DebugLog:
    """What the debug log of one Claude Code process has told so far.

    Nothing is known until `read` is called. Each call takes in the lines that were written since the last
    one, so call it whenever the latest state is needed, and once more after the process has ended.
    """

    FILE_NAME = "debug.log"

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self._now = 0.0  # the time of the last line
        self._unanswered: list[_Request] = []
        self._retrying: dict[str, _Request] = {}  # by source, those that wait for another attempt
        self._suspects: list[_Request] = []  # those that the last error may belong to
        self._rate_limited: set[_Request] = set()
        self._next_streams = True
        self._side_failures: list[_SideFailure] = []
        self._last_source = ""
        self.own_answers_due = 0  # Claude Code's own requests, less those that may have ended in an error
        self.hook_verdicts = 0  # of agent hooks, which stop listening to their answer at that point
        self.lost_seconds = 0.0  # in long waits and retries that have ended, the main agent's aside
        self.rate_limit_waits = LoggedWaits()
        self.had_answer = False  # to any request
        self.subagent_was_answered = False
        self.answers: list[BegunAnswer] = []
        self.cut_answers = 0  # that ended in mid-stream, and of which a part was kept
        self.ever_stalled = False
        self.stalled_in_this_turn = False
        self.lasting_failure: NotMeasuredError | None = None  # no retry can mend it
        self.failed_language_servers: dict[str, str] = {}  # the cause, by name

    def read(self) -> None:
        try:
            file = self._path.open("rb")
        except OSError:  # not written yet
            return
        with file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                match = _LINE.match(line.decode(errors="replace"))
                if match:
                    self._now = datetime.fromisoformat(match[1]).timestamp()
                    self._see(match[2])

    def begin_exchange(self) -> None:
        """Forget how the last exchange's time was spent, and the requests that it had no more use for."""
        self._unanswered.clear()
        self._retrying.clear()
        self.lost_seconds = 0.0
        self.subagent_was_answered = False
        self.ever_stalled = self.stalled_in_this_turn = False

    def side_failure(self, *, run_has_ended: bool) -> NotMeasuredError | None:
        """The first of Claude Code's own requests that failed for good."""
        for each in self._side_failures:
            may_ask_again = each.of_a_hook and self._now - each.at < _SECONDS_TO_ASK_AGAIN
            if run_has_ended or not may_ask_again:
                return each.failure
        return None

    def longest_wait(self, now: float) -> tuple[str, float]:
        """Who, the main agent aside, has waited longest for a first byte, and for how many seconds."""
        for request in self._unanswered:
            if not request.is_main:
                return request.asker, now - request.sent_at
        return "", 0

    def retrying(self) -> str | None:
        """Who, the main agent aside, is between two attempts."""
        for request in self._retrying.values():
            if not request.is_main:
                return request.asker
        return None

    def _see(self, message: str) -> None:
        request = _REQUEST.match(message)
        first_byte = _FIRST_BYTE.match(message)
        failed_attempt = _FAILED_ATTEMPT.match(message)
        given_up = _GIVEN_UP.match(message)
        language_server = _NO_LANGUAGE_SERVER.match(message)
        if failed_attempt or message.startswith(_NOT_STREAMING) or (given_up and _ABORTED in message):
            self._see_error()
        if request:
            if _FOR_A_MESSAGE.search(request[1].partition("?")[0]):
                self._see_request(request[2])
        elif first_byte:
            self._see_first_byte(self._now - int(first_byte[1]) / 1000)
        elif failed_attempt:
            self._see_failed_attempt(int(failed_attempt[1]), failed_attempt[2])
        elif given_up:
            self._see_given_up(given_up[1])
        elif language_server:
            self.failed_language_servers[language_server[1]] = language_server[2]
        elif _CUT.match(message):
            self.cut_answers += 1
        elif message.startswith(_STALL):
            self.ever_stalled = self.stalled_in_this_turn = True
        elif message.startswith(_NOT_STREAMING):
            self._next_streams = False
        elif message.startswith("Hooks: "):
            self._see_hook(message)

    def _see_error(self) -> None:
        """The log does not say whose it is, so it excuses any request of Claude Code's own that is open."""
        sources = [self._last_source, *(each.source for each in self._unanswered if each.streams)]
        self.own_answers_due -= any(map(is_claude_codes_own, sources))

    def _see_request(self, source: str) -> None:
        self._last_source = source
        self.own_answers_due += is_claude_codes_own(source)
        # The answer to a request that does not stream is not logged. Asking again shows that it came.
        self._unanswered = [each for each in self._unanswered if each.streams or each.source != source]
        request = _Request(source, self._now, self._next_streams)
        self._unanswered.append(request)
        failed = self._retrying.pop(source, None)
        if failed and not (failed.is_main or failed in self._rate_limited):
            self.lost_seconds += self._now - failed.sent_at
        self.rate_limit_waits.see_request(self._now, source)
        self._next_streams = True
        if request.is_main:
            self.stalled_in_this_turn = False

    def _see_first_byte(self, sent_at: float) -> None:
        """Mark the request that was sent nearest to this time as answered. The log does not name it."""
        self.had_answer = True
        if self._unanswered:
            request = min(self._unanswered, key=lambda each: abs(each.sent_at - sent_at))
            self._unanswered.remove(request)
            self.subagent_was_answered |= request.is_of_subagent
            self.answers.append(BegunAnswer(asked_at=sent_at, began_at=self._now, is_main=request.is_main))
            if not request.is_main and is_stall(self._now - sent_at):
                self.lost_seconds += self._now - sent_at

    def _see_failed_attempt(self, attempt: int, error: str) -> None:
        """Mark the latest request as waiting for a retry. The log does not say which one failed."""
        self._suspects = list(self._unanswered)
        if self._unanswered:
            request = self._unanswered.pop()
            self._retrying[request.source] = request
            if error.startswith("429"):
                self._rate_limited.add(request)
        failure = _failure("the API refused a request", error)
        if failure.stops_suite and error.startswith("429"):  # Claude Code would retry it for minutes
            self.lasting_failure = failure
        elif error.startswith("429"):
            self.rate_limit_waits.see_refusal(self._now, attempt, [each.source for each in self._suspects])

    def _see_given_up(self, error: str) -> None:
        if error.startswith(("429", _ABORTED)):
            self.rate_limit_waits.see_given_up(self._now)
        if error.startswith(_ABORTED):
            self._suspects = list(self._unanswered)
            del self._unanswered[-1:]
        suspects, self._suspects = self._suspects, []
        if suspects:
            self._retrying.pop(suspects[-1].source, None)
        if is_too_long(error):  # what the model gathered, and no outage
            return
        # A failure of the main agent or a subagent is in the stream. In doubt, it was neither's.
        for request in reversed(suspects):
            if not (request.is_main or request.is_of_subagent):
                failure = _failure(f"{request.asker} got no answer from the API", error)
                self._side_failures.append(
                    _SideFailure(failure, self._now, request.source.startswith("hook_"))
                )
                return

    def _see_hook(self, message: str) -> None:
        self.hook_verdicts += message.startswith(_AGENT_HOOKS_VERDICT)
        if _HOOK_ASKS_AGAIN.match(message):
            for each in reversed(self._side_failures):
                if each.of_a_hook and self._now - each.at < _SECONDS_TO_ASK_AGAIN:
                    self._side_failures.remove(each)
                    break
            return
        # An agent hook whose time ran out says the same as one whose model answered nonsense.
        was_kept_waiting = self.stalled_in_this_turn or "hook_agent" in self._retrying
        gave_nothing = message.startswith(_AGENT_HOOK_GAVE_NOTHING) and was_kept_waiting
        if gave_nothing or _HOOK_UNANSWERED.match(message):
            failure = api_failure(None, "a hook that asks a model got no answer from the API in time")
            self._side_failures.append(_SideFailure(failure, self._now, of_a_hook=False))


def _failure(what: str, error: str) -> NotMeasuredError:
    """`error` is the API's status and body, or a connection error."""
    status = _STATUS.match(error)
    code = _ERROR_CODE.search(error)
    return api_failure(
        int(status[0]) if status else None,
        f"{what}: {error[:500]}",
        code=code[1] if code else None,
        model_is_shared=False,
    )
