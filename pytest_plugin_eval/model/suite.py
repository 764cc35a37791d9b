"""A suite and the plugin that it tests. Discovery needs only these, so they are apart from `Case`."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_plugin_eval.errors import Problem


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One plugin as a marketplace lists it."""

    name: str
    marketplace: str
    root: Path  # the marketplace's folder
    folder: Path | None  # the plugin's, if it lies in the marketplace
    definition: str  # as JSON, so that it can be hashed

    @property
    def id(self) -> str:
        return f"{self.name}@{self.marketplace}"

    @property
    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = json.loads(self.definition)
        return fields


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """A folder that Claude Code can load, with what installing it would bring."""

    name: str  # the prefix of its skills and MCP tools
    path: Path
    version: str | None = None
    id: str | None = None  # `name@marketplace`, when it was found among the installed plugins
    problems: tuple[Problem, ...] = ()  # of its manifest
    entry: Entry | None = None  # only if it changes what is loaded
    dependencies: tuple[Plugin, ...] = ()  # direct or not
    unmet: tuple[tuple[str, Problem], ...] = ()  # the dependencies that were not found, by name
    is_ambiguous: bool = False  # several entries share its folder, and none was chosen
    is_project: bool = False  # no plugin, but a repository's `CLAUDE.md` and `.claude/`
    was_named: bool = field(default=False, compare=False)  # by `--eval-plugin`

    def is_called(self, name: str) -> bool:
        """Whether this is its own name, or that of its marketplace entry."""
        return name == self.name or (self.entry is not None and name == self.entry.name)


def with_dependencies(plugins: tuple[Plugin, ...]) -> tuple[Plugin, ...]:
    """These plugins, then each dependency that is not among them."""
    loaded = list(plugins)
    for plugin in plugins:
        for dependency in plugin.dependencies:
            if not any(each.name == dependency.name for each in loaded):
                loaded.append(dependency)
    return tuple(loaded)


@dataclass(frozen=True, kw_only=True)
class Suite:
    """One eval directory."""

    root: Path  # cases are reported relative to it, and trust is asked for it
    eval_dir: Path
    plugin: Plugin | None
    scope: Path | None = None  # a folder above `root` that `plugins:` may also reach into

    @property
    def in_plugin(self) -> bool:
        """Whether it tests a plugin, and so is surely ours. A project's `evals/` may be another tool's."""
        return self.plugin is not None and not self.plugin.is_project
