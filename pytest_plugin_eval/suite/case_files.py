"""Reads a case's folder: its defaults, the fields of `case.yaml`, those of `prompt.md`, then the graders."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from pytest_plugin_eval.errors import LoadError, Problem, did_you_mean, has_error
from pytest_plugin_eval.model.case import Case, Source
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.reading.documents import Document, text_or_nothing
from pytest_plugin_eval.reading.folders import names_in
from pytest_plugin_eval.suite import layout
from pytest_plugin_eval.suite.case_builder import build_case
from pytest_plugin_eval.suite.defaults import Defaults, looks_like_ours
from pytest_plugin_eval.suite.draft import Draft
from pytest_plugin_eval.suite.field_places import take_case_yaml, take_defaults, take_frontmatter
from pytest_plugin_eval.suite.grader_files import Graders

_CASE_KEY = re.compile(r"^(schema_version|graders|execution|pytest):", re.MULTILINE)


def load_case(
    file: Path,
    suite: Suite,
    *,
    name: str,
    defaults: Defaults,
    prompt: Document | None,
    settings: Document | None,
    unreadable: Sequence[Problem],
) -> Case:
    """The case of this folder, or `LoadError` with all of its problems.

    `prompt` is `prompt.md`, and `settings` is `case.yaml`. `unreadable` says why one could not be parsed.
    """
    draft = Draft(file)
    take_defaults(draft, defaults)
    if settings and settings.data:
        take_case_yaml(draft, settings)
    if prompt:
        take_frontmatter(draft, prompt)

    problems_before = len(draft.problems)
    graders = Graders(draft)
    graders.add_listed(defaults.documents)
    if settings:
        graders.add_listed([settings])
    graders.add_folder()
    has_broken_grader = len(draft.problems) > problems_before
    if unreadable or has_error(defaults.problems):  # what seems to be missing may be in that file
        raise LoadError(*unreadable, *draft.problems)
    if not (graders.specs or graders.python_files or has_broken_grader):
        _report_no_graders(draft)
    if settings and settings.data:
        _check_header(draft, settings, name)
    _check_for_ignored_files(draft)
    _report_own_defaults(draft, suite)

    case = build_case(draft, suite, name=name, source=_source(prompt, settings))
    return dataclasses.replace(
        case,
        graders=tuple(graders.specs),
        python_grader_files=tuple(graders.python_files),
        grader_places=graders.places,
        key_places={**case.key_places, **graders.key_places},
    )


def _source(prompt: Document | None, settings: Document | None) -> Source:
    if prompt is None:
        return "case_yaml"
    if settings and settings.data:
        return "mixed"
    return "prose"


def _check_header(draft: Draft, settings: Document, name: str) -> None:
    """Report a case that has a `case.yaml` but no version or name, which `claude plugin eval` requires."""
    lines = []
    if "schema_version" not in draft.values:
        lines.append('`schema_version: "1.1"`')
    if "name" not in draft.values:
        lines.append(f"`name: {name}`")
    if not lines:
        return
    missing = " and ".join(lines)
    if settings.data.keys() == {"pytest"}:
        message = f"`claude plugin eval` would refuse this file; add {missing}"
        draft.problems.append(settings.problem(message, severity="warning"))
    else:
        draft.problems.append(settings.problem(f"a case with a case.yaml needs a header; add {missing}"))


def _report_no_graders(draft: Draft) -> None:
    message = "the case has no graders; add graders/<name>.md, or list `graders:` in case.yaml"
    for name in names_in(draft.file.parent):
        if name != "graders" and did_you_mean(name, ["graders"]):
            message += f" ({name} is not read)"
            break
    draft.report(message)


def _report_own_defaults(draft: Draft, suite: Suite) -> None:
    file = draft.file.with_name(layout.DEFAULTS_FILE)
    if file.parent != suite.eval_dir and looks_like_ours(file):
        message = "is in a case's folder, so it sets nothing; move it up to the group"
        draft.problems.append(
            Problem(path=file, message=f"{message}, or into a subfolder if it is a fixture")
        )


def _check_for_ignored_files(draft: Draft) -> None:
    """Report each file whose name is a slip for one that the case lacks.

    A `case.yml` beside `prompt.md` may be a fixture, so it is an error only if it has a case's keys.
    """
    names = names_in(draft.file.parent)
    for name in names:
        wanted = layout.meant_for(name)
        if not wanted or layout.find(wanted, names):
            continue
        file = draft.file.parent / name
        message = f"is not read; rename it to {wanted} if it is a part of the case"
        if wanted == layout.CASE_FILE and _CASE_KEY.search(text_or_nothing(file)):
            draft.problems.append(Problem(path=file, message=message))
        else:
            draft.problems.append(Problem(path=file, message=message, severity="warning"))
