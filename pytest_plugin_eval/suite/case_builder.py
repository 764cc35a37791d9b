"""Makes a `Case` from the fields that were written, wherever that was.

A reader puts the values into a `Draft`, over those of `defaults.yaml`: `case_files.py` those of `prompt.md`
and `case.yaml`, `row_fields.py` those of a row, and `python_case` those of `eval_case` and
`plugin_eval.run`. From there on, all are treated alike.
"""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_plugin_eval.model.case import FIELDS, Case, Source
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.suite import context
from pytest_plugin_eval.suite.conversation_fields import check_conversation
from pytest_plugin_eval.suite.defaults import defaults_for
from pytest_plugin_eval.suite.draft import Draft
from pytest_plugin_eval.suite.field_places import take_defaults
from pytest_plugin_eval.suite.fields import valid_values
from pytest_plugin_eval.suite.grader_files import Graders
from pytest_plugin_eval.suite.main_agent import agent_fields

PROMPT_PLACEHOLDER = "TODO: describe what the agent should do"

_HOW_TO_SET_THE_PROMPT = {"python": "pass prompt=", "case_yaml": "set execution.prompt, or add a prompt.md"}


def build_case(
    draft: Draft, suite: Suite, *, name: str, source: Source, checked_prompt: str | None = None
) -> Case:
    """The case, as yet without graders. Raises `LoadError` if the draft has an error, old or new.

    `checked_prompt` is for a reader that has its own rules for the prompt.
    """
    values = valid_values(draft)
    values["name"] = name
    if checked_prompt is None:
        checked_prompt = _checked_prompt(draft, values.get("prompt", ""), source)
    values["prompt"] = checked_prompt
    for field, value in values.items():
        if value and FIELDS[field].declaration.is_ignored:
            draft.report(f"{field!r} has no effect under pytest; remove it", field, severity="warning")
    check_conversation(draft, values)
    values.update(context.find_on_disk(draft, suite, values))
    values.update(agent_fields(draft, values))
    return Case(
        **_as_attributes(values),
        suite=suite,
        file=draft.file,
        source=source,
        mock_dirs=context.mock_folders(draft.file.parent, suite),
        key_places={field: draft.locate("", field) for field in draft.values},
        inherited=draft.inherited,
        warnings=draft.finish(),
    )


def python_case(fields: Mapping[str, Any], *, name: str, file: Path, line: int, suite: Suite) -> Case:
    """The case that these keyword arguments describe. None stands for a field's built-in default."""
    draft = Draft(file, line)
    defaults = defaults_for(file.parent, suite.eval_dir)
    take_defaults(draft, defaults)
    own = dict(fields)
    if isinstance(own.get("context"), Mapping):
        own.update(own.pop("context"))
    for field, value in own.items():
        draft.drop(field)
        if field == "files" and isinstance(value, Mapping):
            draft.values[field] = dict(value)  # a path as a file's content is a mistake, and not text
        elif value is not None:
            draft.values[field] = _as_written(value)
    graders = Graders(draft)
    graders.add_listed(defaults.documents)
    case = build_case(draft, suite, name=name, source="python")
    return dataclasses.replace(
        case,
        graders=tuple(graders.specs),
        grader_places=graders.places,
        key_places={**case.key_places, **graders.key_places},
    )


def _as_written(value: object) -> object:
    """The value as a file would have it: with lists for tuples, and text for paths."""
    if isinstance(value, list | tuple):
        return [_as_written(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _as_written(item) for key, item in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value


def _checked_prompt(draft: Draft, prompt: str, source: Source) -> str:
    is_text = isinstance(draft.values.get("prompt", ""), str)  # anything else is reported already
    if is_text and not prompt.strip():
        advice = _HOW_TO_SET_THE_PROMPT.get(source, "write it below the frontmatter")
        draft.report(f"the prompt is empty; {advice}", "prompt")
    if PROMPT_PLACEHOLDER in prompt:
        draft.report("the prompt still has the template's TODO line; write what a user would ask", "prompt")
    if source == "python":
        # The margins of a triple-quoted string are layout, like those of a Markdown body.
        return prompt.strip()
    return prompt


def _as_attributes(values: Mapping[str, Any]) -> dict[str, Any]:
    """The keyword arguments for `Case`. A field of a group, such as `threshold`, goes into its group."""
    attributes: dict[str, Any] = {}
    for name, value in values.items():
        group = FIELDS[name].group
        if group is None:
            attributes[name] = value
        else:
            so_far = attributes.get(group, getattr(Case, group))
            attributes[group] = dataclasses.replace(so_far, **{name: value})
    return attributes
