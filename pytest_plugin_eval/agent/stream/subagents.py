"""How a run's subagents ended, and what they used.

The stream says that a subagent failed, but not always why, and it leaves out its last message. The
transcript that Claude Code keeps of each subagent has both.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from pytest_plugin_eval.agent.stream.usage import MessageUsage
from pytest_plugin_eval.model.ending import (
    MALFORMED_CALLS,
    Ending,
    NotMeasuredError,
    api_failure,
    is_same_model,
    is_too_long,
)
from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.trace import Event, is_model_turn, message_of, parse_event

_STATUS = re.compile(r"HTTP (\d{3})")
_FAMILY = re.compile(r"claude-(?:[\d.-]+-)?([a-z]+)")
_OUTAGE = re.compile(r"error type (server_error|rate_limit|authentication_failed|billing_error)\b")


class Subagents:
    """Hears the stream's task events during a run. `read_transcripts` follows when the run has ended."""

    def __init__(self, config: Path) -> None:
        self._config = config
        self._started: set[str] = set()
        self._in_foreground: set[str] = set()
        self._failed: dict[str, Event] = {}  # the notification, by task
        self._last_errors: dict[str, Event] = {}  # by task
        self.running: set[str] = set()
        self.messages: dict[str, MessageUsage] = {}  # by id
        self._completed: set[str] = set()
        self._unanswered: set[str] = set()  # the tasks whose last request got no content
        self._switched_to: str | None = None  # a model that took over after a refusal
        self._answered_by: dict[str, dict[str, None]] = {}  # in order, by the model that was asked for

    def see_start(self, event: Event) -> None:
        if event.get("task_type") == "local_agent":  # a command in the background is a task too
            self._started.add(str(event.get("task_id")))
            self.running.add(str(event.get("task_id")))
            if event.get("is_backgrounded") is False:
                self._in_foreground.add(str(event.get("task_id")))

    def is_forwarded_text(self, event: Event) -> bool:
        """Whether it is a subagent's text or thinking that a plain `claude -p` would not have given."""
        if event.get("type") != "assistant" or field_of(event, "agent_id", str) not in self._in_foreground:
            return False
        blocks = field_of(message_of(event), "content", list)
        return not any(field_of(block, "type", str) == "tool_use" for block in blocks)

    def see_end(self, event: Event) -> NotMeasuredError | None:
        """The outage that ended the subagent, if the event alone shows one."""
        task = str(event.get("task_id"))
        self.running.discard(task)
        if event.get("status") == "completed":
            self._completed.add(task)
        if task not in self._started or event.get("status") != "failed":
            return None
        self._failed[task] = event
        # Claude Code writes `failure`. The `summary` beside it may be the model's own words.
        if _OUTAGE.match(field_of(event.get("failure"), "details", str)):
            return _outage(event, {})
        return None

    def read_transcripts(self) -> None:
        if not self._started:
            return
        for task, path in self._transcripts():
            self._read(path, task)

    def _transcripts(self) -> Iterator[tuple[str, Path]]:
        for path in self._config.glob("projects/*/*/subagents/**/agent-*.jsonl"):
            yield path.stem.removeprefix("agent-"), path

    def outage(self) -> NotMeasuredError | None:
        """A subagent that failed, unless its transcript shows that the model itself was the cause."""
        for task, notification in self._failed.items():
            error = self._last_errors.get(task, {})
            if not _is_the_models_doing(error):
                return _outage(notification, error)
        return None

    @property
    def one_ended_without_content(self) -> bool:
        return bool((self._unanswered & self._completed) - self.running)

    def other_model(self, main_model: str | None, answered_main_agent: Sequence[str]) -> str | None:
        """A model that answered a subagent in place of the one that had answered to that name."""
        for asked, models in self._answered_by.items():
            first = next(iter(models))
            if asked == main_model and answered_main_agent:
                first = answered_main_agent[0]
            elif _is_another_family(asked, first):  # a gateway may have names of its own for the same model
                return first
            for model in models:
                if not is_same_model(first, model):
                    return model
        return self._switched_to

    def _read(self, path: Path, task: str) -> None:
        model_before = None
        was_refused = awaits_answer = False
        for entry in _entries(path):
            was_refused |= bool(entry.get("refusalRetry"))
            message = message_of(entry)
            if entry.get("type") == "api-request":
                awaits_answer |= field_of(entry, "querySource", str).startswith("agent:")
            elif entry.get("type") == "assistant":
                awaits_answer = False
                self._unanswered.discard(task)
            elif awaits_answer and entry.get("ownNote"):  # Claude Code asks again, for something visible
                self._unanswered.add(task)
            if entry.get("type") == "assistant" and (entry.get("error") or entry.get("apiError")):
                self._last_errors[task] = entry
            elif is_model_turn(entry):
                used = MessageUsage.of(message)
                used.written_at = _time_of(entry) or used.written_at
                self.messages[str(message.get("id"))] = used
                if was_refused and model_before not in (None, used.model):
                    self._switched_to = used.model
                if "requestedModel" in entry:
                    self._answered_by.setdefault(str(entry["requestedModel"]), {})[used.model] = None
                model_before = used.model


def _is_another_family(asked: str, answered: str) -> bool:
    families = [_FAMILY.search(name) for name in (asked, answered)]
    return len({found[1] for found in families if found}) > 1


def _entries(path: Path) -> Iterator[Event]:
    with path.open("rb") as file:
        for line in file:
            entry = parse_event(line)
            if entry is not None:
                yield entry


def _time_of(entry: Event) -> float | None:
    try:
        return datetime.fromisoformat(field_of(entry, "timestamp", str)).timestamp()
    except ValueError:
        return None


def _is_the_models_doing(error: Event) -> bool:
    """It wrote too much, read too much, garbled its calls, or refused."""
    return (
        error.get("error") == "max_output_tokens"
        or error.get("apiError") == MALFORMED_CALLS
        or message_of(error).get("stop_reason") == "refusal"
        or is_too_long(field_of(error, "errorDetails", str))
        or "context_full" in field_of(error, "apiErrorParams", dict)
    )


def _outage(notification: Event, error: Event) -> NotMeasuredError:
    failure = field_of(notification, "failure", dict)
    status = field_of(error, "apiErrorStatus", int) or None
    named = _STATUS.search(field_of(failure, "details", str))
    if named:
        status = int(named[1])
    said = field_of(failure, "message", str) or _text_of(error)
    if not said:
        return NotMeasuredError(Ending.API_ERROR, "a subagent failed, and Claude Code does not say why")
    code = field_of(error, "apiErrorCode", str) or field_of(error, "apiError", str)
    return api_failure(status, f"a subagent failed: {said[:1000]}", code=code, model_is_shared=False)


def _text_of(error: Event) -> str:
    return " ".join(field_of(block, "text", str) for block in field_of(message_of(error), "content", list))
