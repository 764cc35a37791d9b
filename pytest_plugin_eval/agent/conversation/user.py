"""Decides what the user says next: a set reply if one applies, and otherwise the played user's words."""

from __future__ import annotations

from dataclasses import replace

from pytest_plugin_eval import javascript
from pytest_plugin_eval.agent.conversation.played_user import AskUser, Said, is_done, user_request
from pytest_plugin_eval.agent.conversation.protocol import Question
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.replies import GivenReply


class User:
    """The user of one run. It is told all that Claude writes, and remembers what it has said itself.

    Each set reply is given once and the played user is asked at most `max_replies` times, so every
    conversation ends. `reply` and `answer` return None when the user has nothing to say. They raise
    `NotMeasuredError` or `UserError` when that could not be found out.
    """

    def __init__(self, case: Case, ask: AskUser) -> None:
        self._case = case
        self._ask = ask
        self._unused = dict(enumerate(case.replies, start=1))
        self._dialogue = [Said("user", case.prompt)]
        self._last_message = ""  # Claude's, in this exchange
        self._times_played = 0
        self._is_done = False
        self.was_cut_short = False  # by `max_replies`

    def hear(self, text: str) -> None:
        """Take in a block of text that Claude wrote."""
        if text.strip():
            self._dialogue.append(Said("assistant", text))
            self._last_message = text

    def reply(self) -> GivenReply | None:
        """The message that starts the next exchange."""
        last_message, self._last_message = self._last_message, ""
        return self._say(last_message)

    def answer(self, question: Question) -> GivenReply | None:
        self._dialogue.append(Said("assistant", question.text, question.options))
        reply = self._say(question.text)
        if reply is None:
            return None
        return replace(reply, question=question.text, tool_use_id=question.tool_use_id)

    def _say(self, heard: str) -> GivenReply | None:
        reply = self._set_reply(heard) or self._played_reply()
        if reply:
            self._dialogue.append(Said("user", reply.text))
        return reply

    def _set_reply(self, heard: str) -> GivenReply | None:
        for number, reply in self._unused.items():
            if reply.when is None or javascript.search(reply.when, heard) is not None:
                del self._unused[number]
                return GivenReply(text=reply.say, source="set", number=number)
        return None

    def _played_reply(self) -> GivenReply | None:
        if self._case.user is None or self._is_done:
            return None
        if self._times_played >= self._case.max_replies:
            self.was_cut_short = True
            return None
        request = user_request(self._case.user, self._dialogue, self._times_played)
        self._times_played += 1
        try:
            text = self._ask(request).strip()
        except NotMeasuredError as failure:
            raise _of_the_played_user(failure) from None
        if not text:
            raise _of_the_played_user(NotMeasuredError(Ending.API_ERROR, "its model's answer was empty"))
        if is_done(text):
            self._is_done = True
            return None
        return GivenReply(text=text, source="played")


def most_exchanges(case: Case) -> int:
    """How many exchanges a run of the case can have."""
    if case.user is None:
        return 1 + len(case.replies)
    return 1 + len(case.replies) + case.max_replies


def _of_the_played_user(failure: NotMeasuredError) -> NotMeasuredError:
    """Say whose failure it is. It is not transient: the call was retried, and a new run would pay twice."""
    if failure.ending is Ending.INTERRUPTED:
        return failure
    # A judge's error means a whole run that lacks only its votes, and this run is not whole.
    ending = Ending.API_ERROR if failure.ending is Ending.JUDGE_ERROR else failure.ending
    message = f"the played user could not reply: {failure}"
    return NotMeasuredError(ending, message, failure.stops_suite, failure.of_this_case)
