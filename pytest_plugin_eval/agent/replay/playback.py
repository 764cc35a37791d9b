"""A source of replies that plays a tape, and keeps the requests that it gets."""

from __future__ import annotations

import contextlib
import json
import threading
import zlib
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import Any

from pytest_plugin_eval.agent.conversation.played_user import AskUser, UserRequest
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.model_source import AskMock, Connection
from pytest_plugin_eval.agent.replay.activity import Activity
from pytest_plugin_eval.agent.replay.git_snapshot import GitSnapshot, git_state, settled_snapshot
from pytest_plugin_eval.agent.replay.names import MAIN_AGENT, Names, with_texts
from pytest_plugin_eval.agent.replay.taping import mock_question
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.api_bodies import VERDICT_TOOL
from pytest_plugin_eval.host.credentials import Credentials
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.event_fields import field_of, kind_of
from pytest_plugin_eval.model.trace import Event, Tokens
from pytest_plugin_eval.scripted.api import Failure, Reply, Request, ScriptedApi
from pytest_plugin_eval.scripted.replies import thinking
from pytest_plugin_eval.store.replay_notes import Tape

SIDE_CALL = "side call"  # such as a `prompt` hook's, whose answer no tape has
_AGENT_HEADER = "x-claude-code-agent-id"
# On top of the time that the run took. Then the replay goes on out of order, and differs if that matters.
_PATIENCE_SECONDS = 30
_NOT_ON_TAPE = Failure(status=400, type="invalid_request_error", message="the stored run has no such reply")


