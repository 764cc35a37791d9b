"""What a row says about a skill firing: which skill, whether it should, and how that is graded."""

from __future__ import annotations

import re
from dataclasses import dataclass

from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.grading.types.tool_used import ToolUsedGrader
from pytest_plugin_eval.model.suite import Plugin, Suite
from pytest_plugin_eval.plugin.finding import skill_names
from pytest_plugin_eval.reading.documents import Document
from pytest_plugin_eval.suite.rows import skills
from pytest_plugin_eval.suite.rows.dialects import WrittenRow
from pytest_plugin_eval.suite.rows.skill_fired import SkillFiredGrader
from pytest_plugin_eval.suite.rows.text_assertions import literal_pattern


@dataclass(frozen=True, kw_only=True)
class Firing:
    """The skill that a row is about, and whether it should fire."""

    skill: str | None  # `plugin:name`; None asks that no skill of the plugin fires
    fires: bool
    neighbour: Plugin | None = None  # loads the skill, when the plugin under test does not


def is_about_firing(document: Document, row: WrittenRow) -> bool:
    return bool(row.trigger_key or row.fires is not None or skill_key(document, row))


def wants_a_skill(document: Document, row: WrittenRow) -> bool:
    if row.fires is not None:
        return row.fires
    return _named_skill(document, row) is not None


def skill_key(document: Document, row: WrittenRow) -> str | None:
    """The key that names the skill that should fire. Its value is null when none should."""
    if row.has_key("expected_skill"):
        return "expected_skill"
    should_trigger = row.fields.get("should_trigger")
    if isinstance(should_trigger, str) and row.fires is None:
        if should_trigger.casefold() in ("yes", "no", "maybe"):
            return None
        return "should_trigger"
    if "trigger" in document.path.name.lower() and row.has_key("expected") and row.trigger_key != "expected":
        expected = row.fields.get("expected", "")
        if isinstance(expected, str) and re.fullmatch(r"[\w:-]*", expected):
            return "expected"
    return None


def firing_of(document: Document, row: WrittenRow, suite: Suite) -> Firing:
    """Raises `LoadError` if the row does not settle which skill it means."""
    plugin = plugin_under_test(document, suite)
    key = skill_key(document, row)
    if row.trigger_key and row.fires is None and row.trigger_key != key:
        message = f"{row.trigger_key!r} must be true or false"
        raise LoadError(document.problem(message, *row.keys_to(row.trigger_key)))
    own = skills.own_skill(document.path, row, suite)
    if own and row.fires is False:
        return Firing(skill=own, fires=False)
    written = _named_skill(document, row)
    if written:
        return _firing_of_named_skill(written, own, document, row, suite)
    if own:
        return Firing(skill=own, fires=bool(row.fires))
    if key and not row.fires:
        return Firing(skill=None, fires=True)
    message = (
        f"belongs to no one skill of {plugin.name!r}; move it to skills/<name>/evals/, or set 'skill_name'"
    )
    raise LoadError(document.problem(message))


def firing_graders(firing: Firing, document: Document, row: WrittenRow, suite: Suite) -> list[ToolUsedGrader]:
    """For a row that also has work to judge, and so runs to its end."""
    full_names = [firing.skill] if firing.skill else skill_names(plugin_under_test(document, suite))
    names = []
    for full_name in full_names:
        names += [full_name, full_name.partition(":")[2]]
    is_wanted = bool(firing.skill) and firing.fires

    words = row.prompt.split()
    if words and words[0].startswith("/") and words[0][1:] in names:
        if is_wanted:  # `/name` starts the skill without a call of the Skill tool
            return []
        message = f"the prompt starts {words[0]}, which the entry says must not fire; change one of them"
        raise LoadError(document.problem(message, *row.keys))

    pattern = f'"skill":"/?({"|".join(map(literal_pattern, names))})"'
    if is_wanted:
        return [SkillFiredGrader(name="skill-fires", tool="Skill", input_match=pattern)]
    return [
        SkillFiredGrader(name="skill-stays-out", tool="Skill", input_match=pattern, min=0, max=0, arm="both")
    ]


def plugin_under_test(document: Document, suite: Suite) -> Plugin:
    """The suite's plugin. Raises `LoadError` if there is none, or if it is broken."""
    if suite.plugin is None:
        message = "no plugin encloses this file, so there is no skill to reach; pass --eval-plugin"
        raise LoadError(document.problem(message))
    errors = [problem for problem in suite.plugin.problems if problem.severity == "error"]
    if errors:
        raise LoadError(*errors)
    return suite.plugin


def _named_skill(document: Document, row: WrittenRow) -> str | None:
    written = row.fields.get(skill_key(document, row) or "")
    if written is None or str(written).casefold() == "none":
        return None
    return str(written)


def _firing_of_named_skill(
    written: str, own: str | None, document: Document, row: WrittenRow, suite: Suite
) -> Firing:
    plugin = plugin_under_test(document, suite)
    fires = row.fires is not False
    skill = skills.skill_called(written, plugin)
    if skill:
        return Firing(skill=skill, fires=fires)
    neighbour = skills.neighbour_called(written, document.path, suite)
    if neighbour:
        return Firing(skill=skills.skill_called(written, neighbour), fires=fires, neighbour=neighbour)
    # Catalogues put the product's name before a skill's, and its evals keep the old name.
    if own and own.partition(":")[2].endswith(f"-{written}"):
        return Firing(skill=own, fires=fires)
    message = (
        f"expects the skill {written!r}, which {plugin.name!r} does not have; "
        "name one of its own, or pass --eval-plugin"
    )
    raise LoadError(document.problem(message, *row.keys_to(skill_key(document, row) or "")))
