"""A case as every other part sees it, whichever kind of file it came from."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pytest_plugin_eval.errors import Problem

if TYPE_CHECKING:
    from pytest_plugin_eval.grading.settings import GraderSpec

Source = Literal["prose", "case_yaml", "mixed", "python", "routing", "trigger_eval", "evals_json"]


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
    was_named: bool = field(default=False, compare=False)  # by `--eval-plugin`

    def is_called(self, name: str) -> bool:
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


@dataclass(frozen=True, kw_only=True)
class Gates:
    """The `pytest:` block of `case.yaml`."""

    threshold: float | None = None
    min_delta: float | None = None
    required: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Case:
    """Loaded and valid: its paths are absolute and exist."""

    name: str
    suite: Suite
    file: Path
    source: Source
    prompt: str
    baseline_prompt: str | None = None  # what the arm without the plugin is asked instead
    graders: tuple[GraderSpec, ...] = ()
    python_grader_files: tuple[Path, ...] = ()
    gates: Gates = Gates()
    tags: tuple[str, ...] = ()
    plugins: tuple[Plugin, ...] = ()
    plugin_options: Mapping[str, Any] = field(default_factory=dict)  # only those that the case sets
    skill: str | None = None  # `plugin:name`, if its file is about one skill

    runs: int = 3
    model: str | None = None
    max_turns: int = 10
    timeout_seconds: int = 300
    allowed_tools: tuple[str, ...] = ()
    disallowed_tools: tuple[str, ...] = ()
    append_system_prompt: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)

    scaffold_script: Path | None = None
    history_file: Path | None = None
    add_dirs: tuple[Path, ...] = ()
    workspace_files: Mapping[str, Path] = field(default_factory=dict)  # copied in, by workspace path
    inline_files: Mapping[str, str] = field(default_factory=dict)  # written there, by workspace path
    mock_dirs: tuple[Path, ...] = ()  # the `mocks/` folders that exist; a later one overrides

    warnings: tuple[Problem, ...] = ()
    # Where each grader is written (path and line), by name; the messages are empty.
    grader_places: Mapping[str, Problem] = field(default_factory=dict)
    # The same for each field (`allowed_tools`) and each grader's key (`graders.tone.pattern`).
    key_places: Mapping[str, Problem] = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def plugins_with_dependencies(self) -> tuple[Plugin, ...]:
        return with_dependencies(self.plugins)

    @property
    def is_routing(self) -> bool:
        """It runs one arm, and each run ends as soon as a skill is chosen."""
        return self.source in ("routing", "trigger_eval")

    def problem_at(self, key: str, message: str) -> Problem:
        """An error at the place where this field is written, or else at the case's file."""
        place = self.key_places.get(key) or Problem(path=self.file, message="")
        return replace(place, message=message)

    @property
    def awaited_skill(self) -> str | None:
        """The skill of a trigger query. Its run goes on past the plugin's other skills."""
        for spec in self.graders:
            if spec.type == "route" and self.source == "trigger_eval":
                return spec.skill
        return None
