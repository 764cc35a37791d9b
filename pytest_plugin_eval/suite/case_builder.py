"""Makes a `Case` from the fields that were written, wherever that was.

A reader puts the values into a `Draft`: `case_files.py` those of `prompt.md` and `case.yaml`, and
`python_case` those of `eval_case` and `plugin_eval.run`. From there on, all are treated alike.
"""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_plugin_eval.model.case import FIELDS, Case, Source, Suite
from pytest_plugin_eval.suite import context
from pytest_plugin_eval.suite.draft import Draft
from pytest_plugin_eval.suite.fields import valid_values

PROMPT_PLACEHOLDER = "TODO: describe what the agent should do"

_HOW_TO_SET_THE_PROMPT = {"python": "pass prompt=", "case_yaml": "set execution.prompt, or add a prompt.md"}


def build_case(draft: Draft, suite: Suite, *, name: str, source: Source) -> Case:
    """The case, as yet without graders. Raises `LoadError` if the draft has an error, old or new."""
    values = valid_values(draft)
    values["name"] = name
    values["prompt"] = _checked_prompt(draft, values.get("prompt", ""), source)
    for field, value in values.items():
        if value and FIELDS[field].declaration.is_ignored:
            draft.report(f"{field!r} has no effect under pytest; remove it", field, severity="warning")
    values.update(context.find_on_disk(draft, suite, values))
    return Case(
        **_as_attributes(values),
        suite=suite,
        file=draft.file,
        source=source,
        mock_dirs=context.mock_folders(draft.file.parent, suite),
        key_places={field: draft.locate("", field) for field in draft.values},
        warnings=draft.finish(),
    )


def python_case(fields: Mapping[str, Any], *, name: str, file: Path, line: int, suite: Suite) -> Case:
    """The case that these keyword arguments describe. None stands for a field's default."""
    draft = Draft(file, line)
    for field, value in fields.items():
        if value is not None:
            draft.values[field] = _as_written(value)
    if isinstance(draft.values.get("context"), dict):
        draft.values.update(draft.values.pop("context"))
    return build_case(draft, suite, name=name, source="python")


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
