"""A case as every other part sees it, whichever kind of file it came from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pytest_plugin_eval.errors import Problem

if TYPE_CHECKING:
    from pytest_plugin_eval.suite.graders import GraderSpec

Source = Literal["prose", "case_yaml", "mixed", "python", "routing", "trigger_eval", "evals_json"]


@dataclass(frozen=True, kw_only=True)
class Plugin:
    name: str  # the prefix of its skills and MCP tools
    path: Path
    version: str | None = None
    id: str | None = None  # `name@marketplace`, when it was found among the installed plugins
    problems: tuple[Problem, ...] = ()  # of its manifest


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
    def is_routing(self) -> bool:
        """It runs one arm, and each run ends as soon as a skill is chosen."""
        return self.source in ("routing", "trigger_eval")
