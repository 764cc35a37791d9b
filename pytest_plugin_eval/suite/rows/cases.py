"""One row of `routing.yaml` or of a skill-creator file, as a `Case`."""

from __future__ import annotations

import dataclasses
import os
import re
from typing import Annotated

from pydantic import AfterValidator, Field

from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.grading.settings import GraderSpec, RouteGrader, ToolUsedGrader
from pytest_plugin_eval.model.case import Case, Gates, Plugin, Source, Suite
from pytest_plugin_eval.model.tools import READ_TOOLS
from pytest_plugin_eval.plugin.finding import skill_folders, skill_names
from pytest_plugin_eval.reading.documents import Document, Key
from pytest_plugin_eval.reading.validation import unknown
from pytest_plugin_eval.suite import context
from pytest_plugin_eval.suite.draft import Draft
from pytest_plugin_eval.suite.rows.assertions import literal_pattern
from pytest_plugin_eval.suite.rows.checks import Checks, checks_of
from pytest_plugin_eval.suite.rows.dialects import WrittenRow
from pytest_plugin_eval.suite.rows.inputs import inputs_of
from pytest_plugin_eval.suite.rows.skills import holding_skill, own_skill, skill_called

# These are whole tasks, and skill-creator sets them no limit. Ours only stop a run that has run away.
EVAL_MAX_TURNS = 100
EVAL_TIMEOUT_SECONDS = 1800


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is blank; write it, or remove the entry")
    return text.strip()


_Text = Annotated[str, AfterValidator(_not_blank)]
_Turns = Annotated[int, Field(strict=True, ge=1, le=200)]
_Seconds = Annotated[int, Field(strict=True, ge=1, le=3600)]


def routing_case(document: Document, keys: tuple[Key, ...], suite: Suite, name: str) -> Case:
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
        draft.problems.append(document.problem(message, *keys))
    with draft.gathering():
        prompt = document.validate(_Text, *keys)
    draft.finish()
    return _case(
        draft, document, keys, name, suite, "routing", prompt, RouteGrader(name="route", skill=skill)
    )


def is_trigger_query(document: Document, row: WrittenRow) -> bool:
    """Whether the row asks only if a skill fires."""
    if not _is_about_firing(document, row):
        return False
    checks = _checks(document, row)
    return not checks.graders and not checks.faults


def wants_a_skill(document: Document, row: WrittenRow) -> bool:
    if row.fires is not None:
        return row.fires
    return _named_skill(document, row) is not None


def trigger_case(document: Document, row: WrittenRow, suite: Suite, name: str) -> Case:
    skill, fires = _firing(document, row, suite)
    grader = RouteGrader(name="route", skill=skill, fires=fires)
    return _row_case(Draft(document.path), document, row, name, suite, "trigger_eval", [grader])


def eval_case(document: Document, row: WrittenRow, suite: Suite, name: str) -> Case:
    if not isinstance(row.value, dict):
        raise LoadError(document.problem('this must be a mapping, as in {"prompt": "..."}', *row.keys))
    draft = Draft(document.path)
    checks = _checks(document, row)
    draft.problems += [document.problem(message, *keys) for message, keys in checks.faults]
    for key in document.repeated_keys(*row.keys):  # only the last would be read
        draft.problems.append(document.problem(f"{key!r} is written twice; keep one", *row.keys, key))
    if row.prompt_key and not checks.graders and not checks.faults:
        message = "there is nothing to judge; add 'expectations', an 'expected_output' or 'should_trigger'"
        draft.problems.append(document.problem(message, *row.keys))
    firing = []
    turns, seconds = EVAL_MAX_TURNS, EVAL_TIMEOUT_SECONDS
    with draft.gathering():
        if "max_turns" in row.fields:
            turns = document.validate(_Turns, *row.keys_to("max_turns"))
        if "timeout_seconds" in row.fields:
            seconds = document.validate(_Seconds, *row.keys_to("timeout_seconds"))
        if _is_about_firing(document, row):
            firing = _firing_graders(document, row, suite)
    case = _row_case(draft, document, row, name, suite, "evals_json", [*checks.graders, *firing])
    # Whether a skill fired is left out of the score when there is a baseline, so it is a gate.
    gates = Gates(required=tuple(grader.name for grader in firing))
    return dataclasses.replace(case, max_turns=turns, timeout_seconds=seconds, gates=gates)


