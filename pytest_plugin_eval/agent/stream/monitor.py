"""Follows a run's events as they come, and stops the run when going on would waste money."""

from __future__ import annotations

import re
import time
from collections.abc import Callable

from pytest_plugin_eval.agent.inputs.frame import (
    effort_not_sent,
    frame_of,
    may_change_model,
    with_token_count,
)
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.stream.answers import Answers
from pytest_plugin_eval.agent.stream.api_waits import ApiWaits
from pytest_plugin_eval.agent.stream.hook_outcomes import HOOK_EVENTS, STARTING_HOOKS, HookOutcomes
from pytest_plugin_eval.agent.stream.lost_commands import LostCommands
from pytest_plugin_eval.agent.stream.rate_limit_waits import Pacing, RateLimitWaits
from pytest_plugin_eval.agent.stream.routing_choice import RoutingChoice
from pytest_plugin_eval.agent.stream.services import Services
from pytest_plugin_eval.agent.stream.session_start import gained_tools, late_server, start_problem
from pytest_plugin_eval.agent.stream.silences import Silences
from pytest_plugin_eval.agent.stream.subagents import Subagents
from pytest_plugin_eval.agent.stream.typed_commands import TypedCommands
from pytest_plugin_eval.agent.stream.usage import Usage
from pytest_plugin_eval.agent.stream.work import Work
from pytest_plugin_eval.host.api_bodies import ApiBodies
from pytest_plugin_eval.host.debug_log import DebugLog
from pytest_plugin_eval.host.disk import Disk
from pytest_plugin_eval.host.prices import unpriced_models
from pytest_plugin_eval.host.processor_waits import ProcessorWaits, descendants
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.host.tcp import connections_of
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError, another_model_answered, is_same_model
from pytest_plugin_eval.model.event_fields import field_of, figure_of, kind_of
from pytest_plugin_eval.model.frame import Frame
from pytest_plugin_eval.model.pauses import SHARE_OF_A_LIMIT_THAT_MAY_BE_LOST
from pytest_plugin_eval.model.rate_limits import Wait, announced_wait, seconds_waited
from pytest_plugin_eval.model.trace import (
    Event,
    is_model_turn,
    parse_event,
)

MAX_TRACE_BYTES = 128 << 20
# With these, Claude Code and we take turns in a conversation. They say nothing about the run.
_TURN_TAKING = ("control_request", "control_response", "control_cancel_request", "command_lifecycle")
_ONLY_WHEN_STREAMING = re.compile(r',"begun_message_ids":\[[^]]*]')


