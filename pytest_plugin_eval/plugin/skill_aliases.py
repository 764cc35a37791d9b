"""A skill or command is listed under its path's name, and also answers to the `name` in its frontmatter.

Only that name works without the plugin's prefix.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable

from pytest_plugin_eval.model.suite import Plugin
from pytest_plugin_eval.plugin.components import (
    called_name,
    command_files,
    declared_name,
    skill_files,
    skill_names,
)


def listed_names(called: Iterable[str], plugins: Iterable[Plugin]) -> list[str]:
    """These names, with each second name of a skill replaced by the one that it is listed under."""
    aliases: dict[str, str] = {}
    for plugin in plugins:
        aliases.update(_aliases(plugin))
    return [aliases.get(name, name) for name in called]


@functools.cache
def _aliases(plugin: Plugin) -> dict[str, str]:
    taken = set(skill_names(plugin))
    aliases = {}
    for name, file in {**command_files(plugin), **skill_files(plugin)}.items():
        alias = (declared_name(file) or "").removeprefix(f"{plugin.name}:")
        full_alias = f"{plugin.name}:{alias}"
        if alias and (full_alias == name or full_alias not in taken):
            aliases[alias] = aliases[full_alias] = called_name(plugin, name)
    return aliases