def _row_case(
    draft: Draft,
    document: Document,
    row: WrittenRow,
    name: str,
    suite: Suite,
    source: Source,
    graders: list[GraderSpec],
) -> Case:
    folder = document.path.parent
    roots = [suite.eval_dir.parent, folder, folder / "files", folder / "fixtures", suite.root]
    skill_folder = holding_skill(document.path, suite)
    skill = own_skill(document.path, row, suite)
    if skill_folder is None and suite.plugin and skill:
        skill_folder = skill_folders(suite.plugin).get(skill)
    inputs = inputs_of(document, row, [skill_folder, *roots] if skill_folder else roots)
    draft.problems += inputs.problems
    case = _case(draft, document, row.keys, name, suite, source, inputs.prompt, *graders)
    if source == "evals_json":
        # Only the user can grant these. Asking for them gives the file one warning before anything is paid.
        has_scripts = skill_folder and os.path.isdir(skill_folder / "scripts")
        wanted = ("Write", "Bash") if has_scripts else ("Write",)
        case = dataclasses.replace(case, allowed_tools=(*case.allowed_tools, *wanted))
    return dataclasses.replace(case, skill=skill, workspace_files=inputs.copied, inline_files=inputs.inline)


def _checks(document: Document, row: WrittenRow) -> Checks:
    return checks_of(row, read_elsewhere=(_skill_key(document, row),))


def _is_about_firing(document: Document, row: WrittenRow) -> bool:
    return bool(row.trigger_key or row.fires is not None or _skill_key(document, row))


def _skill_key(document: Document, row: WrittenRow) -> str | None:
    """The key that names the skill that should fire. Its value is null when none should."""
    if row.has_key("expected_skill"):
        return "expected_skill"
    if isinstance(row.fields.get("should_trigger"), str) and row.fires is None:
        is_answer = row.fields["should_trigger"].casefold() in ("yes", "no", "maybe")
        return None if is_answer else "should_trigger"
    expected = row.fields.get("expected", "")
    is_name = isinstance(expected, str) and re.fullmatch(r"[\w:-]*", expected)
    if "trigger" in document.path.name.lower() and row.has_key("expected") and is_name:
        return None if row.trigger_key == "expected" else "expected"
    return None


def _named_skill(document: Document, row: WrittenRow) -> str | None:
    written = row.fields.get(_skill_key(document, row) or "")
    return None if written is None or str(written).casefold() == "none" else str(written)


def _firing(document: Document, row: WrittenRow, suite: Suite) -> tuple[str | None, bool]:
    """The skill that the row is about, and whether it should fire. `(None, True)` asks for no skill."""
    plugin = _plugin(document, suite)
    if row.trigger_key and row.fires is None and row.trigger_key != _skill_key(document, row):
        message = f"{row.trigger_key!r} must be true or false"
        raise LoadError(document.problem(message, *row.keys_to(row.trigger_key)))
    own = own_skill(document.path, row, suite)
    written = _named_skill(document, row)
    if written and not (own and row.fires is False):
        skill = skill_called(written, plugin)
        if skill is None:
            message = (
                f"expects the skill {written!r}, which {plugin.name!r} does not have; "
                "name one of its own, or pass --eval-plugin"
            )
            raise LoadError(document.problem(message, *row.keys_to(_skill_key(document, row) or "")))
        return skill, row.fires is not False
    if own:
        return own, bool(row.fires)
    if _skill_key(document, row) and not row.fires:
        return None, True
    message = (
        f"belongs to no one skill of {plugin.name!r}; move it to skills/<name>/evals/, or set 'skill_name'"
    )
    raise LoadError(document.problem(message))


def _firing_graders(document: Document, row: WrittenRow, suite: Suite) -> list[ToolUsedGrader]:
    skill, fires = _firing(document, row, suite)
    skills = [skill] if skill else skill_names(_plugin(document, suite))
    names = [name for each in skills for name in (each, each.partition(":")[2])]
    words = str(row.fields.get(row.prompt_key or "", "")).split()
    is_wanted = bool(skill) and fires
    if words and words[0] in [f"/{name}" for name in names]:  # it then starts without a Skill call
        if is_wanted:
            return []
        message = f"the prompt starts {words[0]}, which the entry says must not fire; change one of them"
        raise LoadError(document.problem(message, *row.keys))
    pattern = f'"skill":"/?({"|".join(map(literal_pattern, names))})"'
    if is_wanted:
        return [ToolUsedGrader(name="skill-fires", tool="Skill", input_match=pattern)]
    return [
        ToolUsedGrader(name="skill-stays-out", tool="Skill", input_match=pattern, min=0, max=0, arm="both")
    ]


def _plugin(document: Document, suite: Suite) -> Plugin:
    if suite.plugin is None:
        message = "no plugin encloses this file, so there is no skill to reach; pass --eval-plugin"
        raise LoadError(document.problem(message))
    if errors := [problem for problem in suite.plugin.problems if problem.severity == "error"]:
        raise LoadError(*errors)
    return suite.plugin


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