class ReplayedModel:
    """Plays a tape for one run, on loopback. The run is free, and never gets the user's credentials.

    Each agent gets its own replies in turn. All are given in the order of the tape, since what the main
    agent is shown depends on when a task in the background ends.
    """

    uses_credentials = False
    fixed_replies = None

    def __init__(self, tape: Tape, job: Job, folder: RunFolder) -> None:
        self.is_scripted = job.source.is_scripted
        self.job = job
        self.names = Names(job, folder)
        self._git_before_hooks = git_state(folder)
        self.git_snapshot: GitSnapshot | None = None
        self.hook_responses: list[Event] = []  # a trace keeps only those of a session's start
        self.was_asked_more = False  # than the tape has
        self._tape = tape
        self._folder = folder
        self._changed = threading.Condition()
        self._places: dict[str, deque[int]] = defaultdict(deque)  # of each agent's replies that are left
        for place, reply in enumerate(tape.replies):
            self._places[reply["agent"]].append(place)
        self._next_place = 0
        self._finishing: set[str] = set()  # subagents that have had their last reply, and have not yet ended
        self._ended: set[str] = set()  # tasks
        self._waiting: set[str] = set()  # agents whose request is not yet answered
        self._activity = Activity(tape.replies)
        self._is_in_order = True
        self._requests: list[tuple[str, bytes]] = []  # packed, since each repeats all before it

    @property
    def is_played_out(self) -> bool:
        return not any(self._places.values())

    @property
    def has_git_race(self) -> bool:
        """Whether a hook changed the git status at about the time when Claude Code took it."""
        return self.git_snapshot is not None and self.git_snapshot.settled != self._git_before_hooks

    def requests(self) -> Iterator[tuple[str, Request]]:
        """Each request in the order of arrival, with the agent that made it."""
        for agent, packed in self._requests:
            body, headers = json.loads(zlib.decompress(packed))
            yield agent, Request(body=body, headers=headers)

    @contextlib.contextmanager
    def connect(
        self, env: Mapping[str, str], folder: RunFolder, credentials: Credentials | None
    ) -> Iterator[Connection]:
        with ScriptedApi(self._respond) as api:
            yield Connection(env=environment.for_scripted_model(env, api.url), listener=self._see)

    def mock_answerer(self, ask_model: AskMock) -> AskMock:
        def answer(system: str, call: str, tool: str) -> tuple[str, float]:
            question = mock_question(self.names, system, call, tool)
            if question not in self._tape.mock_answers:
                raise UserError(f"the agent mock {tool} would be asked something new")
            return self._translated(self._tape.mock_answers[question]), 0.0

        return answer

    def user_player(self, ask_model: AskUser) -> AskUser:
        def answer(request: UserRequest) -> str:
            if request.number >= len(self._tape.user_answers):
                raise UserError("the played user would be asked once more")
            return self._translated(self._tape.user_answers[request.number])

        return answer

    def _see(self, event: Event) -> None:
        with self._changed:
            self.names.see(event)
            if kind_of(event) == "hook_response":
                self.hook_responses.append(event)
            elif kind_of(event) == "task_notification":
                task = self.names.role_of_task(field_of(event, "task_id", str)) or ""
                self._finishing.discard(task)
                self._ended.add(task)
            self._changed.notify_all()

    def _respond(self, request: Request) -> Reply | Failure:
        with self._changed:
            agent = self._agent_of(request)
            if self._tape.was_stopped and agent == MAIN_AGENT and self.is_played_out:
                return _NOT_ON_TAPE  # this request only outran the stop; if none comes, the ending differs
            if not self._requests:
                self.git_snapshot = settled_snapshot(request, self._folder)
            packed = zlib.compress(json.dumps([request.body, request.headers]).encode(), 1)
            self._requests.append((agent, packed))
            self._activity.see_request(agent)
            if not self._places[agent]:
                self.was_asked_more = True
                self._is_in_order = False
                self._changed.notify_all()
                return _NOT_ON_TAPE
            place = self._places[agent].popleft()
            self._wait_for_turn(agent, place)
            self._next_place = place + 1
            reply = self._tape.replies[place]
            self._activity.see_reply(reply, is_last=not self._places[agent])
            if agent != MAIN_AGENT and not self._places[agent] and reply["stop_reason"] == "end_turn":
                self._finishing.add(agent)
            self._changed.notify_all()
            return self._as_reply(reply)

    def _wait_for_turn(self, agent: str, place: int) -> None:
        self._waiting.add(agent)
        self._changed.notify_all()
        if not self._changed.wait_for(lambda: self._is_due(place), _PATIENCE_SECONDS + self._tape.seconds):
            self._is_in_order = False
        # Other agents get as long for their tools as they had in the run.
        pause = self._tape.replies[place]["pause_seconds"]
        self._changed.wait_for(lambda: not self._activity.busy or not self._is_in_order, pause)
        self._waiting.discard(agent)

    def _is_due(self, place: int) -> bool:
        if not self._is_in_order:
            return True
        reply = self._tape.replies[place]
        if "held_for" in reply and reply["held_for"] not in self._waiting:
            return False
        return (
            place == self._next_place and not self._finishing and self._ended >= set(reply.get("awaits", ()))
        )

    def _agent_of(self, request: Request) -> str:
        if not request.tools or VERDICT_TOOL in request.tools:
            return SIDE_CALL
        task = request.headers.get(_AGENT_HEADER)
        if task is None:
            return MAIN_AGENT
        # The request may be here before we have read the event that announces its subagent.
        role = self._changed.wait_for(lambda: self.names.role_of_task(task), _PATIENCE_SECONDS)
        return role or SIDE_CALL

    def _translated(self, text: str) -> str:
        return self.names.translator(self._tape.names)(text)

    def _as_reply(self, reply: dict[str, Any]) -> Reply:
        self.names.add_new_commits()  # the request may be here before the event with the tool's result
        translate = self.names.translator(self._tape.names)
        blocks = []
        for block in reply["blocks"]:
            if block["type"] == "text":
                blocks.append({"type": "text", "text": translate(block["text"])})
            elif block["type"] == "tool_use":
                arguments = with_texts(block["input"], translate)
                blocks.append(
                    {"type": "tool_use", "id": block["id"], "name": block["name"], "input": arguments}
                )
            else:
                blocks.append(thinking())
        tokens = Tokens.of(reply["usage"])
        return Reply(
            blocks=blocks,
            model=reply["model"],
            stop_reason=reply["stop_reason"],
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=tokens.cache_read,
            cache_write_tokens=tokens.cache_write,
        )
