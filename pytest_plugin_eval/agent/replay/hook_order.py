"""Hooks of one event run side by side, and the model reads their outputs in the order in which they end."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from pytest_plugin_eval.agent.replay.names import with_texts
from pytest_plugin_eval.model.event_fields import field_of
from pytest_plugin_eval.model.trace import Event


class HookOrder:
    """Takes that order out of a message. It touches only texts that the run's hooks have given."""

    def __init__(self, responses: Iterable[Event], mask: Callable[[str], str]) -> None:
        """`mask` is what has been applied to the messages."""
        texts: dict[str, set[str]] = defaultdict(set)
        for event in responses:
            text = mask(_text_for_model(field_of(event, "stdout", str)))
            if text.strip():
                texts[field_of(event, "hook_event", str)].update((text, text.strip()))
        self.has_race = False  # whether a message has had several outputs of one event
        self._patterns = []
        for hook_event, given in sorted(texts.items()):
            one = "|".join(map(re.escape, sorted(given, key=len, reverse=True)))
            heading = rf"{re.escape(hook_event)}(?::\S+)? hook (?:success|additional context): "
            whole = re.compile(rf"({heading})((?:{one})(?:\n(?:{one}))*)$", re.MULTILINE)
            self._patterns.append((hook_event, whole, re.compile(one)))

    def settled(self, message: dict[str, Any]) -> dict[str, Any]:
        """The message with a mark in place of each hook's output, and those outputs in a sorted list."""
        outputs: list[str] = []
        by_event: dict[str, set[str]] = defaultdict(set)

        def take_out(text: str) -> str:
            for hook_event, whole, one in self._patterns:
                for heading, joined in whole.findall(text):
                    given = one.findall(joined)
                    outputs.extend(heading + output for output in given)
                    by_event[hook_event].update(given)
                text = whole.sub(f"<{hook_event} hook>", text)
            return text

        marked = with_texts(message, take_out)
        if any(len(given) > 1 for given in by_event.values()):
            self.has_race = True
        return {**marked, "hooks": sorted(outputs)}


def _text_for_model(stdout: str) -> str:
    try:
        fields = json.loads(stdout)
    except (ValueError, RecursionError):
        return stdout
    if not isinstance(fields, dict):
        return stdout
    return field_of(field_of(fields, "hookSpecificOutput", dict), "additionalContext", str)
