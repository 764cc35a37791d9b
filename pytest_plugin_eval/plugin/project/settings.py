"""The part of a project's `.claude/settings.json` that a run gets.

Keys are taken from a list, since many others would open the sandbox or send requests elsewhere.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pytest_plugin_eval.errors import LoadError, Problem
from pytest_plugin_eval.plugin.project.layout import SETTINGS
from pytest_plugin_eval.plugin.project.variables import ProjectEnv
from pytest_plugin_eval.reading.documents import read_json, text_or_nothing
from pytest_plugin_eval.reading.loose_json import as_object, listed

# An author may expect these to shape a run, so leaving them out earns a warning.
_NOT_APPLIED = {
    "model": "set the case's `model`",
    "agent": "set the case's `agent`",
    "enabledPlugins": "list their folders under the case's `plugins:`",
}


def allowed_settings(root: Path) -> dict[str, Any]:
    """The project's hooks, deny rules and output style. Raises `LoadError` if the file is broken."""
    written = _read(root / SETTINGS)
    allowed: dict[str, Any] = {}
    if written.get("hooks") and written.get("disableAllHooks") is not True:
        allowed["hooks"] = written["hooks"]
    denied = listed(as_object(written.get("permissions")).get("deny"))
    if denied:
        allowed["permissions"] = {"deny": [rule for rule in denied if isinstance(rule, str)]}
    if isinstance(written.get("outputStyle"), str):
        allowed["outputStyle"] = written["outputStyle"]
    return allowed


def written_env(root: Path) -> ProjectEnv:
    """The project's `env`. Raises `LoadError` if the file is broken."""
    return ProjectEnv.of(_read(root / SETTINGS))


def combined(layers: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Several sets of allowed settings as one. Hooks and rules add up, and the last style wins."""
    settings: dict[str, Any] = {}
    for layer in layers:
        for key in ("hooks", "permissions"):
            for name, entries in as_object(layer.get(key)).items():
                settings.setdefault(key, {}).setdefault(name, []).extend(listed(entries))
        if "outputStyle" in layer:
            settings["outputStyle"] = layer["outputStyle"]
    return settings


def hook_commands(settings: dict[str, Any]) -> list[str]:
    """The text of each hook's command, with its arguments."""
    commands = []
    for groups in as_object(settings.get("hooks")).values():
        for group in listed(groups):
            for hook in map(as_object, listed(as_object(group).get("hooks"))):
                words = [*listed(hook.get("command")), *listed(hook.get("args"))]
                commands.append(" ".join(map(str, words)))
    return commands


def settings_problems(root: Path) -> list[Problem]:
    """An error if the settings cannot be read, and a warning for each notable key that is left out."""
    file = root / SETTINGS
    try:
        written = _read(file)
    except LoadError as error:
        return list(error.problems)
    problems = []
    for key, way_out in _NOT_APPLIED.items():
        if written.get(key):
            message = f"{key!r} is not applied in runs; {way_out}"
            problems.append(read_json(file).problem(message, key, severity="warning"))
    env = ProjectEnv.of(written)
    unsent = env.cannot_send(allowed_settings(root).get("hooks", {}))
    if unsent:
        message = (
            f"an `http` hook would not get {', '.join(unsent)} from 'env', since Claude Code could take "
            "that for its own; give the variable another name"
        )
        problems.append(read_json(file).problem(message, "env"))
    if env.not_applied:
        message = f"runs are not set up by {', '.join(env.not_applied)} in 'env'; set that in your shell"
        problems.append(read_json(file).problem(message, "env", severity="warning"))
    return problems


def _read(file: Path) -> dict[str, Any]:
    if not os.path.isfile(file) or not text_or_nothing(file).strip():
        return {}
    document = read_json(file)
    if not isinstance(document.data, dict):
        raise LoadError(document.problem('must be an object such as {"hooks": {}}'))
    if not isinstance(document.data.get("hooks") or {}, dict):
        raise LoadError(document.problem("'hooks' must be an object with a key for each event", "hooks"))
    return document.data
