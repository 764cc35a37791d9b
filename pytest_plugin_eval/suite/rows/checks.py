"""All that a row of an eval file expects of a run, as graders. Each check is read or refused."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from pytest_plugin_eval.errors import did_you_mean
from pytest_plugin_eval.grading.spec import GraderSpec
from pytest_plugin_eval.grading.types.expectation import ExpectationGrader
from pytest_plugin_eval.reading.documents import Key
from pytest_plugin_eval.suite.rows.assertions import grader_for
from pytest_plugin_eval.suite.rows.dialects import ANSWER_KEYS, EXPECTATION_KEYS, WrittenRow, plain_fields
from pytest_plugin_eval.suite.rows.plugin_only import needs_the_plugin
from pytest_plugin_eval.suite.rows.text_assertions import is_plain_word

# Lists of words to find, with the assertion type that each word stands for.
_WORD_LISTS = {
    "contains": "contains",
    "not_contains": "not_contains",
    "must_contain": "contains",
    "should_contain": "contains",
    "expected_contains": "contains",
    "must_not_contain": "not_contains",
    "should_not_contain": "not_contains",
}
_OFTEN_WRITTEN = ("expectations", "assertions", "expected_behavior", "ground_truth", "should_trigger")
_SOUNDS_LIKE_A_CHECK = re.compile(
    r"^(expect|must|should|forbid|disallow|prohibit|required_|anti_|accept|fail(ure)?_|pass_(if|when)|not_|includes$|excludes$)"
    r"|(criteria|rubric|checks|checklist|expectations|_behaviou?rs?|_signals|patterns|keywords|mistakes)$"
)
_HOLDS_ASSERTIONS = re.compile(r"assert(s|ion)?|\w+_assertions|graders?")
_NEEDS_ANOTHER_RUNNER = re.compile(
    r"(post_(test_|run_)?)?(verif(y|ier|ication)|validat(e|ors?|ion))(_\w+)?|scorers?|checker"
)
_RUNS_A_COMMAND = re.compile(r"(build|lint|test|check|verify)_(command|cmd)s?")


@dataclass(kw_only=True)
class Checks:
    """A row's graders, and what is wrong with the checks that could not be read."""

    graders: list[GraderSpec] = field(default_factory=list)
    faults: list[tuple[str, tuple[Key, ...]]] = field(default_factory=list)  # each message, and its place


def checks_of(row: WrittenRow, *, read_elsewhere: tuple[str | None, ...] = ()) -> Checks:
    """The row's checks, without those on whether a skill fires and the keys in `read_elsewhere`."""
    checks = Checks()
    fields = row.fields
    for key in (row.trigger_key, "expected_skill", *read_elsewhere):
        fields.pop(key or "", None)
    entries = [(entry, "", row.keys) for entry in row.shared_checks]
    has_expectations = False
    for key, value in fields.items():
        if _NEEDS_ANOTHER_RUNNER.fullmatch(key):
            message = f"{key!r} is a check for another tool; move what it asks for into 'expectations'"
            checks.faults.append((message, row.keys_to(key)))
        for command_key in _command_keys(key, value):
            message = f"{command_key!r} runs code, which this file cannot do; write it as a Python grader"
            checks.faults.append((message, row.keys_to(key)))
        if _is_misspelt(key):
            message = f"unknown key {key!r}{did_you_mean(key, _OFTEN_WRITTEN)}"
            checks.faults.append((message, row.keys_to(key)))
        has_expectations = has_expectations or key in EXPECTATION_KEYS
        for index, entry in enumerate(_entries(key, value)):
            entries.append((entry, key, (*row.keys_to(key), index)))
    for number, (entry, key, place) in enumerate(entries, 1):
        try:
            grader = grader_for(entry, f"expectation-{number}")
        except ValueError as error:
            checks.faults.append((f"this expectation {error}", place))
            continue
        if needs_the_plugin(row, key, entry):
            grader = grader.model_copy(update={"arm": "with-only"})
        checks.graders.append(grader)
    if has_expectations:  # as in skill-creator, this then only describes the eval
        fields.pop("expected_output", None)
    checks.graders += _answer_graders(fields)
    return checks


def can_be_graded(row: WrittenRow) -> bool:
    checks = checks_of(row)
    return bool(checks.graders) and not checks.faults


def _command_keys(key: str, value: object) -> list[str]:
    """As in `expected: {build_command: make}`. A judge could only guess whether the command passes."""
    keys = [key]
    if key == "expected" or key in EXPECTATION_KEYS:
        keys += plain_fields(value)
    return [each for each in keys if _RUNS_A_COMMAND.fullmatch(each)]


def _is_misspelt(key: str) -> bool:
    """Ignoring `asertions` as a key of the author's own would drop its checks."""
    if key in EXPECTATION_KEYS or key in ANSWER_KEYS or _SOUNDS_LIKE_A_CHECK.search(key):
        return False
    is_close = difflib.get_close_matches(key, _OFTEN_WRITTEN, n=1, cutoff=0.85)
    return bool(is_close) and not _HOLDS_ASSERTIONS.fullmatch(key)


def _entries(key: str, value: object) -> Iterator[object]:
    """The assertions that one key of a row stands for. A key that is no check has none."""
    items = value if isinstance(value, list) else [value]
    if key in EXPECTATION_KEYS or _HOLDS_ASSERTIONS.fullmatch(key):
        if isinstance(value, dict) and value.keys().isdisjoint(("text", "description", "type")):
            for inner_key, inner_value in value.items():  # as in {"must_not": [...]}
                yield _labelled(f"{key}.{inner_key}", inner_value)
        elif re.search("neg|not|forbid", key):
            yield _labelled(key, value)
        else:
            yield from items
    elif key in _WORD_LISTS:
        for item in items:
            if is_plain_word(item):
                yield {"type": _WORD_LISTS[key], "value": item}
            else:
                yield _labelled(key, item)
    elif key in ANSWER_KEYS:
        if key == "expected" and not isinstance(value, str):
            yield _labelled(key, value)
    elif _SOUNDS_LIKE_A_CHECK.search(key):
        yield _labelled(key, value)


def _answer_graders(fields: dict[str, object]) -> Iterator[GraderSpec]:
    for key in ANSWER_KEYS:
        value = fields.get(key)
        is_text = isinstance(value, str)
        if value is None or not str(value).strip() or (key == "expected" and not is_text):
            continue
        criteria = str(value).strip() if is_text and key == "expected_output" else _labelled(key, value)
        yield ExpectationGrader(name=key.replace("_", "-"), criteria=criteria)


def _labelled(key: str, value: object) -> str:
    """For the judge, since the key carries half of the meaning, as in `must_not`."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"The run is in keeping with what the eval's author wrote under `{key}`: {text}"
