"""Which of a plugin's skills an eval file is about."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.host.git import repository_root
from pytest_plugin_eval.model.suite import Plugin, Suite
from pytest_plugin_eval.plugin.components import is_skill
from pytest_plugin_eval.plugin.finding import enclosing_plugin, skill_folders, skill_names, suite_for_skill
from pytest_plugin_eval.plugin.manifest import manifest_file
from pytest_plugin_eval.reading.documents import Document, text_or_nothing
from pytest_plugin_eval.reading.folders import names_in
from pytest_plugin_eval.suite.rows.dialects import SKILL_KEYS, WrittenRow, first_text_key, plain_fields
from pytest_plugin_eval.suite.rows.homes import skill_worked_on


def holding_skill(file: Path, suite: Suite) -> Path | None:
    """The skill whose folder or workspace holds the file, whether or not the plugin loads it."""
    for folder in file.parents:
        if is_skill(folder):
            return folder
        skill = skill_worked_on(folder)
        if skill:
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
        if plugin.path == suite.root:
            return None
        return skill_called(holder.name, plugin)
    declared = declared_skill(row)
    if declared:
        skill = skill_called(declared, plugin)
        if skill or declared != plugin.name:
            return skill
    for label in path_labels(file):
        if f"{plugin.name}:{label}" in skills:
            return f"{plugin.name}:{label}"
    if len(skills) == 1:
        return next(iter(skills))
    return None


def neighbour_called(written: str, file: Path, suite: Suite) -> Plugin | None:
    """The skill of this name beside the one that holds the file, if each of them is loaded on its own."""
    holder = holding_skill(file, suite)
    if holder is None or suite.plugin is None or suite.plugin.path != holder:
        return None
    if written not in names_in(holder.parent) or not is_skill(holder.parent / written):
        return None
    neighbour = enclosing_plugin(holder.parent / written)
    if neighbour is None or neighbour.problems or neighbour.unmet or neighbour.name == suite.plugin.name:
        return None
    return neighbour


def suite_with_skill(suite: Suite, labels: Sequence[str]) -> Suite:
    """The suite, with a plugin that loads the skill that one of these labels names, if there is one."""
    if suite.plugin and (suite.in_plugin or suite.plugin.was_named):
        return suite_for_skill(suite, labels)
    if suite.plugin:  # a project, which stands for a skill only if it has that skill
        if any(skill_called(label, suite.plugin) for label in labels):
            return suite
        suite = replace(suite, plugin=None)
    # As with tests/evals/, the skills are then somewhere else in the repository.
    repository = repository_root(suite.root) or suite.root
    plugin = suite_for_skill(replace(suite, root=repository), labels).plugin
    for label in labels:
        skills = []
        for folder in repository.glob("plugins/*"):
            if is_skill(folder / "skills" / label):
                skills.append(folder / "skills" / label)
        if plugin is None and len(skills) == 1 and skills[0].name == label:
            plugin = enclosing_plugin(skills[0])
    return replace(suite, plugin=plugin)


def declared_plugin(document: Document, suite: Suite) -> Plugin | None:
    """The plugin that a file outside any plugin names in `plugin_dir`, from the repository's root."""
    if suite.plugin and (suite.in_plugin or suite.plugin.was_named):
        return None
    written = plain_fields(document.data).get("plugin_dir")
    if not isinstance(written, str):
        return None
    repository = repository_root(suite.root) or suite.root
    folder = Path(os.path.normpath(repository / written))
    if not manifest_file(folder) or not folder.resolve().is_relative_to(repository.resolve()):
        message = (
            f"'plugin_dir' is {written!r}, which is no plugin of this repository; "
            "give its folder from the repository's root, or pass --eval-plugin"
        )
        raise LoadError(document.problem(message, "plugin_dir"))
    return enclosing_plugin(folder)


def has_what_is_tested(plugin: Plugin, declared: str | None) -> bool:
    """False if the row is about a skill that the plugin lacks. A `skill_path` may also lead to a document."""
    if declared is None or declared == plugin.name or declared.endswith(".md"):
        return True
    return skill_called(declared, plugin) is not None


def declared_skill(row: WrittenRow) -> str | None:
    """The skill that the row or its file says that it is about."""
    key = first_text_key(row.fields, SKILL_KEYS)
    if key:
        return str(row.fields[key])
    return row.skill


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
