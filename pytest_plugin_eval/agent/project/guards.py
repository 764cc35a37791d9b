"""The settings that keep a run confined while Claude Code loads a project from its workspace."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pytest_plugin_eval.agent.confinement import permissions
from pytest_plugin_eval.host.links import real
from pytest_plugin_eval.plugin.project.files import ProjectFiles
from pytest_plugin_eval.plugin.project.layout import FOLDER, INSTRUCTION_FILES
from pytest_plugin_eval.reading.loose_json import as_object, json_object


def with_guards(settings: Mapping[str, Any], files: ProjectFiles) -> dict[str, Any]:
    """The run's settings, with all that a run which loads its workspace's files needs besides."""
    workspace = files.root
    instructions = [name for name in files.names if Path(name).name in INSTRUCTION_FILES]
    guarded = copy.deepcopy(dict(settings))
    guarded["claudeMdExcludes"] = [*_above(workspace), _all_but(instructions, workspace)]
    guarded["disabledMcpjsonServers"] = list(
        as_object(json_object(workspace / ".mcp.json").get("mcpServers"))
    )

    # Hooks run outside the sandbox, so the agent must not rewrite what they run.
    scripts = [workspace / name for name in files.scripts if FOLDER not in Path(name).parts]
    guarded.setdefault("permissions", {}).setdefault("deny", []).extend(permissions.read_only_rules(scripts))
    if "sandbox" in guarded:
        read_only = [*instructions, *_entries_of_claude_folders(files.names)]
        paths = [*scripts, *(workspace / name for name in dict.fromkeys(read_only))]
        guarded["sandbox"]["filesystem"]["denyWrite"] += permissions.sandbox_paths(paths)
    return guarded


def _above(workspace: Path) -> list[str]:
    """Patterns for the instructions in each folder above the workspace. One is the run's home."""
    names = [*INSTRUCTION_FILES, *(f"{FOLDER}/{name}" for name in INSTRUCTION_FILES), f"{FOLDER}/rules/**"]
    patterns = []
    for folder in dict.fromkeys([*workspace.parents, *real(workspace).parents]):
        for name in names:
            patterns.append(f"{_literal(folder).rstrip('/')}/{name}")
    return patterns


def _all_but(instructions: Iterable[str], workspace: Path) -> str:
    """A pattern for all that is outside the workspace, and for each file of instructions that the run makes.

    Claude Code reads a `CLAUDE.md` that is a link wherever it leads, and a command can make such a link.
    It checks imports and rules itself.
    """
    kept = []
    for root in dict.fromkeys([workspace, real(workspace)]):
        kept.append(f"{_literal(root)}/**/!({'|'.join(INSTRUCTION_FILES)})")
        for name in instructions:
            kept.append(_literal(root / name))
    # Braces need two choices.
    return "!{" + ",".join([*kept, kept[0]]) + "}"


def _entries_of_claude_folders(names: Iterable[str]) -> list[str]:
    """For `.claude/skills/tidy/SKILL.md`, that is `.claude/skills`."""
    entries = []
    for name in names:
        parts = Path(name).parts
        if FOLDER in parts:
            entries.append(str(Path(*parts[: parts.index(FOLDER) + 2])))
    return entries


def _literal(path: Path) -> str:
    """The path as a glob that matches nothing else."""
    return re.sub(r"[\[\]{}()*?!+@|,^$\"\\]", r"\\\g<0>", str(path))
