"""Finds a plugin that a commit has and the working tree lacks. One that looks new may be that one, moved."""

from __future__ import annotations

import contextlib
import json
import re
from pathlib import Path
from typing import Any

from pytest_plugin_eval.host.git import git_output, repository_root
from pytest_plugin_eval.host.links import real
from pytest_plugin_eval.model.suite import Entry, Plugin
from pytest_plugin_eval.plugin.marketplace import MARKETPLACE_FILE, entries_of
from pytest_plugin_eval.reading.loose_json import as_object, json_object, listed

MANIFEST = ".claude-plugin/plugin.json"
SIGNS_OF_A_PLUGIN = (
    *(MANIFEST, "plugin.json", "SKILL.md", ".mcp.json", ".lsp.json"),
    *("skills", "commands", "agents", "hooks", "output-styles"),
)
# The group is the folder of the plugin or project that the file belongs to.
_PART = re.compile(
    r"((?:[^/]+/)*?)(?:\.claude-plugin/plugin\.json|skills/.+/SKILL\.md|SKILL\.md|hooks/hooks\.json"
    r"|(?:commands|agents|output-styles)/.+\.md|\.mcp\.json|\.lsp\.json)"
)
_PART_OF_A_PROJECT = re.compile(r"((?:[^/]+/)*?)(?:CLAUDE\.md|\.claude/.+)")


def vanished_since(plugin: Plugin, commit: str) -> str | None:
    """The folder or marketplace entry of a plugin that is gone. For a project, that of a project."""
    top = repository_root(real(plugin.path))
    if top is None:
        return None
    deleted = git_output(top, "diff", "-z", "--name-only", "--no-renames", "--diff-filter=D", commit, "--")
    part = _PART_OF_A_PROJECT if plugin.is_project else _PART
    signs = ("CLAUDE.md", ".claude") if plugin.is_project else SIGNS_OF_A_PLUGIN
    folders = {match[1] for match in map(part.fullmatch, (deleted or "").split("\0")) if match}
    for folder in sorted(folders):
        if "evals" in Path(folder).parts or any((top / folder / sign).exists() for sign in signs):
            continue
        name = _json_at(top, commit, f"{folder}{MANIFEST}").get("name")
        if not (name and name in _names_today(top)):
            return folder or "./"
    return _dropped_entry(plugin.entry, commit) if plugin.entry else None


def _names_today(top: Path) -> list[object]:
    files = git_output(top, "ls-files", "-zco", "--exclude-standard", "--", f":(glob)**/{MANIFEST}") or ""
    return [json_object(top / file).get("name") for file in files.split("\0") if file]


def _dropped_entry(entry: Entry, commit: str) -> str | None:
    """Entries may share a folder, which then outlasts any one of them."""
    today = {each.name for each in entries_of(entry.root)}
    for old in map(as_object, listed(_json_at(entry.root, commit, MARKETPLACE_FILE).get("plugins"))):
        if isinstance(old.get("source"), str) and str(old.get("name")) not in today:
            return str(old.get("name"))
    return None


def _json_at(folder: Path, commit: str, name: str) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        return as_object(json.loads(git_output(folder, "show", f"{commit}:./{name}") or ""))
    return {}
