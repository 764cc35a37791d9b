"""Which of a run's hooks are running, and which have failed."""

from __future__ import annotations

from pytest_plugin_eval.model.event_fields import field_of, kind_of
from pytest_plugin_eval.model.trace import Event

HOOK_EVENTS = ("hook_started", "hook_progress", "hook_response")
STARTING_HOOKS = ("SessionStart", "Setup")
_REFUSES = 2  # as an exit code


class HookOutcomes:
    """Follows the events of a run's hooks.

    A hook that fails is the plugin's own behaviour, so it earns a warning and the run is still measured.
    """

    def __init__(self) -> None:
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

    def _see_end(self, event: Event) -> str | None:
        outcome, code, name = event.get("outcome"), event.get("exit_code"), event.get("hook_name")
        self._one_said_why |= outcome != "success"
        self.running.pop(str(event.get("hook_id")), None)
        if outcome == "cancelled":
            return f"hook {name} was stopped before it ended"
        refused = code == _REFUSES and event.get("hook_event") not in STARTING_HOOKS
        if outcome == "error" and not refused:
            said = field_of(event, "stderr", str).strip()[:300] or f"exit {code}"
            return f"hook {name} failed: {said}"
        return None
