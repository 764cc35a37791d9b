"""Carries a conversation between the user and one Claude Code process."""

from __future__ import annotations

import json
import uuid
from collections.abc import Callable

from pytest_plugin_eval.agent.conversation import protocol
from pytest_plugin_eval.agent.conversation.played_user import AskUser
from pytest_plugin_eval.agent.conversation.question_checks import check_question_reaches_user
from pytest_plugin_eval.agent.conversation.user import User
from pytest_plugin_eval.agent.stream.conclusion import conclude
from pytest_plugin_eval.agent.stream.monitor import StreamMonitor
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.host.live_input import LiveInput
from pytest_plugin_eval.host.supervisor import Exit
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.event_fields import kind_of
from pytest_plugin_eval.model.files import Manifest
from pytest_plugin_eval.model.replies import GivenReply
from pytest_plugin_eval.model.trace import Event, Message, conversation

_AS_IF_IT_HAD_EXITED = Exit(returncode=0, timed_out=False, stderr="", survivors=[])
_MAY_GO_ON = (Ending.FINISHED, Ending.NO_MODEL_TURN)


class Conversation:
    """Sends the prompt, and then the user's next message each time that Claude Code falls idle.

    Give `input` to the supervisor and every event to `see`. An exchange is held to all that a whole run
    is, and only one that finished gets a reply. The conversation ends by closing the input, upon which
    Claude Code exits. If `failure` is set by then, the run is no measurement.

    A background command can wake Claude Code up while a message is on its way. So a message enters the
    trace, and its exchange begins, only when Claude Code says that it has started on it.
    """

    def __init__(
        self,
        monitor: StreamMonitor,
        ask_user: AskUser,
        *,
        record_files: Callable[[], Manifest],
        count_mock_calls: Callable[[], int],
    ) -> None:
        self._monitor = monitor
        self._case = monitor.job.case
        self._user = User(self._case, ask_user)
        self._record_files = record_files
        self._count_mock_calls = count_mock_calls
        self._awaited_id: str | None = None  # of the message that is sent but not yet started on
        self._next_exchange: tuple[Event, Manifest] | None = None  # its trace line, and the files before it
        self._checked_result: Event = {}
        self._user_has_left = False
        self.input = LiveInput()
        self.files_between: list[Manifest] = []
        self.failure: NotMeasuredError | None = None
        if monitor.job.offers_questions:
            self.input.send(protocol.hook_registration())
        self._send(self._case.prompt)

    def see(self, event: Event) -> None:
        try:
            self._see(event)
        except NotMeasuredError as failure:
            self._monitor.halt(failure)
        except (UserError, OSError) as error:
            self._monitor.halt(NotMeasuredError(Ending.BROKEN, str(error)))

    def _see(self, event: Event) -> None:
        check_question_reaches_user(event)
        kind = kind_of(event)
        if kind == "command_lifecycle":
            if event.get("command_uuid") == self._awaited_id and event.get("state") == "started":
                self._begin_exchange()
        elif kind == "assistant":
            self._hear(event)
        elif kind == "result":
            self._check_progress_is_reported(event)
        elif not self.input.is_open or self._monitor.stopped_for:
            return
        elif event.get("type") == "control_request":
            self._respond(event)
        elif kind == "session_state_changed" and event.get("state") == "idle" and not self._awaited_id:
            self._end_exchange()

    def _send(self, text: str) -> None:
        self._awaited_id = str(uuid.uuid4())
        self.input.send(protocol.user_message(text, self._awaited_id))

    def _hear(self, event: Event) -> None:
        for step in conversation([event]):
            if isinstance(step, Message) and not step.by_subagent:
                self._user.hear(step.text)

    def _check_progress_is_reported(self, result: Event) -> None:
        """Without those reports we would wait until the time limit, and score that."""
        if self._awaited_id and self._next_exchange is None and not result.get("is_error"):
            message = "this Claude Code does not report when it starts on a message; update it"
            raise NotMeasuredError(Ending.BROKEN, message)

    def _begin_exchange(self) -> None:
        self._awaited_id = None
        if self._next_exchange is None:  # the prompt
            return
        if self._monitor.result is not self._checked_result:
            self._ending_so_far()  # raises if a turn that a background command woke up met an outage
        line, files = self._next_exchange
        self.files_between.append(files)
        self._monitor.begin_exchange()
        self._record(line)

    def _end_exchange(self) -> None:
        try:
            reply = self._next_message()
        except NotMeasuredError as failure:
            self.failure = failure
            reply = None
        if reply is None:
            self.input.finish()
            return
        line = {**reply.as_event(), "mock_calls_before": self._count_mock_calls()}
        self._next_exchange = line, self._record_files()
        self.input.restart_clock()
        if reply.source == "played" and reply.text.startswith("/"):
            # Claude's words steer the played user, so it must not run commands such as /config.
            self._send(f" {reply.text}")
        else:
            self._send(reply.text)

    def _next_message(self) -> GivenReply | None:
        if self._user_has_left or self._ending_so_far() not in _MAY_GO_ON:
            return None
        with self.input.clock_paused():
            reply = self._user.reply()
        self._warn_if_cut_short()
        return reply

    def _ending_so_far(self) -> Ending:
        """How the run would end if it stopped here. Raises `NotMeasuredError` as that would."""
        self._checked_result = self._monitor.result
        self._monitor.read_files()
        ending, _ = conclude(self._monitor, _AS_IF_IT_HAD_EXITED)
        return ending

    def _respond(self, request: Event) -> None:
        hook = protocol.hook_called(request)
        if hook == protocol.BEFORE_QUESTION:
            self.input.send(protocol.ask_the_user(request))
        elif hook == protocol.AFTER_CALLS:
            self.input.send(protocol.after_calls(request, user_has_left=self._user_has_left))
        elif protocol.is_question(request):
            self._answer(request)
        else:
            self.input.send(protocol.refusal(request))

    def _answer(self, request: Event) -> None:
        given, unanswered = [], []
        with self.input.clock_paused(), self._monitor.waits.paused():
            for question in protocol.questions_in(request):
                answer = None if self._user_has_left else self._user.answer(question)
                if answer:
                    given.append(answer)
                else:
                    unanswered.append(question)
        self._warn_if_cut_short()
        for question in unanswered:
            self._monitor.warnings.append(f"the user had no answer to: {question.text[:200]}")
        for answer in given:
            self._record(answer.as_event())
        if given:
            self.input.send(protocol.answers(request, given))
        else:
            self._user_has_left = True
            self.input.send(protocol.no_answer(request))

    def _warn_if_cut_short(self) -> None:
        if self._user.was_cut_short:
            limit = self._case.max_replies
            self._monitor.warnings.append(f"the played user had reached max_replies ({limit})")

    def _record(self, event: Event) -> None:
        self._monitor.add_to_trace(json.dumps(event, ensure_ascii=False, separators=(",", ":")))
