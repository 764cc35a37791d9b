"""Which of a plugin's skills an eval file is about."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_plugin_eval.host.git import repository_root
from pytest_plugin_eval.model.case import Plugin, Suite
from pytest_plugin_eval.plugin.finding import enclosing_plugin, skill_folders, skill_names, suite_for_skill
from pytest_plugin_eval.reading.documents import text_or_nothing
from pytest_plugin_eval.suite.rows.dialects import SKILL_KEYS, WrittenRow
from pytest_plugin_eval.suite.rows.shapes import skill_worked_on


def holding_skill(file: Path, suite: Suite) -> Path | None:
    """The skill whose folder or workspace holds the file, whether or not the plugin loads it."""
    for folder in file.parents:
        if os.path.isfile(folder / "SKILL.md"):
            return folder
        if skill := skill_worked_on(folder):
            return skill
        if suite.root.is_relative_to(folder):
            break
    return None


def own_skill(file: Path, row: WrittenRow, suite: Suite) -> str | None:
    """The skill that holds the file, that the row, the file or its folder names, or that is the only one."""
    plugin = suite.plugin
    if plugin is None:
        return None
    skills = skill_folders(plugin)
    holder = holding_skill(file, suite)
    for name, folder in skills.items():
        if holder and folder.resolve() == holder.resolve():
            return name
    # A skill that is not loaded must not have its queries held against another one.
    if holder and holder != suite.root:
        return skill_called(holder.name, plugin) if plugin.path != suite.root else None
    declared = declared_skill(row)
    if declared and (skill := skill_called(declared, plugin)):
        return skill
    if declared and declared != plugin.name:
        return None
    for label in path_labels(file):
        if f"{plugin.name}:{label}" in skills:
            return f"{plugin.name}:{label}"
    return next(iter(skills)) if len(skills) == 1 else None


def suite_with_skill(suite: Suite, labels: Sequence[str]) -> Suite:
    """The suite, with a plugin that loads the skill that one of these labels names, if there is one."""
    if suite.plugin:
        return suite_for_skill(suite, labels)
    # As with tests/evals/, the skills are then somewhere else in the repository.
    repository = repository_root(suite.root) or suite.root
    plugin = suite_for_skill(replace(suite, root=repository), labels).plugin
    for label in labels:
        folders = [each / "skills" / label for each in repository.glob("plugins/*")]
        skills = [folder for folder in folders if os.path.isfile(folder / "SKILL.md")]
        if plugin is None and len(skills) == 1 and skills[0].name == label:
            plugin = enclosing_plugin(skills[0])
    return replace(suite, plugin=plugin)


def declared_skill(row: WrittenRow) -> str | None:
    """The skill that the row or its file says that it is about."""
    fields = row.fields
    return next((fields[key] for key in SKILL_KEYS if isinstance(fields.get(key), str)), row.skill)


def path_labels(file: Path) -> tuple[str, ...]:
    """What may be a skill's name, as in `evals/pdf/evals.json` and `evals/pdf-triggers.json`."""
    stem = re.sub(r"[-_.]?(trigger(s|ing)?|evals?|queries)[-_.]?", "", file.stem)
    return (file.parent.name, file.parent.parent.name, stem)


def skill_called(written: str, plugin: Plugin) -> str | None:
    """Its `plugin:name`. Authors also use the name in its frontmatter, which may not be its folder's."""
    name = written.removeprefix(f"{plugin.name}:")
    if f"{plugin.name}:{name}" in skill_names(plugin):
        return f"{plugin.name}:{name}"
    declaration = re.compile(rf"""^name:[ \t]*["']?{re.escape(name)}["']?\s*$""", re.MULTILINE)
    for skill, folder in skill_folders(plugin).items():
        if folder.name == name or declaration.search(text_or_nothing(folder / "SKILL.md")):
            return skill
    return None
