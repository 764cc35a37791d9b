"""One row of `routing.yaml` or of a skill-creator file, as a `Case`."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from pytest_plugin_eval.errors import LoadError, gathering
from pytest_plugin_eval.grading.spec import GraderSpec
from pytest_plugin_eval.grading.types.route import RouteGrader
from pytest_plugin_eval.model.case import Case, Source
from pytest_plugin_eval.model.suite import Plugin, Suite
from pytest_plugin_eval.model.trace import AGENT_MARK, agent_label
from pytest_plugin_eval.plugin.agents import model_of_agent, routable_names
from pytest_plugin_eval.plugin.components import agent_files
from pytest_plugin_eval.plugin.finding import skill_folders
from pytest_plugin_eval.reading.documents import Document, Key
from pytest_plugin_eval.reading.validation import unknown
from pytest_plugin_eval.suite.draft import Draft
from pytest_plugin_eval.suite.fields import type_of
from pytest_plugin_eval.suite.row_fields import check_inputs_fit, row_case, with_fallbacks, with_own
from pytest_plugin_eval.suite.rows import firing
from pytest_plugin_eval.suite.rows.agents import agent_of
from pytest_plugin_eval.suite.rows.checks import Checks, checks_of
from pytest_plugin_eval.suite.rows.dialects import WrittenRow
from pytest_plugin_eval.suite.rows.inputs import inputs_of
from pytest_plugin_eval.suite.rows.skills import holding_skill, own_skill

# These are whole tasks, and skill-creator sets them no limit. Ours only stop a run that has run away.
EVAL_MAX_TURNS = 100
EVAL_TIMEOUT_SECONDS = 1800


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is blank; write it, or remove the entry")
    return text.strip()


_Text = Annotated[str, AfterValidator(_not_blank)]


def routing_case(document: Document, keys: tuple[Key, ...], suite: Suite, name: str) -> Case:
    """The prompt of `routing.yaml` at these keys, of which the first names the skill."""
    plugin = firing.plugin_under_test(document, suite)
    draft = Draft(document.path)
    with gathering(draft.problems):
        skill = _routed_skill(str(keys[0]), plugin, document)
    comment = document.comment_after(*keys)
    if comment and not comment.startswith("# "):
        message = f"the prompt ends before {comment!r}, which YAML reads as a comment; put it in quotes"
        draft.problems.append(document.problem(message, *keys))
    with gathering(draft.problems):
        prompt = document.validate(_Text, *keys)
    draft.finish()
    grader = RouteGrader(name="route", skill=skill)
    return _case(draft, document, keys, name, suite, "routing", prompt, grader)


def is_trigger_query(document: Document, row: WrittenRow) -> bool:
    """Whether the row asks only if a skill fires."""
    if not firing.is_about_firing(document, row):
        return False
    checks = _checks(document, row)
    return not checks.graders and not checks.faults


def trigger_case(document: Document, row: WrittenRow, suite: Suite, name: str) -> Case:
    """A row that asks only if a skill fires."""
    agent = agent_of(document, row, suite)
    if agent and row.fires is not None and not firing.skill_key(document, row):
        wanted = firing.Firing(skill=agent_label(agent.name), fires=row.fires)
    else:
        wanted = firing.firing_of(document, row, suite)
    grader = RouteGrader(name="route", skill=wanted.skill, fires=wanted.fires)
    case = _row_case(Draft(document.path), document, row, name, suite, "trigger_eval", [grader])
    return _with_neighbour(case, wanted.neighbour)


def eval_case(document: Document, row: WrittenRow, suite: Suite, name: str) -> Case:
    """A row that has work to judge."""
    if not isinstance(row.value, dict):
        raise LoadError(document.problem('this must be a mapping, as in {"prompt": "..."}', *row.keys))
    draft = Draft(document.path)
    checks = _checks(document, row)
    for message, keys in checks.faults:
        draft.problems.append(document.problem(message, *keys))
    for key in document.repeated_keys(*row.keys):  # only the last would be read
        draft.problems.append(document.problem(f"{key!r} is written twice; keep one", *row.keys, key))
    if row.prompt and not checks.graders and not checks.faults:
        message = "there is nothing to judge; add 'expectations', an 'expected_output' or 'should_trigger'"
        draft.problems.append(document.problem(message, *row.keys))

    firing_graders = []
    neighbour = None
    agent = None
    turns, seconds = None, None
    with gathering(draft.problems):
        if "max_turns" in row.fields:
            turns = document.validate(type_of("max_turns"), *row.keys_to("max_turns"))
        if "timeout_seconds" in row.fields:
            seconds = document.validate(type_of("timeout_seconds"), *row.keys_to("timeout_seconds"))
        agent = agent_of(document, row, suite)
        if agent:
            draft.problems += agent.warnings
        if agent and row.fires is not None:
            message = (
                f"{agent.name} is this entry's main agent, so it always runs; ask if it fires in another"
            )
            draft.problems.append(document.problem(message, *row.keys))
        elif firing.is_about_firing(document, row):
            wanted = firing.firing_of(document, row, suite)
            neighbour = wanted.neighbour
            firing_graders = firing.firing_graders(wanted, document, row, suite)
    case = _row_case(draft, document, row, name, suite, "evals_json", [*checks.graders, *firing_graders])
    if agent:
        case = _with_agent(case, agent.name)
    # What only the plugin makes possible is left out of the score when there is a baseline, so it is a gate.
    required = [grader for grader in checks.graders if grader.arm == "with-only"] + firing_graders
    gates = replace(case.gates, required=(*case.gates.required, *(grader.name for grader in required)))
    case = with_fallbacks(case, max_turns=EVAL_MAX_TURNS, timeout_seconds=EVAL_TIMEOUT_SECONDS)
    case = with_own(case, max_turns=turns, timeout_seconds=seconds)
    return replace(_with_neighbour(case, neighbour), gates=gates)


def _routed_skill(written: str, plugin: Plugin, document: Document) -> str | None:
    if written.casefold() == "none":
        return None
    names = routable_names(plugin)
    # A skill comes before an agent of the same name, which is then written `agents/name`.
    for full_name in (written, f"{plugin.name}:{written}"):
        for candidate in (full_name, agent_label(full_name)):
            if candidate in names:
                return candidate
    choices = [name.partition(":")[2].removeprefix(AGENT_MARK) for name in names]
    kind = "skill or agent" if agent_files(plugin) else "skill"
    message = unknown(kind, written.removeprefix(f"{plugin.name}:"), [*choices, "none"])
    raise LoadError(document.problem(message, written))


def _with_agent(case: Case, agent: str) -> Case:
    """The case with a main agent. Both arms run the agent's model, unless `defaults.yaml` names one."""
    return with_fallbacks(with_own(case, agent=agent), model=model_of_agent(agent, case.plugins))


