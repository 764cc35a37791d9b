"""A case as every other part sees it, whichever kind of file it came from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pytest_plugin_eval.errors import Problem
from pytest_plugin_eval.model import case_rules as rules
from pytest_plugin_eval.model import reply_rules
from pytest_plugin_eval.model.case_fields import Block, Hashed, fields_of, written
from pytest_plugin_eval.model.grader import CaseGrader, ExpectedRoute
from pytest_plugin_eval.model.replies import SetReply
from pytest_plugin_eval.model.suite import Plugin, Suite, with_dependencies

Source = Literal["prose", "case_yaml", "mixed", "python", "routing", "trigger_eval", "evals_json"]


# Options that several declarations share.
_NOT_HASHED = {"fingerprint": Hashed.NEVER, "content_hash": Hashed.NEVER}
_HASHED_BY_NAME = {"fingerprint": Hashed.BY_NAME, "content_hash": Hashed.BY_NAME}
_NOTE = {**_NOT_HASHED, "is_note": True}
_IGNORED = {**_NOT_HASHED, "is_ignored": True}
_GATE = _NOT_HASHED
_CONTEXT = {**_HASHED_BY_NAME, "in_frontmatter": False}


@dataclass(frozen=True, kw_only=True)
class Gates:
    """What a case must reach to pass. Where it sets no number, the command line's holds."""

    threshold: float | None = field(
        default=None, metadata=written(rules.optional_number(0, 1), Block.PYTEST, **_GATE)
    )
    min_delta: float | None = field(
        default=None, metadata=written(rules.optional_number(-1, 1), Block.PYTEST, **_GATE)
    )
    required: tuple[str, ...] = field(default=(), metadata=written(rules.TEXTS, Block.PYTEST, **_GATE))
    # The share of its set's cases that must pass.
    pass_rate: float | None = field(
        default=None, metadata=written(rules.optional_number(0, 1), Block.PYTEST, **_GATE)
    )


