"""A source of replies that keeps all that another source says."""

from __future__ import annotations

import contextlib
import json
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from pytest_plugin_eval.agent.conversation.played_user import AskUser, UserRequest
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.model_source import AskMock, Connection
from pytest_plugin_eval.agent.replay.names import MAIN_AGENT, Names
from pytest_plugin_eval.agent.replay.schedule import scheduled
from pytest_plugin_eval.host.credentials import Credentials
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.event_fields import field_of, kind_of
from pytest_plugin_eval.model.fingerprint import hash_of
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import Event, is_model_turn, message_of, parse_event
from pytest_plugin_eval.store.replay_notes import Tape

ENDED_BY_US = (Ending.SKILL_CHOSEN, Ending.ABORTED)
_ENDED_TASK = re.compile(r"<task-id>(\w+)</task-id>")


class TapedModel:
    """Stands in front of a job's own source for one run, and changes nothing about that run.

    The main agent's replies come from the run's events. Those of subagents are whole only in their
    transcripts, which are read as the connection closes. Those also show when an agent was told that a
    background task had ended. `tape` is complete from then on.
    """

    def __init__(self, job: Job, folder: RunFolder) -> None:
        self._source = job.source
        self.uses_credentials = job.source.uses_credentials
        self.is_scripted = job.source.is_scripted
        self.fixed_replies = job.source.fixed_replies
        self.names = Names(job, folder)
        self.hook_responses: list[Event] = []  # a trace keeps only those of a session's start
        self._replies: dict[tuple[str, str], dict[str, Any]] = {}  # by agent and message id
        self._ended_at: dict[tuple[str, str], float] = {}
        self._streaming = ""  # the id of the main agent's message
        self._mock_answers: dict[str, str] = {}
        self._user_answers: list[str] = []
        self._seconds = 0.0

    def tape(self, run: Run) -> Tape:
        replies = []
        previous_end = min(self._ended_at.values(), default=0)
        for key in sorted(self._replies, key=self._ended_at.__getitem__):
            if self._replies[key]["blocks"] or self._replies[key]["stop_reason"]:  # else it was cut off
                replies.append({**self._replies[key], "pause_seconds": self._ended_at[key] - previous_end})
                previous_end = self._ended_at[key]
        return Tape(
            replies=scheduled(replies),
            mock_answers=self._mock_answers,
            user_answers=self._user_answers,
            names=self.names.by_role,
            seconds=self._seconds,
            was_stopped=run.ending in ENDED_BY_US,
        )

    @contextlib.contextmanager
    def connect(
        self, env: Mapping[str, str], folder: RunFolder, credentials: Credentials | None
    ) -> Iterator[Connection]:
        started = time.monotonic()
        with self._source.connect(env, folder, credentials) as connection:
            yield replace(connection, listener=self._see)
        self._seconds = time.monotonic() - started
        for agent, path in self._transcripts(folder):
            # A reply that is missing shows in the first replay. It must not cost the run.
            with contextlib.suppress(OSError, ValueError):
                self._read_transcript(agent, path)

    def mock_answerer(self, ask_model: AskMock) -> AskMock:
        ask = self._source.mock_answerer(ask_model)

        def ask_and_keep(system: str, call: str, tool: str) -> tuple[str, float]:
            text, cost_usd = ask(system, call, tool)
            self._mock_answers[mock_question(self.names, system, call, tool)] = text
            return text, cost_usd

        return ask_and_keep

    def user_player(self, ask_model: AskUser) -> AskUser:
        ask = self._source.user_player(ask_model)

        def ask_and_keep(request: UserRequest) -> str:
            self._user_answers.append(ask(request))
            return self._user_answers[-1]

        return ask_and_keep

    def _see(self, event: Event) -> None:
        self.names.see(event)
        if kind_of(event) == "hook_response":
            self.hook_responses.append(event)
        if event.get("parent_tool_use_id"):
            return
        if is_model_turn(event):
            self._add(MAIN_AGENT, message_of(event), time.time())
        elif kind_of(event) == "stream_event":
            part = field_of(event, "event", dict)
            if part.get("type") == "message_start":
                self._streaming = str(message_of(part).get("id"))
                self._add(MAIN_AGENT, message_of(part), time.time())
            elif part.get("type") == "message_delta":
                ending = {"id": self._streaming, "usage": part.get("usage"), **field_of(part, "delta", dict)}
                self._add(MAIN_AGENT, ending, time.time())

    def _transcripts(self, folder: RunFolder) -> Iterator[tuple[str, Path]]:
        if not self.names.has_tasks:
            return
        for pattern in ("projects/*/*.jsonl", "*.jsonl"):  # a resumed session is beside its history
            for path in folder.config.glob(pattern):
                yield MAIN_AGENT, path
        for path in folder.config.glob("projects/*/*/subagents/**/agent-*.jsonl"):
            agent = self.names.role_of_task(path.stem.removeprefix("agent-"))
            if agent is not None:
                yield agent, path

    def _read_transcript(self, agent: str, path: Path) -> None:
        heard: list[str] = []
        with path.open("rb") as file:
            for line in file:
                entry = parse_event(line) or {}
                if not is_model_turn(entry):
                    heard += self._ended_tasks(entry)
                    continue
                if agent != MAIN_AGENT:
                    written = datetime.fromisoformat(field_of(entry, "timestamp", str))
                    self._add(agent, message_of(entry), written.timestamp())
                reply = self._replies.get((agent, str(message_of(entry).get("id"))))
                if reply is not None and heard:
                    reply["heard"] = heard
                heard = []

    def _ended_tasks(self, entry: Event) -> list[str]:
        """The tasks whose end the entry reports. It is a message between turns, or an attachment in one."""
        notice = field_of(entry, "attachment", dict) or entry
        if field_of(notice, "origin", dict).get("kind") != "task-notification":
            return []
        tasks = dict.fromkeys(_ENDED_TASK.findall(json.dumps(notice)))
        return list(filter(None, map(self.names.role_of_task, tasks)))

    def _add(self, agent: str, piece: dict[str, Any], seen_at: float) -> None:
        """Add a piece of a message. Each block comes by itself, and the true usage comes last."""
        key = agent, str(piece.get("id"))
        empty: dict[str, Any] = {
            "agent": agent,
            "blocks": [],
            "model": piece.get("model"),
            "stop_reason": None,
            "usage": {},
        }
        reply = self._replies.setdefault(key, empty)
        reply["blocks"] += field_of(piece, "content", list)
        reply["stop_reason"] = piece.get("stop_reason") or reply["stop_reason"]
        for name, count in field_of(piece, "usage", dict).items():
            if isinstance(count, int):
                reply["usage"][name] = max(count, reply["usage"].get(name, 0))
        self._ended_at[key] = seen_at


def mock_question(names: Names, system: str, call: str, tool: str) -> str:
    """The key under which a tape has an agent mock's answer."""
    mask = names.masker()
    return hash_of([mask(system), mask(call), tool])
