"""Where a project keeps what Claude Code loads, and whether a folder is a project."""

from __future__ import annotations

import os
from pathlib import Path

from pytest_plugin_eval.host.git import repository_root
from pytest_plugin_eval.host.links import real
from pytest_plugin_eval.model.suite import Plugin
from pytest_plugin_eval.reading.loose_json import json_object

INSTRUCTIONS = "CLAUDE.md"
# Claude Code reads an `AGENTS.md` where it finds no `CLAUDE.md`.
INSTRUCTION_FILES = (INSTRUCTIONS, "AGENTS.md")
FOLDER = ".claude"
SETTINGS = f"{FOLDER}/settings.json"
# The entries of `.claude/` that Claude Code finds by itself, besides settings.
LOADED = (
    *INSTRUCTION_FILES,
    "rules",
    "skills",
    "commands",
    "agents",
    "output-styles",
    "workflows",
    "agent-memory",
)
_MARKS = (INSTRUCTIONS, "rules/**/*.md", "skills/*/SKILL.md", "commands/**/*.md", "agents/**/*.md")


def is_project(folder: Path) -> bool:
    """Whether the folder has a `CLAUDE.md`, or rules, skills, commands, agents or hooks in `.claude/`."""
    if folder.name == FOLDER or real(folder) == real(Path.home()):
        return False
    if os.path.isfile(folder / INSTRUCTIONS):
        return True
    for pattern in _MARKS:
        if any((folder / FOLDER).glob(pattern)):
            return True
    # The folder counts too, so that settings which cannot be read are reported and not passed over.
    return bool(json_object(folder / SETTINGS).get("hooks")) or os.path.isdir(folder / FOLDER / "hooks")


def read_project(folder: Path) -> Plugin:
    """The project in this folder, as the thing under test."""
    return Plugin(name=folder.name.replace(":", "-"), path=folder, is_project=True)


def repository_of(project: Path) -> Path:
    """The folder that the project's links may lead into. A home folder under git is no such folder."""
    repository = repository_root(real(project))
    if repository is None or real(Path.home()).is_relative_to(repository):
        return real(project)
    return repository


def is_local(path: Path) -> bool:
    """Whether the name is that of one person's settings or secrets."""
    if path.name == ".env" or path.name in ("agent-memory-local", ".envrc"):
        return True
    is_example = path.name.endswith((".example", ".sample", ".template"))
    if path.name.startswith(".env.") and not is_example:
        return True
    return path.name.endswith((".local.md", ".local.json"))
