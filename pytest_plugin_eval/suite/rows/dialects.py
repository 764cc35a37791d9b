"""Finds the rows of an eval file, under the names that people give to its parts."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from pytest_plugin_eval.reading.documents import Key
from pytest_plugin_eval.suite.rows.turns import first_turn

PROMPT_KEYS = (
    "prompt",
    "query",
    "question",
    "task",
    "user_prompt",
    "user_query",
    "user_input",
    "user_message",
    "request",
    "input",
)
TRIGGER_KEYS = ("should_trigger", "should_activate", "should_fire", "expected_trigger", "expect_trigger")
EXPECTATION_KEYS = (
    "expectations",
    "assertions",
    "expectation",
    "expected_behavior",
    "expected_behaviors",
    "expected_behaviour",
    "expected_behaviours",
    "criteria",
    "success_criteria",
    "rubric",
    "checks",
)
ANSWER_KEYS = (
    "expected_output",
    "ground_truth",
    "expected_answer",
    "reference_answer",
    "expected_result",
    "expected",
)
SKILL_KEYS = ("skill_name", "skill")
_AGENT_PATH_KEYS = ("agent_path", "agent_file")
_AGENT_KEYS = (*_AGENT_PATH_KEYS, "agent_name", "agent")

_FIRES = re.compile(r"(should_)?(trigger|activate|fire)s?|positives?")
_IGNORES = re.compile(r"(should_)?(no|not|non|dont)_(trigger|activate|fire)s?|negatives?")
# These hold what a run gave, or the steps of one conversation. Neither is a list of cases.
_NOT_CASES = frozenset({"results", "runs", "history", "expects", "steps", "turns", "messages"})
_SHARED_CHECKS = re.compile(r"((common|shared|global|default|universal)_)?(assertions|expectations)")
_MAX_DEPTH = 4


@dataclass(frozen=True, kw_only=True)
class NamedAgent:
    """An agent as a row, or a mapping around it, names it."""

    text: str
    keys: tuple[Key, ...]

    @property
    def is_path(self) -> bool:
        return plain_key(self.keys[-1]) in _AGENT_PATH_KEYS


@dataclass(frozen=True, kw_only=True)
class WrittenRow:
    """A row as the file has it, with what the mappings around it say about it."""

    keys: tuple[Key, ...]
    value: object
    skill: str | None = None  # as the file names it
    outer_agent: NamedAgent | None = None
    group_fires: bool | None = None  # for a row in a list such as `should_not_trigger`
    shared_checks: tuple[object, ...] = ()  # expectations that the file sets for every row

    @property
    def fields(self) -> dict[str, Any]:
        """By plain key, without the empty ones. In a list such as `should_trigger`, a text is a query."""
        if isinstance(self.value, str) and self.group_fires is not None:
            return {"query": self.value}
        return plain_fields(self.value)

    @property
    def prompt_key(self) -> str | None:
        return first_text_key(self.fields, PROMPT_KEYS)

    @property
    def prompt(self) -> str:
        """Empty if the row has none."""
        if self.prompt_key is None:
            return first_turn(self.fields)
        return str(self.fields[self.prompt_key]).strip()

    @property
    def named_agent(self) -> NamedAgent | None:
        key = first_text_key(self.fields, _AGENT_KEYS)
        if key is None:
            return self.outer_agent
        return NamedAgent(text=self.fields[key].strip(), keys=self.keys_to(key))

    @property
    def trigger_key(self) -> str | None:
        """The key that says whether the skill should fire."""
        fields = self.fields
        for key in TRIGGER_KEYS:
            if key in fields:
                return key
        for key in ("should_not_trigger", "trigger", "triggers"):
            if _says_fires(fields.get(key)) is not None:
                return key
        for key in ("expect", "expected"):  # `true` or `positive` may be the answer to a question
            word = str(fields.get(key))
            if "trigger" in word.lower() and _says_fires(word) is not None:
                return key
        return None

    @property
    def fires(self) -> bool | None:
        key = self.trigger_key
        if key is None:
            return self.group_fires
        answer = _says_fires(self.fields[key])
        if key == "should_not_trigger":
            return not answer
        return answer

    def has_key(self, key: str) -> bool:
        """Whether the key is written, even as null."""
        return isinstance(self.value, dict) and key in map(plain_key, self.value)

    def keys_to(self, key: str) -> tuple[Key, ...]:
        """The way to a field, in the file's own spelling."""
        if isinstance(self.value, dict):
            for written in self.value:
                if plain_key(written) == key:
                    return (*self.keys, written)
        return self.keys


