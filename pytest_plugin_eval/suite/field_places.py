"""Takes fields from `defaults.yaml`, `case.yaml` and frontmatter, and says where a misplaced one belongs."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_plugin_eval.errors import Problem, did_you_mean
from pytest_plugin_eval.grading.registry import written_types
from pytest_plugin_eval.model.case import FIELDS
from pytest_plugin_eval.model.case_fields import Block
from pytest_plugin_eval.reading.documents import Document
from pytest_plugin_eval.reading.validation import unknown
from pytest_plugin_eval.suite.defaults import Defaults
from pytest_plugin_eval.suite.draft import Draft


def _fields_in(block: Block) -> list[str]:
    return [name for name, field in FIELDS.items() if field.declaration.block is block]


_FRONTMATTER = [name for name, field in FIELDS.items() if field.declaration.in_frontmatter]
_TOP_LEVEL = _fields_in(Block.TOP_LEVEL)
_BLOCKS = {block.value: _fields_in(block) for block in Block if block is not Block.TOP_LEVEL}
_YAML_KEYS = [*_TOP_LEVEL, *_BLOCKS, "graders"]
_SHARED = [name for name in _FRONTMATTER if name != "name"]


def take_defaults(draft: Draft, defaults: Defaults) -> None:
    """Put the fields of each `defaults.yaml` into the draft, and report every other key but `graders`."""
    draft.problems += defaults.problems
    for document in defaults.documents:
        for key in document.repeated_keys():  # YAML would drop the first without a word
            draft.problems.append(document.problem(f"{key!r} is written twice; keep one", key))
        for key, value in document.data.items():
            if key in _SHARED:
                draft.inherit(document, key, value=value)
            elif key == Block.CONTEXT.value:
                _take_shared_context(draft, document)
            elif key != "graders":
                draft.problems.append(document.problem(_why_not_shared(key), key))


def take_case_yaml(draft: Draft, settings: Document) -> None:
    """Put the fields of `case.yaml` into the draft, and report every other key but `graders`."""
    for key, value in settings.data.items():
        if key in _TOP_LEVEL:
            draft.take(settings, key, value=value)
        elif key in _BLOCKS:
            _take_block(draft, settings, key)
        elif _holds_unused_graders(settings, key):
            message = f"the graders under {key!r} would not be used; move them under `graders:`"
            draft.problems.append(settings.problem(message, key))
        elif key != "graders":
            draft.problems.append(_without_effect(settings, _YAML_KEYS, key))


def take_frontmatter(draft: Draft, prompt: Document) -> None:
    """Put the fields and the body of `prompt.md` into the draft, and report every other key."""
    for key, value in prompt.data.items():
        if key in _FRONTMATTER:
            draft.take(prompt, key, value=value)
        else:
            draft.problems.append(prompt.problem(_why_not_in_frontmatter(key), key))
    if prompt.body:
        draft.take_body(prompt, "prompt")


def _take_block(draft: Draft, settings: Document, block: str) -> None:
    values = settings.data[block]
    if not isinstance(values, dict):
        message = f"{block!r} must be a mapping; indent its keys below it, or leave it out"
        draft.problems.append(settings.problem(message, block))
        return
    known = _BLOCKS[block]
    for key, value in values.items():
        if key in known:
            draft.take(settings, block, key, value=value)
        elif block == Block.PYTEST.value:
            draft.problems.append(settings.problem(unknown("key", key, known), block, key))
        else:
            draft.problems.append(_without_effect(settings, known, block, key))


def _take_shared_context(draft: Draft, document: Document) -> None:
    values = document.data["context"]
    if not isinstance(values, dict):
        message = "'context' must be a mapping; indent its keys below it, or leave it out"
        draft.problems.append(document.problem(message, "context"))
        return
    for key, value in values.items():
        if key in _BLOCKS["context"]:
            draft.inherit(document, "context", key, value=value)
        elif key in _SHARED:
            message = f"{key!r} does not belong under `context:`; move it to the top level"
            draft.problems.append(document.problem(message, "context", key))
        else:
            draft.problems.append(document.problem(unknown("key", key, _BLOCKS["context"]), "context", key))


def _why_not_shared(key: str) -> str:
    if key in ("name", "prompt"):
        return f"{key!r} cannot be shared, since each case has its own; remove it"
    if key in _BLOCKS:
        return f"defaults.yaml has no `{key}:` block; move its keys to the top level"
    if key in _BLOCKS["context"]:
        return f"{key!r} has no effect here; move it under `context:`"
    advice = did_you_mean(key, [*_SHARED, "context", "graders"])
    if advice:
        return f"unknown key {key!r}{advice}"
    return (
        f"unknown key {key!r}; remove it. If this file is another tool's, rename it or move it: "
        "a defaults.yaml sets the fields of every case below it"
    )


def _why_not_in_frontmatter(key: str) -> str:
    if key == "prompt":
        return "'prompt' is not a frontmatter key; write the prompt below the closing `---`"
    home = _home_of(key)
    if home:
        return f"{key!r} is not a frontmatter key; move it {home} in case.yaml"
    return unknown("key", key, _FRONTMATTER)


def _holds_unused_graders(settings: Document, key: str) -> bool:
    """False for a list whose entries `graders:` takes in through YAML aliases."""
    used = settings.data.get("graders")
    if not isinstance(used, list):
        used = []
    if key == "graders" or not isinstance(settings.data[key], list):
        return False
    for entry in settings.data[key]:
        is_a_grader = isinstance(entry, dict) and str(entry.get("type")) in written_types()
        if is_a_grader and not any(isinstance(each, dict) and entry.items() <= each.items() for each in used):
            return True
    return False


def _without_effect(settings: Document, known: Sequence[str], *keys: str) -> Problem:
    """The problem of a key that `claude plugin eval` passes over in silence.

    It is an error if it was meant as a setting: the case would be scored without what its author asked for.
    """
    meant, advice = _what_was_meant(keys[-1], known)
    message = f"{'.'.join(keys)!r} has no effect{advice}"
    if meant is None or (meant in FIELDS and FIELDS[meant].declaration.is_note):
        return settings.problem(message, *keys, severity="warning")
    return settings.problem(message, *keys)


def _what_was_meant(key: str, known: Sequence[str]) -> tuple[str | None, str]:
    """The valid key that this one is a misplaced or misspelt form of, and the advice to give."""
    home = _home_of(key)
    if home:
        return key, f"; move it {home}"
    advice = did_you_mean(key, known)
    for candidate in known:
        if repr(candidate) in advice:
            return candidate, advice
    return None, "; remove it"


def _home_of(key: str) -> str | None:
    """Where in `case.yaml` this key belongs, in words."""
    if key in _YAML_KEYS:
        return "to the top level"
    if key in FIELDS:
        return f"under `{FIELDS[key].declaration.block.value}:`"
    return None
