"""When a run was at work. A wait on the rate limit cost it nothing for sure while it was."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable

from pytest_plugin_eval.host.debug_log import BegunAnswer
from pytest_plugin_eval.model import tools
from pytest_plugin_eval.model.event_fields import field_of, kind_of
from pytest_plugin_eval.model.rate_limits import Wait
from pytest_plugin_eval.model.trace import Event, message_of


class Work:
    """Times the commands of every agent. Other tools end at once, or wait for a model themselves."""

    def __init__(self) -> None:
        self._running: dict[str, float] = {}  # since when, by the id of the call or the task
        self._ended: list[Wait] = []

    def see(self, event: Event) -> None:
        kind = kind_of(event)
        if kind == "task_started" and event.get("task_type") == "local_bash":
            self._running[field_of(event, "task_id", str)] = time.time()
        elif kind == "task_notification":
            self._end(field_of(event, "task_id", str))
        elif kind in ("assistant", "user"):
            for block in field_of(message_of(event), "content", list):
                if field_of(block, "name", str) in tools.SHELL_TOOLS:
                    self._running[field_of(block, "id", str)] = time.time()
                else:
                    self._end(field_of(block, "tool_use_id", str))

    @property
    def has_command(self) -> bool:
        return bool(self._running)

    def periods(self, answers: Iterable[BegunAnswer], ends: Iterable[tuple[float, str]]) -> list[Wait]:
        """Those of the commands and of these answers. Together, answers cover the same in any pairing."""
        now = time.time()
        asked = sorted(answer.asked_at for answer in answers)
        ended = itertools.chain(sorted(at for at, _ in ends), itertools.repeat(now))
        running = [Wait(since, now) for since in self._running.values()]
        return [*self._ended, *running, *map(Wait, asked, ended)]

    def _end(self, name: str) -> None:
        if name in self._running:
            self._ended.append(Wait(self._running.pop(name), time.time()))