class StreamMonitor:
    """What is known about one run.

    `feed` takes Claude Code's output and hands each event to the parts that want it. `close` follows
    as soon as the process has ended. `conclusion.conclude` then decides the ending from those parts.

    In a conversation, `listener` is given each event too. The ending is decided after each exchange,
    and `begin_exchange` then forgets what belongs to that one alone.
    """

    def __init__(
        self,
        job: Job,
        folder: RunFolder,
        stop: Callable[[], None],
        *,
        retries_are_set: bool,
        pacing: Pacing | None = None,
        supervisor: int | None = None,
    ) -> None:
        self.job = job
        self.folder = folder
        self._stop = stop
        self._supervisor = supervisor
        self._report_start = pacing.report_start if pacing else None
        self._report_answer = pacing.report_answer if pacing else None
        self._unfinished = bytearray()
        self._size = 0
        self._lines: list[str] = []
        self.log = DebugLog(folder.config / DebugLog.FILE_NAME)
        self.answers = Answers()
        self.disk = Disk(folder.root)
        self.processors = ProcessorWaits(supervisor)
        self.exchange_began = time.monotonic()
        self.hooks = HookOutcomes(job, folder, self.processors)
        self.commands = TypedCommands(job, folder.config)
        self._choice = RoutingChoice(job)
        self._log_file = folder.config / DebugLog.FILE_NAME
        self.subagents = Subagents(folder.config)
        self.services = Services(job)
        self.lost_commands = LostCommands()
        self.bodies = ApiBodies(folder.config)
        self.silences = Silences()
        self._work = Work()
        self.usage = Usage()
        self.waits = ApiWaits(job.case.timeout_seconds, retries_are_set=retries_are_set)
        self.rate_limit = RateLimitWaits(pacing or Pacing(), self.log.rate_limit_waits)
        self.result: Event = {}  # the last one of this exchange
        self._result_at = 0.0
        self._has_asked_since_result = False
        self.listener: Callable[[Event], None] | None = None
        self.had_earlier_answer = False  # from the model, in an earlier exchange
        self._earlier_turns = 0
        self._earlier_subagent_messages = 0
        self.stopped_for: NotMeasuredError | None = None
        self.skill_was_chosen = False
        self.silence: tuple[str, float] = ("", 0)  # who was waiting for the API at the end, and how long
        self.model: str | None = None
        self._init: Event = {}  # the first
        self.frame: Frame = {}
        self.gained_tools: set[str] = set()
        self.warnings: list[str] = []
        self._fallback: str | None = None

    @property
    def trace(self) -> str:
        return "\n".join(self._lines)

    @property
    def answering_model(self) -> str | None:
        """The chosen model, unless the API says that another answered, as a gateway's fallback does."""
        for answered in self.answers.models[:1]:
            if not (is_same_model(self.model or "", answered) or self.may_have_own_model()):
                return answered
        return self.model

    def may_have_own_model(self) -> bool:
        """Whether the run has used a skill or command that chooses its model."""
        return may_change_model(self.job, self.folder.workspace, self.hooks.was_called)

    @property
    def turns(self) -> int:
        if self.result:
            return self._earlier_turns + int(figure_of(self.result, "num_turns"))
        return self._earlier_turns + len(self.answers.turns)

    @property
    def was_answered(self) -> bool:
        """Whether the model has answered in this exchange, be it only to a subagent."""
        return bool(self.answers.turns) or len(self.subagents.messages) > self._earlier_subagent_messages

    def feed(self, chunk: bytes) -> None:
        """Take in a piece of Claude Code's output, which may end in the middle of a line."""
        if self._report_start:
            self._report_start()
            self._report_start = None
        self._unfinished += chunk
        if b"\n" in chunk:
            *lines, self._unfinished = self._unfinished.split(b"\n")
            for line in lines:
                self._see_line(line)
        if self._size + len(self._unfinished) > MAX_TRACE_BYTES:
            self._unfinished.clear()
            message = f"the trace is past its limit of {MAX_TRACE_BYTES >> 20} MiB"
            self.halt(NotMeasuredError(Ending.BROKEN, message))

    def close(self) -> None:
        """Read what Claude Code left in its files, and note who was still waiting for the API."""
        self.read_files()
        self.hooks.read_log(self._log_file)
        self.silence = self.log.longest_wait(time.time())
        if self.waits.silence_seconds() > self.silence[1]:
            self.silence = ("the agent", self.waits.silence_seconds())

    def excused_seconds(self) -> float:
        """How long this exchange may go on past its limit. It reads the log, which alone has all waits."""
        self.processors.look()
        self.log.read()
        self._read_frame(self.answers.first_model)
        if self.frame and self._report_answer:
            self._report_answer(self.answers.first_model, self.frame)
            self._report_answer = None
        if not all(answer.is_main for answer in self.log.answers):
            self.silences.see(connections_of(descendants(str(self._supervisor))), time.time())
        self.halt(self.log.lasting_failure or self.rate_limit.check())
        return self.rate_limit.seconds_of_exchange() + self._grace_seconds()

    def seconds_held_open(self) -> float:
        """How long only a command in the background has kept Claude Code from exiting."""
        is_done = self.result and not self.result.get("is_error") and not self._has_asked_since_result
        if is_done and self._work.has_command and not (self.subagents.running or self.hooks.running):
            return time.monotonic() - self._result_at
        return 0

    def stalls_of_others(self) -> list[Wait]:
        """In the answers to all but the main agent."""
        return self.silences.found(self.log.answers, self.bodies.ends())

    def seconds_lost_to_api(self) -> float:
        """In this exchange, the rate limit and a silence that still goes on aside."""
        now = self.silences.looked_at
        ended = [stall for stall in self.stalls_of_others() if stall.end < now]
        began = time.time() - (time.monotonic() - self.exchange_began)
        return self.waits.lost_seconds + self.log.lost_seconds + seconds_waited(ended, since=began, until=now)

    def may_owe_its_end_to_extra_time(self) -> bool:
        """Whether the exchange passed its limit by more than it surely lost to the rate limit."""
        ended_at = self._result_at if self.result else time.monotonic()
        over = ended_at - self.exchange_began - self.waits.paused_seconds - self.job.case.timeout_seconds
        if over <= 0:
            return False
        return over > self.rate_limit.idle_seconds(self._work.periods(self.log.answers, self.bodies.ends()))

    def _grace_seconds(self) -> float:
        """What the API and the machine took. Only a run that outlasts this too would never have made it."""
        limit = self.job.case.timeout_seconds
        if time.monotonic() - self.exchange_began < limit - 1:  # it takes some work to find out
            return 0
        lost = self.seconds_lost_to_api() + self.processors.lost_since(self.exchange_began)
        return min(lost, limit * SHARE_OF_A_LIMIT_THAT_MAY_BE_LOST)

    def read_files(self) -> None:
        self.log.read()
        self.subagents.read_transcripts()
        of_forked_command = next((message.model for message in self.subagents.messages.values()), "")
        self._read_frame(self.answers.first_model or of_forked_command)
        self.usage.add_subagents(self.subagents.messages.items())

    def begin_exchange(self) -> None:
        """Start afresh, so that an earlier answer cannot hide an outage, nor an earlier wait feign one."""
        self.had_earlier_answer |= self.was_answered
        self._earlier_turns = self.turns
        self._earlier_subagent_messages = len(self.subagents.messages)
        self.result = {}
        self.exchange_began = time.monotonic()
        self.answers.begin_exchange()
        self.waits.begin_exchange()
        self.rate_limit.begin_exchange()
        self.log.begin_exchange()

    def add_to_trace(self, line: str) -> None:
        self._lines.append(line)
        self._size += len(line)

    def halt(self, reason: NotMeasuredError | None) -> None:
        """Stop the run for this reason, unless it was stopped before or a routing run has chosen."""
        if reason and self.stopped_for is None and not self.skill_was_chosen:
            self.stopped_for = reason
            self._stop()

    def _read_frame(self, answered_by: str) -> None:
        self.bodies.read()
        request = self.bodies.first_request
        if request and answered_by and not self.frame and not self.gained_tools:
            frame = frame_of(self.job, self.folder.root, request, self._init, answered_by)
            self.frame = with_token_count(frame, request, self.answers.first_request_tokens or 0)
            self.halt(effort_not_sent(self.job, request))

    def _see_line(self, raw: bytearray) -> None:
        line = raw.decode(errors="replace")
        event = parse_event(line)
        if event is None:
            return
        if _is_of_a_plain_session(event) and not self.subagents.is_forwarded_text(event):
            if event.get("type") == "result":
                line = _ONLY_WHEN_STREAMING.sub("", line)
            self._lines.append(line)
            self._size += len(raw)
        self._see(event)
        if self.listener:
            self.listener(event)
        # The message's true usage comes last, so a routing run is stopped only after that.
        if self.skill_was_chosen and not self.answers.is_streaming:
            self._stop()

    def _see(self, event: Event) -> None:
        kind = kind_of(event)
        warning = self.hooks.see(event)
        if warning:
            self.warnings.append(warning)
        self.halt(self.hooks.failure)
        self._work.see(event)
        if kind == "stream_event":
            part = field_of(event, "event", dict)
            self.answers.see_stream(part)
            self.usage.see_stream(part)
            self.waits.see_stream(part)
        elif kind == "assistant":
            self._see_assistant(event)
        elif kind == "user":
            self.halt(self.disk.see_results(event))
        elif kind == "status" and event.get("status") == "requesting":
            self.waits.see_request()
            self._has_asked_since_result = True
            self._check_log()
            self.halt(self.commands.check())
        elif kind == "api_retry":
            self._see_retry(event, of_main_agent=True)
        elif kind == "tool_progress" and "subagent_retry" in event:
            self._see_retry(field_of(event, "subagent_retry", dict), of_main_agent=False)
        elif kind == "task_started":
            self.subagents.see_start(event)
        elif kind == "task_notification":
            self.halt(self.subagents.see_end(event))
        elif kind in ("model_fallback", "model_refusal_fallback"):
            self._fallback = field_of(event, "content", str)[:300] or "Claude Code switched models"
        elif kind == "init":
            self._see_start(event)
        elif kind == "result":
            self._see_result(event)
        elif kind == "conversation_reset":
            self.usage.see_reset()
        if self.job.case.is_routing and self.stopped_for is None and not self.skill_was_chosen:
            self.skill_was_chosen = self._choice.see(event)

    def _see_retry(self, retry: Event, *, of_main_agent: bool) -> None:
        self._check_log()
        self.halt(self.waits.see_retry(retry, of_main_agent=of_main_agent))
        wait = announced_wait(retry)
        if wait is None or self.stopped_for:
            return
        had_answer = (
            self.log.had_answer or self.had_earlier_answer or self.was_answered or self.answers.has_begun
        )
        self.halt(self.rate_limit.see_announced(wait, is_unanswered=of_main_agent and not had_answer))

    def _check_log(self) -> None:
        self.log.read()
        self.halt(self.log.lasting_failure or self.log.side_failure(run_has_ended=False))

    def _see_start(self, event: Event) -> None:
        self.model = field_of(event, "model", str) or None
        self._init = self._init or event
        self.gained_tools = gained_tools(self.job, event)
        self.commands.see_start(event)
        self.halt(late_server(event))
        problem = start_problem(self.job, event)
        if problem:
            self.halt(NotMeasuredError(Ending.BROKEN, problem))

    def _see_assistant(self, event: Event) -> None:
        if not event.get("parent_tool_use_id") and not self.answers.is_streaming:
            self.waits.see_answer()
        if not is_model_turn(event):
            self.halt(self.commands.see_local_answer(event))
            return
        self.answers.see_turn(event)
        self.usage.see_turn(event)
        self.disk.see_turn(event)
        if self._fallback:
            self.halt(another_model_answered(self._fallback))
        if len(self.answers.models) > 1 and not self.may_have_own_model():
            self.halt(another_model_answered(f"the API went from {' to '.join(self.answers.models)}"))

    def _see_result(self, event: Event) -> None:
        self.result = event
        self._result_at = time.monotonic()
        self._has_asked_since_result = False
        self.usage.see_result(event)
        self.halt(self.commands.see_result(event))
        for model in unpriced_models(event):
            self.warnings.append(f"{model} has no known price, so its cost is Claude Code's guess")


def _is_of_a_plain_session(event: Event) -> bool:
    """Whether a plain `claude -p` gives this event too. Only such events go into the trace."""
    if event.get("subtype") in HOOK_EVENTS:
        return event.get("hook_event") in STARTING_HOOKS
    if event.get("type") in _TURN_TAKING or event.get("subtype") == "session_state_changed":
        return False
    return event.get("type") != "stream_event" and event.get("status") != "requesting"
