"""Which of a run's hooks are running, and which have failed."""

from __future__ import annotations

import re
from pathlib import Path

from pytest_plugin_eval.agent.stream.hook_needs import HookNeeds
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.event_fields import field_of, kind_of
from pytest_plugin_eval.model.trace import Event

HOOK_EVENTS = ("hook_started", "hook_progress", "hook_response")
STARTING_HOOKS = ("SessionStart", "Setup")
_REFUSES = 2  # as an exit code
_SESSION_END = re.compile(
    r"^\S+ \[DEBUG\] SessionEnd:\w+ \[(.*)\] completed with status (12[67])$", re.MULTILINE
)


class HookOutcomes:
    """Follows the events of a run's hooks.

    A hook that runs and fails is the plugin's own behaviour, so it earns a warning and the run is still
    measured. One that could not run sets `failure`, since the run then lacks a part of what it tests.
    """

    def __init__(self, needs: HookNeeds) -> None:
        self._needs = needs
        self.failure: NotMeasuredError | None = None
        self._one_said_why = False
        self.running: dict[str, str] = {}  # names, by id
        self.begun: set[str] = set()  # names

    def see(self, event: Event) -> str | None:
        """A warning, if the event tells of a hook that failed."""
        kind = kind_of(event)
        if kind == "hook_started":
            self.running[str(event.get("hook_id"))] = str(event.get("hook_name"))
            self.begun.add(str(event.get("hook_name")))
        elif kind == "hook_response":
            return self._see_end(event)
        elif kind == "user" and "hook_feedback" in event:
            self._one_said_why = True
        elif kind == "informational" and event.get("tag") == "hook_no_verdict":
            return f"a hook failed: {str(event.get('content'))[:300]}"
        elif kind == "notification" and event.get("key") == "stop-hook-error" and not self._one_said_why:
            return "a Stop hook that asks a model got no usable answer"
        return None

    def read_log(self, log: Path) -> None:
        """Look at the SessionEnd hooks. They run after the last event, so only the debug log has them."""
        if not log.is_file():
            return
        for command, code in _SESSION_END.findall(log.read_text("utf-8", "replace")):
            if not command.startswith("./"):  # else it is a file of the workspace
                self._check_it_ran("SessionEnd", int(code), f"`{command}` ended with exit {code}")

    def _check_it_ran(self, name: str, code: int, stderr: str) -> None:
        lacking = self._needs.lacking(code, stderr)
        if lacking and self.failure is None:
            message = (
                f"hook {name} could not run on this machine: {lacking[:300]}; "
                "install what it needs, or correct its command"
            )
            self.failure = NotMeasuredError(Ending.BROKEN, message)

    def _see_end(self, event: Event) -> str | None:
        outcome, code, name = event.get("outcome"), event.get("exit_code"), event.get("hook_name")
        self._one_said_why |= outcome != "success"
        self.running.pop(str(event.get("hook_id")), None)
        if outcome == "cancelled":
            return f"hook {name} was stopped before it ended"
        self._check_it_ran(str(name), field_of(event, "exit_code", int), field_of(event, "stderr", str))
        refused = code == _REFUSES and event.get("hook_event") not in STARTING_HOOKS
        if outcome == "error" and not refused:
            said = field_of(event, "stderr", str).strip()[:300] or f"exit {code}"
            return f"hook {name} failed: {said}"
        return None
