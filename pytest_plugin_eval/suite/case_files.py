"""Merges `prompt.md` and `case.yaml`, or a Python case's arguments, into a `Case`."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_plugin_eval.errors import LoadError, Problem, did_you_mean
from pytest_plugin_eval.model.case import Case, Gates, Source, Suite
from pytest_plugin_eval.plugin.components import text_of
from pytest_plugin_eval.reading.documents import Document
from pytest_plugin_eval.reading.folders import names_in
from pytest_plugin_eval.reading.validation import unknown, validate
from pytest_plugin_eval.suite import context, layout
from pytest_plugin_eval.suite.draft import Draft
from pytest_plugin_eval.suite.fields import (
    CONTEXT,
    EXECUTION,
    FRONTMATTER,
    GATES,
    OUR_FIELDS,
    TOP_LEVEL,
    CaseFields,
)
from pytest_plugin_eval.suite.grader_files import Graders

PROMPT_PLACEHOLDER = "TODO: describe what the agent should do"

_CASE_KEY = re.compile(r"^(schema_version|graders|execution|pytest):", re.MULTILINE)
_BLOCKS = {"execution": EXECUTION, "context": CONTEXT, "pytest": (*GATES, *OUR_FIELDS)}
_YAML_KEYS = (*TOP_LEVEL, *_BLOCKS, "graders")
_NOTES = ("schema_version", "name", "description", "expected_outcome", "tags")  # no score depends on these


def load_case(
    file: Path,
    suite: Suite,
    *,
    name: str,
    prompt: Document | None,
    settings: Document | None,
    unreadable: Sequence[Problem],
) -> Case:
    """`settings` is `case.yaml`. `unreadable` has the problems of a file that could not be parsed."""
    draft = Draft(file)
    if settings and settings.data:
        _take_yaml(draft, settings)
    if prompt:
        _take_frontmatter(draft, prompt)
    problems_so_far = len(draft.problems)
    graders = Graders(draft, settings)
    found_graders = graders.specs or graders.python_files or len(draft.problems) > problems_so_far
    if unreadable:  # what seems to be missing may be in that file
        raise LoadError(*unreadable, *draft.problems)
    if not found_graders:
        _report_no_graders(draft)
    if settings and settings.data:
        _check_header(draft, settings, name)
    _check_for_ignored_files(draft)

    source: Source = "case_yaml" if prompt is None else "mixed" if settings and settings.data else "prose"
    case = _assemble(draft, suite, name=name, source=source)
    return dataclasses.replace(
        case,
        graders=tuple(graders.specs),
        python_grader_files=tuple(graders.python_files),
        grader_places=graders.places,
        key_places={**case.key_places, **graders.key_places},
    )


def python_case(fields: Mapping[str, Any], *, name: str, file: Path, line: int, suite: Suite) -> Case:
    draft = Draft(file, line)
    draft.values = {key: _as_written(value) for key, value in fields.items() if value is not None}
    if isinstance(draft.values.get("context"), dict):
        draft.values |= draft.values.pop("context")
    return _assemble(draft, suite, name=name, source="python")


def _as_written(value: object) -> object:
    """Python's tuples and paths, as a file would have them."""
    if isinstance(value, list | tuple):
        return list(map(_as_written, value))
    if isinstance(value, Mapping):
        return {key: _as_written(item) for key, item in value.items()}
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _take_yaml(draft: Draft, settings: Document) -> None:
    for key, value in settings.data.items():
        if key in TOP_LEVEL:
            draft.take(settings, key, value=value)
        elif key not in _YAML_KEYS:
            draft.problems.append(_without_effect(settings, _YAML_KEYS, key))
        elif key in _BLOCKS and not isinstance(value, dict):
            message = f"{key!r} must be a mapping; indent its keys below it, or leave it out"
            draft.problems.append(settings.problem(message, key))
        elif key in _BLOCKS:
            for inner in value:
                if inner in _BLOCKS[key]:
                    draft.take(settings, key, inner, value=value[inner])
                elif key == "pytest":
                    draft.problems.append(
                        settings.problem(unknown("key", inner, [*_BLOCKS[key]]), key, inner)
                    )
                else:
                    draft.problems.append(_without_effect(settings, _BLOCKS[key], key, inner))


def _without_effect(settings: Document, known: Sequence[str], *keys: str) -> Problem:
    """An error if it was meant as a setting: the case would be scored without what its author asked for."""
    home = _home_of(keys[-1])
    advice = f"; move it {home}" if home else did_you_mean(keys[-1], known)
    message = f"{'.'.join(keys)!r} has no effect{advice or '; remove it'}"
    meant = keys[-1] if home else next((key for key in known if repr(key) in advice), None)
    is_harmless = meant is None or meant in _NOTES
    return settings.problem(message, *keys, severity="warning" if is_harmless else "error")


def _home_of(key: str) -> str | None:
    """Where in `case.yaml` this key belongs."""
    if key in _YAML_KEYS:
        return "to the top level"
    return next((f"under `{block}:`" for block, keys in _BLOCKS.items() if key in keys), None)