def plain_key(key: object) -> str:
    """`shouldTrigger` and `should-trigger` are both `should_trigger`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", str(key).strip()).lower()


def plain_fields(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {}
    return {plain_key(key): each for key, each in value.items() if each not in (None, "", [], {})}


def first_text_key(fields: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    """The first of these keys whose value is a text."""
    for key in keys:
        if isinstance(fields.get(key), str):
            return key
    return None


def written_rows(data: object) -> list[WrittenRow]:
    """Every row of every list of cases. A file that has no list may itself be one row."""
    root = WrittenRow(keys=(), value=data)
    if isinstance(data, list) and not any(isinstance(each, dict) and "evals" in each for each in data):
        return list(_items(root))
    rows = list(_rows_below(root))
    if not rows and root.prompt_key:
        return [root]
    return rows


def _rows_below(parent: WrittenRow) -> Iterator[WrittenRow]:
    if len(parent.keys) > _MAX_DEPTH:
        return
    if isinstance(parent.value, list):
        items = list(_items(parent))
        name = plain_key(parent.keys[-1]) if parent.keys else ""
        if name == "evals" or any(item.prompt_key for item in items):
            yield from items
        else:
            for item in items:
                yield from _rows_below(item)
    elif isinstance(parent.value, dict):
        yield from _rows_in_mapping(parent, parent.value)


def _rows_in_mapping(parent: WrittenRow, mapping: dict[Any, Any]) -> Iterator[WrittenRow]:
    fields = parent.fields
    skill = _skill_in(fields, parent.skill)
    agent = parent.named_agent
    shared = list(parent.shared_checks)
    for key, value in fields.items():
        if _SHARED_CHECKS.fullmatch(key) and isinstance(value, list):
            shared += value
    for key, value in mapping.items():
        name = plain_key(key)
        if name in _NOT_CASES or _SHARED_CHECKS.fullmatch(name):
            continue
        # `triggers` alone often lists a skill's keywords, which are no queries.
        fires = None
        if name != "triggers":
            fires = _says_fires(re.sub(r"_(queries|prompts|cases)$", "", name))
        if fires is None:
            fires = parent.group_fires
        child = WrittenRow(
            keys=(*parent.keys, key),
            value=value,
            skill=skill,
            outer_agent=agent,
            group_fires=fires,
            shared_checks=tuple(shared),
        )
        if parent.keys[-1:] == ("evals",) and child.prompt_key:  # cases by name, in place of a list
            yield child
        else:
            yield from _rows_below(child)


def _skill_in(fields: dict[str, Any], outer_skill: str | None) -> str | None:
    """The skill that a mapping of rows is about."""
    key = first_text_key(fields, SKILL_KEYS)
    if key:
        return str(fields[key])
    if outer_skill is None and isinstance(fields.get("skill_path"), str):
        return PurePosixPath(fields["skill_path"].removesuffix("SKILL.md")).name
    return outer_skill


def _items(parent: WrittenRow) -> Iterator[WrittenRow]:
    if isinstance(parent.value, list):
        for index, value in enumerate(parent.value):
            yield replace(parent, keys=(*parent.keys, index), value=value)


def _says_fires(value: object) -> bool | None:
    if isinstance(value, bool):
        return value
    if not isinstance(value, str):
        return None
    word = plain_key(value)
    if word == "true" or _FIRES.fullmatch(word):
        return True
    if word == "false" or _IGNORES.fullmatch(word):
        return False
    return None
