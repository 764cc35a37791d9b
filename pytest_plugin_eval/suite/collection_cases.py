"""One row of `routing.yaml`, `trigger-eval.json` or `evals.json`, as a `Case`."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

from pytest_plugin_eval.agent.tools import READ_TOOLS
from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.suite import context
from pytest_plugin_eval.suite.case import Case, Gates, Plugin, Source, Suite
from pytest_plugin_eval.suite.draft import Draft, path_in
from pytest_plugin_eval.suite.fields import Paths
from pytest_plugin_eval.suite.graders import ExpectationGrader, GraderSpec, RouteGrader
from pytest_plugin_eval.suite.layout import as_list
from pytest_plugin_eval.suite.plugins import skill_folders, skill_names
from pytest_plugin_eval.suite.reading import Document, Key
from pytest_plugin_eval.suite.validation import unknown

EVAL_MAX_TURNS = 30  # these are whole tasks, and the file has no field for a limit


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is blank; write it, or remove the entry")
    return text.strip()


def _text_of(expectation: object) -> object:
    if isinstance(expectation, dict):
        return expectation.get("text", expectation.get("description", expectation))
    return expectation


_Text = Annotated[str, AfterValidator(_not_blank)]
_Expectations = Annotated[list[Annotated[_Text, BeforeValidator(_text_of)]], BeforeValidator(as_list)]


class _Row(BaseModel):
    """Published files carry keys of their own, so those are let through."""

    model_config = ConfigDict(strict=True, defer_build=True)


class _Query(_Row):
    query: _Text
    should_trigger: bool


class _Eval(_Row):
    prompt: _Text
    expected_output: Any = None
    files: Paths | None = None
    expectations: _Expectations | None = None
    assertions: _Expectations | None = None


def routing_case(document: Document, keys: tuple[Key, ...], name: str, suite: Suite) -> Case:
    plugin = _plugin(document, suite)
    written = str(keys[0])
    skills = skill_names(plugin)
    skill = next((each for each in skills if each in (written, f"{plugin.name}:{written}")), None)
    draft = Draft(document.path)
    if written.casefold() == "none":
        skill = None
    elif skill is None:
        choices = [each.partition(":")[2] for each in skills]
        message = unknown("skill", written.removeprefix(f"{plugin.name}:"), [*choices, "none"])
        draft.problems.append(document.problem(message, written))
    if (comment := document.comment_after(*keys)) and not comment.startswith("# "):
        message = f"the prompt ends before {comment!r}, which YAML reads as a comment; put it in quotes"
        draft.problems.append(document.problem(message, *keys, severity="warning"))
    with draft.gathering():
        prompt = document.validate(_Text, *keys)
    draft.finish()
    return _case(
        draft, document, keys, name, suite, "routing", prompt, RouteGrader(name="route", skill=skill)
    )


def trigger_case(document: Document, keys: tuple[Key, ...], name: str, suite: Suite) -> Case:
    row = document.validate(_Query, *keys)
    plugin = _plugin(document, suite)
    skill = _own_skill(document, plugin)
    if skill is None:
        message = f"belongs to no one skill of {plugin.name!r}; move it to skills/<name>/evals/"
        raise LoadError(document.problem(message))
    grader = RouteGrader(name="route", skill=skill[0], fires=row.should_trigger)
    return _case(Draft(document.path), document, keys, name, suite, "trigger_eval", row.query, grader)


def eval_case(document: Document, keys: tuple[Key, ...], name: str, suite: Suite) -> Case:
    row = document.validate(_Eval, *keys)
    draft = Draft(document.path)
    graders = [
        ExpectationGrader(name=f"expectation-{number}", criteria=text)
        for number, text in enumerate(row.expectations or row.assertions or [], 1)
    ]
    if not graders and isinstance(row.expected_output, str) and row.expected_output.strip():
        graders = [ExpectationGrader(name="expected-output", criteria=row.expected_output.strip())]
    if not graders:
        message = "there is nothing to judge; add 'expectations', or an 'expected_output' text"
        draft.problems.append(document.problem(message, *keys))

    skill = _own_skill(document, suite.plugin) if suite.plugin else None
    roots = [*([skill[1]] if skill else []), suite.eval_dir.parent, document.path.parent]
    files: dict[str, Path] = {}
    for index, written in enumerate(row.files or []):
        try:
            files |= _workspace_files(roots, written, document.path)
        except ValueError as error:
            draft.problems.append(document.problem(f"file {error}", *keys, "files", index))
    case = _case(draft, document, keys, name, suite, "evals_json", row.prompt, *graders)
    return dataclasses.replace(case, workspace_files=files, max_turns=EVAL_MAX_TURNS)


def _workspace_files(roots: list[Path], written: str, evals_file: Path) -> dict[str, Path]:
    root = next((root for root in roots if os.path.exists(root / written)), roots[0])
    path = path_in(root, written, want_folder=os.path.isdir(root / written))
    if evals_file.is_relative_to(path):
        raise ValueError(f"{written!r} would show the agent its expectations; name only the input files")
    files = sorted(filter(os.path.isfile, path.rglob("*"))) if path.is_dir() else [path]
    return {file.relative_to(root).as_posix(): file for file in files}


def _plugin(document: Document, suite: Suite) -> Plugin:
    if suite.plugin is None:
        message = "no plugin encloses this file, so there is no skill to reach; pass --eval-plugin"
        raise LoadError(document.problem(message))
    if errors := [problem for problem in suite.plugin.problems if problem.severity == "error"]:
        raise LoadError(*errors)
    return suite.plugin


def _own_skill(document: Document, plugin: Plugin) -> tuple[str, Path] | None:
    """The skill that holds the file, that the file or its folder names, or that is the only one."""
    skills = skill_folders(plugin)
    for folder in document.path.parents:
        if holder := next((skill for skill in skills.items() if skill[1] == folder), None):
            return holder
    declared = document.data.get("skill_name") if isinstance(document.data, dict) else None
    for label in (declared, *(folder.name for folder in document.path.parents[:2])):
        if (name := f"{plugin.name}:{label}") in skills:
            return name, skills[name]
    return next(iter(skills.items())) if len(skills) == 1 else None


def _case(
    draft: Draft,
    document: Document,
    keys: tuple[Key, ...],
    name: str,
    suite: Suite,
    source: Source,
    prompt: str,
    *graders: GraderSpec,
) -> Case:
    place = document.problem("", *keys)
    is_routing = source != "evals_json"
    return Case(
        name=name,
        suite=suite,
        file=document.path,
        source=source,
        prompt=prompt,
        graders=graders,
        gates=Gates(threshold=0.5 if is_routing else None),
        tags=("routing",) if is_routing else (),
        plugins=context.plugins_of(draft, suite, []),
        allowed_tools=(*READ_TOOLS, "Skill"),
        mock_dirs=context.mock_folders(document.path.parent, suite),
        warnings=draft.finish(),
        grader_places={grader.name: place for grader in graders},
        key_places={"prompt": place},
    )