def _checks(document: Document, row: WrittenRow) -> Checks:
    return checks_of(row, read_elsewhere=(firing.skill_key(document, row),))


def _with_neighbour(case: Case, neighbour: Plugin | None) -> Case:
    """A prompt that should go to the skill next door can do so only if that is loaded too."""
    if neighbour is None:
        return case
    return replace(case, plugins=(*case.plugins, neighbour))


def _row_case(
    draft: Draft,
    document: Document,
    row: WrittenRow,
    name: str,
    suite: Suite,
    source: Source,
    graders: list[GraderSpec],
) -> Case:
    skill = own_skill(document.path, row, suite)
    skill_folder = holding_skill(document.path, suite)
    if skill_folder is None and suite.plugin and skill:
        skill_folder = skill_folders(suite.plugin).get(skill)
    inputs = inputs_of(document, row, _input_roots(document.path, suite, skill_folder), suite.eval_dir)
    draft.problems += inputs.problems
    if inputs.replies and source == "trigger_eval":
        message = "later messages cannot be played in a trigger query; add 'expectations', or remove them"
        draft.problems.append(document.problem(message, *row.keys))
    case = _case(draft, document, row.keys, name, suite, source, inputs.prompt, *graders)
    tools = list(case.allowed_tools)
    if source == "evals_json" and "allowed_tools" not in case.inherited:
        # Only the user can grant these. Asking for them gives the file one warning before anything is paid.
        tools.append("Write")
        if skill_folder and os.path.isdir(skill_folder / "scripts"):
            tools.append("Bash")
    if inputs.copied or inputs.inline:
        case = with_own(case, files={})
        check_inputs_fit(case, [*inputs.copied, *inputs.inline])
    return replace(
        with_own(case, baseline_prompt=inputs.baseline_prompt, replies=inputs.replies),
        skill=skill,
        allowed_tools=tuple(tools),
        workspace_files=inputs.copied,
        inline_files=inputs.inline,
    )


def _input_roots(file: Path, suite: Suite, skill_folder: Path | None) -> list[Path]:
    """The folders that a path in `files` may start from, in the order in which they are tried."""
    folder = file.parent
    roots = [suite.eval_dir.parent, folder, folder / "files", folder / "fixtures", suite.root]
    if skill_folder:
        roots.insert(0, skill_folder)
    return roots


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
    return row_case(draft, place, suite, name=name, source=source, prompt=prompt, graders=graders)
