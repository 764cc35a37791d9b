"""Reduces a replay to hashes, and finds the first thing in which two replays differ."""

from __future__ import annotations

import functools
import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from pytest_plugin_eval.agent.inputs.request_digest import masked_with
from pytest_plugin_eval.agent.replay.hook_code import hash_of_hook_code
from pytest_plugin_eval.agent.replay.hook_order import HookOrder
from pytest_plugin_eval.agent.replay.names import MAIN_AGENT, Names, with_texts
from pytest_plugin_eval.agent.replay.playback import SIDE_CALL, ReplayedModel
from pytest_plugin_eval.agent.replay.taping import ENDED_BY_US
from pytest_plugin_eval.agent.replay.tool_noise import ToolNoise
from pytest_plugin_eval.host.redaction import redact
from pytest_plugin_eval.model.fingerprint import hash_of
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import Event, is_model_turn, message_of
from pytest_plugin_eval.store.replay_notes import Sight, Tape
from pytest_plugin_eval.store.replayed_run import is_start_event

_QUOTED_CHARACTERS = 120
_IDS_OF_EVENTS = ("uuid", "session_id", "hook_id", "timestamp")


class Replay:
    """A replay that has ended. `sight` is what it showed."""

    def __init__(self, model: ReplayedModel, run: Run, *, lines_of: Sight | None = None) -> None:
        """`lines_of` is an earlier replay. Its hashes of lines are taken over, which saves making them."""
        self.run = run
        self._model = model
        self._mask = functools.cache(model.names.masker())
        self._noise = ToolNoise(run.events, model.names.made_at)
        self._hook_order = HookOrder(model.hook_responses, self._mask)
        requests: dict[str, list[str]] = {}
        texts: set[str] = set()
        for agent, request in self._requests():
            requests.setdefault(agent, []).append(hash_of(request))
            if lines_of is None:
                texts.update(_texts_in(request["body"]))
        lines = {_line_hash(line) for text in texts for line in text.splitlines()}
        notices = with_texts(_notices_in(run), self._mask)
        has_race = self._hook_order.has_race or model.has_git_race
        self.sight = Sight(
            requests=requests,
            lines=lines_of.lines if lines_of else sorted(lines),
            results=hash_of([self.results(), sorted(notices, key=hash_of)]),
            start=hash_of(with_texts(_start_of(run), self._mask)),
            racing_code=hash_of_hook_code(model.job) if has_race else "",
            ending=run.ending.value,
            seconds=run.duration_seconds,
        )

    def results(self) -> list[Any]:
        return results_in(self.run, self._model.names)

    def unlike_live(self, live: Run, names: Names) -> str | None:
        """Why this first replay does not stand for the live run, which had those names. None if it does."""
        if SIDE_CALL in self.sight.requests:
            return "a model is asked on the side, as by a `prompt` or `agent` hook, and no answer is kept"
        earlier, replayed = results_in(live, names), self.results()
        if earlier != replayed:
            known = {line for text in _texts_in(earlier) for line in text.splitlines()}
            for text in _texts_in(replayed):
                for line in text.splitlines():
                    if line not in known:
                        return f"a tool's result differs from one time to the next: {_quoted(line)}"
            return "a tool's result differs from one time to the next"
        if self.run.ending is not live.ending or not self._model.is_played_out:
            return f"it ends in another way the second time ({self.run.error or self.run.ending})"
        if self._model.was_asked_more:
            return "it makes a request whose answer is not kept"
        return None

    def first_difference(self, earlier: Sight) -> str | None:
        """What the model would have seen that it did not in the earlier replay. None if nothing."""
        counts: Counter[str] = Counter()
        if self.sight.requests != earlier.requests:
            for agent, request in self._requests():
                number = counts[agent]
                counts[agent] += 1
                if earlier.requests.get(agent, [])[number : number + 1] != [hash_of(request)]:
                    return _what_is_new(agent, number + 1, request, set(earlier.lines))
        if self.sight.ending != earlier.ending:
            return f"it would end in another way ({self.run.error or self.run.ending})"
        if self.sight.requests != earlier.requests:
            return "it would make fewer requests"
        if self.sight.results != earlier.results:
            return "a tool's result, or what Claude Code itself reports, would differ"
        if self.sight.racing_code != earlier.racing_code:
            return (
                "what the model reads depends on when a hook ends, and a file that hooks may run was edited"
            )
        return None

    def commit_named_in(self, tape: Tape) -> str | None:
        """A hash that the model wrote, and that no commit of this replay has."""
        written = json.dumps([reply["blocks"] for reply in tape.replies])
        for commit in self._model.names.changed_commits(tape.names):
            if commit in written:
                return commit
        return None

    def _requests(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for agent, request in self._model.requests():
            # A subagent is shown a status of its own, from the time when it starts.
            masked = masked_with(request, self._mask_with_git_status if agent == MAIN_AGENT else self._mask)
            messages = masked["body"]["messages"]
            for place, message in enumerate(messages):
                if message["role"] != "assistant":
                    message["content"] = self._noise.settled(message["content"])
                    messages[place] = self._hook_order.settled(message)
            yield agent, masked

    def _mask_with_git_status(self, text: str) -> str:
        snapshot = self._model.git_snapshot
        if snapshot:
            text = text.replace(snapshot.shown, snapshot.settled)
        return self._mask(text)


def results_in(run: Run, names: Names) -> list[Any]:
    """The tool results and other messages to the model that a trace has, masked and in a fixed order."""
    mask = names.masker()
    noise = ToolNoise(run.events, names.made_at)
    found = []
    for event in _settled_events(run):
        if event.get("type") == "user":
            found.append(noise.settled(with_texts(message_of(event).get("content"), mask)))
    return sorted(found, key=hash_of)


def _notices_in(run: Run) -> list[Any]:
    """What graders can read and no request shows, such as the reason with which a hook blocked a prompt."""
    found = []
    for event in _settled_events(run):
        if event.get("type") == "result":
            found.append(event.get("result"))
        elif event.get("type") == "system" and not is_start_event(event) and "content" in event:
            found.append(event["content"])
        elif event.get("type") == "assistant":  # a local command's words, or the model's as a hook left them
            found.append(message_of(event).get("content"))
    return [*found, *(call.name for call in run.tool_calls if call.denied)]


def _settled_events(run: Run) -> list[Event]:
    events = list(run.events)
    if run.ending in ENDED_BY_US:  # how much came after the last reply is a matter of chance
        while events and not is_model_turn(events[-1]):
            events.pop()
    return events


def _start_of(run: Run) -> list[Event]:
    found = []
    for event in filter(is_start_event, run.events):
        found.append({name: value for name, value in event.items() if name not in _IDS_OF_EVENTS})
    return found


def _what_is_new(agent: str, number: int, request: dict[str, Any], known_lines: set[str]) -> str:
    if agent == SIDE_CALL:
        return "a model would be asked on the side, as by a `prompt` or `agent` hook"
    reader = "the model" if agent == MAIN_AGENT else "a subagent"
    for text in _texts_in(request["body"]):
        for line in text.splitlines():
            if line.strip() and _line_hash(line) not in known_lines:
                return f"{reader} would now read {_quoted(line)} (request {number})"
    return f"request {number} to {reader} would differ: something is left out, moved or set otherwise"


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for part in value:
            yield from _texts_in(part)
    elif isinstance(value, dict):
        yield from _texts_in([part for name, part in value.items() if name != "type"])


def _line_hash(line: str) -> str:
    return hashlib.blake2b(line.encode(errors="replace"), digest_size=4).hexdigest()


def _quoted(line: str) -> str:
    line = redact(line.strip())  # before the cut, which could leave half of a secret
    if len(line) > _QUOTED_CHARACTERS:
        line = line[:_QUOTED_CHARACTERS] + "…"
    return repr(line)