@dataclass(frozen=True, kw_only=True)
class Case:
    """One prompt, with how it is run and graded. It is valid: its paths are absolute and exist.

    An attribute with `written` is a field that users write, and this is its only declaration.
    `case_fields.py` says how to add one. The loader works out the other attributes.
    """

    schema_version: object = field(
        default=None, metadata=written(rules.SCHEMA_VERSION, Block.TOP_LEVEL, **_NOTE)
    )
    name: str = field(metadata=written(rules.NAME, Block.TOP_LEVEL, **_NOTE))
    description: str = field(default="", metadata=written(rules.TEXT, Block.TOP_LEVEL, **_NOTE))
    tags: tuple[str, ...] = field(default=(), metadata=written(rules.WORDS, Block.TOP_LEVEL, **_NOTE))
    plugins: tuple[Plugin, ...] = field(
        default=(),
        metadata=written(rules.PATHS, Block.TOP_LEVEL, fingerprint=Hashed.BY_NAME, content_hash=Hashed.NEVER),
    )
    runs: int = field(default=3, metadata=written(rules.whole_number(1, 50), Block.TOP_LEVEL, **_NOT_HASHED))
    expected_outcome: str = field(default="", metadata=written(rules.TEXT, Block.TOP_LEVEL, **_NOTE))

    # In `prompt.md`, this is the text below the frontmatter.
    prompt: str = field(
        metadata=written(rules.TEXT, Block.EXECUTION, in_frontmatter=False, **_HASHED_BY_NAME)
    )
    model: str | None = field(
        default=None,
        metadata=written(
            rules.ARGUMENT, Block.EXECUTION, fingerprint=Hashed.BY_NAME, content_hash=Hashed.NEVER
        ),
    )
    max_turns: int = field(
        default=10, metadata=written(rules.whole_number(1, 200), Block.EXECUTION, **_HASHED_BY_NAME)
    )
    timeout_seconds: int = field(
        default=300, metadata=written(rules.whole_number(1, 3600), Block.EXECUTION, **_HASHED_BY_NAME)
    )
    allowed_tools: tuple[str, ...] = field(
        default=(), metadata=written(rules.WORDS, Block.EXECUTION, **_HASHED_BY_NAME)
    )
    disallowed_tools: tuple[str, ...] = field(
        default=(), metadata=written(rules.BUILT_IN_TOOL_NAMES, Block.EXECUTION, **_HASHED_BY_NAME)
    )
    append_system_prompt: str | None = field(
        default=None, metadata=written(rules.ARGUMENT, Block.EXECUTION, **_HASHED_BY_NAME)
    )
    env: Mapping[str, str] = field(
        default_factory=dict, metadata=written(rules.VARIABLES, Block.EXECUTION, **_HASHED_BY_NAME)
    )
    artifact_publish: bool = field(default=False, metadata=written(rules.FLAG, Block.EXECUTION, **_IGNORED))
    growthbook_overrides: Mapping[str, Any] = field(
        default_factory=dict, metadata=written(rules.MAPPING, Block.EXECUTION, **_IGNORED)
    )

    scaffold_script: Path | None = field(
        default=None, metadata=written(rules.ARGUMENT, Block.CONTEXT, **_CONTEXT)
    )
    history_file: Path | None = field(
        default=None, metadata=written(rules.ARGUMENT, Block.CONTEXT, **_CONTEXT)
    )
    add_dirs: tuple[Path, ...] = field(default=(), metadata=written(rules.PATHS, Block.CONTEXT, **_CONTEXT))

    replies: tuple[SetReply, ...] = field(default=(), metadata=written(reply_rules.REPLIES, Block.PYTEST))
    # Who the judge's model plays when no set reply applies, and how often at most.
    user: str | None = field(default=None, metadata=written(reply_rules.USER, Block.PYTEST))
    max_replies: int = field(
        default=5, metadata=written(rules.whole_number(1, reply_rules.MOST_REPLIES), Block.PYTEST)
    )

    gates: Gates = Gates()
    # The plugin's agent that runs as the main agent, as `plugin:name`.
    agent: str | None = field(default=None, metadata=written(rules.NAME, Block.PYTEST, needs_plugin=True))
    # What the arm without the plugin is asked. It is hashed as that arm's prompt.
    baseline_prompt: str | None = field(
        default=None,
        metadata=written(rules.BASELINE_PROMPT, Block.PYTEST, fingerprint=Hashed.BY_NAME),
    )
    # Like the model, it is no part of what a case asks, so that two efforts can be compared.
    effort: str | None = field(
        default=None, metadata=written(rules.EFFORT, Block.PYTEST, content_hash=Hashed.NEVER)
    )
    # Only the options that the case sets, without the plugin's defaults.
    plugin_options: Mapping[str, Any] = field(
        default_factory=dict,
        metadata=written(rules.MAPPING, Block.PYTEST, needs_plugin=True),
    )
    # Whether the workspace's own `CLAUDE.md` and `.claude/` are loaded, in both arms.
    project_files: bool = field(default=False, metadata=written(rules.FLAG, Block.PYTEST))
    # These two fill the workspace, and a run's fingerprint has all that is in the workspace.
    workspace: Path | None = field(
        default=None, metadata=written(rules.ARGUMENT, Block.PYTEST, fingerprint=Hashed.BY_NAME)
    )
    files: Mapping[str, str | bytes] = field(
        default_factory=dict, metadata=written(rules.FILES, Block.PYTEST, fingerprint=Hashed.BY_NAME)
    )

    suite: Suite
    file: Path
    source: Source
    graders: tuple[CaseGrader, ...] = ()
    python_grader_files: tuple[Path, ...] = ()
    skill: str | None = None  # `plugin:name`, if its file is about one skill
    workspace_files: Mapping[str, Path] = field(default_factory=dict)  # copied in, by workspace path
    inline_files: Mapping[str, str] = field(default_factory=dict)  # written there, by workspace path
    mock_dirs: tuple[Path, ...] = ()  # the `mocks/` folders that exist; a later one overrides

    warnings: tuple[Problem, ...] = ()
    # Where each grader is written (path and line), by name; the messages are empty.
    grader_places: Mapping[str, Problem] = field(default_factory=dict)
    # The same for each field (`allowed_tools`) and each grader's key (`graders.tone.pattern`).
    key_places: Mapping[str, Problem] = field(default_factory=dict)
    # For each field whose value the case got from a `defaults.yaml`, that file.
    inherited: Mapping[str, Path] = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def plugins_with_dependencies(self) -> tuple[Plugin, ...]:
        return with_dependencies(self.plugins)

    @property
    def declared_tools(self) -> tuple[str, ...]:
        """The tools that its author listed. Those of an eval file's row are otherwise our guess."""
        if self.source == "evals_json" and "allowed_tools" not in self.inherited:
            return ()
        return self.allowed_tools

    @property
    def is_routing(self) -> bool:
        """Whether it only asks which skill fires. It then runs one arm, and a run ends at that choice."""
        return self.source in ("routing", "trigger_eval")

    @property
    def is_conversation(self) -> bool:
        """Whether the user may say more than the prompt."""
        return bool(self.replies or self.user) and not self.is_routing

    def problem_at(self, key: str, message: str) -> Problem:
        """An error at the place where this field is written, or else at the case's file."""
        place = self.key_places.get(key) or Problem(path=self.file, message="")
        return replace(place, message=message)

    @property
    def route(self) -> ExpectedRoute | None:
        """The choice of skill that a routing case expects."""
        for grader in self.graders:
            if grader.route:
                return grader.route
        return None

    @property
    def awaited_skill(self) -> str | None:
        """The skill of a trigger query. Its run goes on past the plugin's other skills."""
        if self.route and self.source == "trigger_eval":
            return self.route.skill
        return None


FIELDS = fields_of(Case)  # every field that users write, by name
NUMBER_FIELDS = tuple(name for name, each in FIELDS.items() if each.declaration.rule.is_number)