def _take_frontmatter(draft: Draft, prompt: Document) -> None:
    for key, value in prompt.data.items():
        if key in FRONTMATTER:
            draft.take(prompt, key, value=value)
            continue
        if key == "prompt":
            message = "'prompt' is not a frontmatter key; write the prompt below the closing `---`"
        elif home := _home_of(key):
            message = f"{key!r} is not a frontmatter key; move it {home} in case.yaml"
        else:
            message = unknown("key", key, list(FRONTMATTER))
        draft.problems.append(prompt.problem(message, key))
    if prompt.body:
        draft.take_body(prompt, "prompt")


def _check_header(draft: Draft, settings: Document, name: str) -> None:
    lines = {"schema_version": 'schema_version: "1.1"', "name": f"name: {name}"}
    if missing := " and ".join(f"`{line}`" for key, line in lines.items() if key not in draft.values):
        if settings.data.keys() == {"pytest"}:
            message = f"`claude plugin eval` would refuse this file; add {missing}"
            draft.problems.append(settings.problem(message, severity="warning"))
        else:
            draft.problems.append(settings.problem(f"a case with a case.yaml needs a header; add {missing}"))


def _report_no_graders(draft: Draft) -> None:
    others = (name for name in names_in(draft.file.parent) if name != "graders")
    slip = next((name for name in others if did_you_mean(name, ["graders"])), None)
    advice = "add graders/<name>.md, or list `graders:` in case.yaml"
    draft.report(f"the case has no graders; {advice}" + (f" ({slip} is not read)" if slip else ""))


def _check_for_ignored_files(draft: Draft) -> None:
    """A `case.yml` beside `prompt.md` may be a fixture, so this is an error only if it has a case's keys."""
    names = names_in(draft.file.parent)
    for name in names:
        if (wanted := layout.meant_for(name)) and not layout.find(wanted, names):
            message = f"is not read; rename it to {wanted} if it is a part of the case"
            file = draft.file.parent / name
            is_a_case = wanted == layout.CASE_FILE and _CASE_KEY.search(text_of(file))
            draft.problems.append(
                Problem(path=file, message=message, severity="error" if is_a_case else "warning")
            )


def _assemble(draft: Draft, suite: Suite, *, name: str, source: Source) -> Case:
    fields = _valid_fields(draft)
    if isinstance(draft.values.get("prompt", ""), str) and not fields.prompt.strip():
        places = {"python": "pass prompt=", "case_yaml": "set execution.prompt, or add a prompt.md"}
        draft.report(f"the prompt is empty; {places.get(source, 'write it below the frontmatter')}", "prompt")
    if PROMPT_PLACEHOLDER in fields.prompt:
        draft.report("the prompt still has the template's TODO line; write what a user would ask", "prompt")
    for field in ("artifact_publish", "growthbook_overrides"):
        if getattr(fields, field):
            draft.report(f"{field!r} has no effect under pytest; remove it", field, severity="warning")

    plugins = context.plugins_of(draft, suite, fields.plugins)
    case = Case(
        name=name,
        suite=suite,
        file=draft.file,
        source=source,
        # The margins of a triple-quoted string are layout, like those of a Markdown body.
        prompt=fields.prompt.strip() if source == "python" else fields.prompt,
        baseline_prompt=fields.baseline_prompt or None,
        gates=Gates(threshold=fields.threshold, min_delta=fields.min_delta, required=tuple(fields.required)),
        tags=tuple(fields.tags),
        plugins=plugins,
        plugin_options=context.plugin_options(draft, fields.plugin_options, plugins),
        runs=fields.runs or Case.runs,
        model=fields.model or None,
        max_turns=fields.max_turns or Case.max_turns,
        timeout_seconds=fields.timeout_seconds or Case.timeout_seconds,
        allowed_tools=tuple(fields.allowed_tools),
        disallowed_tools=tuple(fields.disallowed_tools),
        append_system_prompt=fields.append_system_prompt or None,
        env=fields.env,
        scaffold_script=context.named_file(draft, "scaffold_script", fields.scaffold_script),
        history_file=context.history_file(draft, fields.history_file, plugins),
        add_dirs=context.readable_folders(draft, fields.add_dirs),
        mock_dirs=context.mock_folders(draft.file.parent, suite),
        key_places={field: draft.locate("", field) for field in draft.values},
    )
    return dataclasses.replace(case, warnings=draft.finish())


def _valid_fields(draft: Draft) -> CaseFields:
    """Without the fields that are wrong, so that the others are still checked against the disk."""
    values = dict(draft.values)

    def locate(message: str, /, *keys: str | int) -> Problem:
        values.pop(str(keys[0]), None)
        return draft.locate(message, *keys)

    with draft.gathering():
        fields: CaseFields = validate(CaseFields, draft.values, locate)
        return fields
    return CaseFields.model_validate(values)
