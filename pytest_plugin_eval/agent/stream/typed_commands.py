"""Notices a `/command` of the case that Claude Code did not run."""

from __future__ import annotations

import os
import re
from pathlib import Path

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.errors import did_you_mean
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.trace import Event, chosen_skill, is_model_turn, parse_event
from pytest_plugin_eval.plugin.skill_aliases import listed_names

_COMMAND = re.compile(r"/([\w:-]+)(?:\s|\Z)", re.ASCII)
_OLDER_REFUSAL = re.compile(r"Unknown (?:skill|command|slash command): /?([\w:-]+)")


class TypedCommands:
    """Follows the commands with which the prompt and the set replies start.

    Claude Code hands a command that it does not know to the model as text, and notes that only in its own
    transcript. The list in its first event lacks second names, such as `/cost` for `/usage`. So that list
    tells which commands are in doubt, and the transcript decides.
    """

    def __init__(self, job: Job, config: Path) -> None:
        self._job = job
        self._config = config
        self._listed: list[str] = []
        self._in_doubt: list[str] = []

    def see_start(self, init: Event) -> None:
        case = self._job.case
        self._listed = list(map(str, field_of(init, "slash_commands", list)))
        self._in_doubt = []
        for message in (case.prompt, *(reply.say for reply in case.replies)):
            typed = _COMMAND.match(message)
            if typed and not self._is_known(typed[1]):
                self._in_doubt.append(typed[1])

    def see_local_answer(self, event: Event) -> NotMeasuredError | None:
        """Take in an answer that Claude Code wrote itself. Returns a failure if it turned a command down."""
        if field_of(event, "local_command_outcome", dict).get("kind") != "unavailable_headless":
            return None
        if not self._in_doubt:
            return None
        said = re.sub(r"</?local-command-\w+>", "", field_of(event, "local_command_source", str))
        return NotMeasuredError(Ending.BROKEN, f"a command of the case needs a terminal: {said[:300]}")

    def see_result(self, result: Event) -> NotMeasuredError | None:
        """Earlier versions of Claude Code end the exchange at an unknown command, with no model turn."""
        refusal = _OLDER_REFUSAL.match(field_of(result, "result", str))
        if refusal and refusal[1] in self._in_doubt and not result.get("duration_api_ms"):
            return self._failure(refusal[1])
        return None

    def check(self, *, was_killed: bool = False) -> NotMeasuredError | None:
        """Returns a failure if a command was taken for text. `was_killed` is for a run in mid-answer."""
        if not self._in_doubt:
            return None
        has_model_turn = False
        for transcript in (*self._config.glob("projects/*/*.jsonl"), *self._config.glob("*.jsonl")):
            for line in transcript.read_bytes().split(b"\n"):
                entry = parse_event(line) or {}
                has_model_turn = has_model_turn or is_model_turn(entry)
                note = field_of(entry, "attachment", dict)
                name = field_of(note, "commandName", str)
                if note.get("type") == "unknown_command_fallback" and name in self._in_doubt:
                    return self._failure(name)
        typed = _COMMAND.match(self._job.case.prompt)
        if was_killed and not has_model_turn and typed and typed[1] in self._in_doubt:
            return self._failure(typed[1])  # the transcript was not written yet, so the list decides
        return None

    def _is_known(self, name: str) -> bool:
        if name in self._listed or os.path.exists(f"/{name}"):  # Claude Code takes `/tmp` for a path
            return True
        [listed] = listed_names([name], self._job.case.plugins_with_dependencies)
        # A baseline is sent the plugin's own command only when the user asked for that comparison.
        arm = self._job.arm
        is_sent_the_same = arm.has_plugin or name not in (self._job.case.baseline_prompt or "")
        if arm.is_baseline and is_sent_the_same and chosen_skill([listed], self._job.own_skills):
            return True
        return listed in self._listed

    def _failure(self, name: str) -> NotMeasuredError:
        message = f"Claude Code has no command /{name}"
        if self._job.arm.is_baseline:
            message += " in the baseline; correct it, or ask in plain words with baseline_prompt"
        else:
            advice = did_you_mean(name, self._listed)
            message += advice or "; correct it, or put a word before it if it is meant as text"
        return NotMeasuredError(Ending.BROKEN, message)
