"""Gives the `env` of a project's settings to its hooks and to Bash.

Claude Code's own process never gets it, since a variable there could open the sandbox.
"""

from __future__ import annotations

import copy
import re
import shlex
from collections.abc import Mapping
from typing import Any

from pytest_plugin_eval.host import environment
from pytest_plugin_eval.reading.loose_json import as_object, listed

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
# These set up Claude Code or the run.
_RESERVED = re.compile(
    r"(CLAUDE|ANTHROPIC|EVAL|MCP|BASH|DISABLE|OTEL|XDG|GIT)_\w*|MAX_\w*_TOKENS|PATH|HOME|TMPDIR|(?i:\w*_PROXY)"
)


def own_variables(settings: Mapping[str, Any]) -> dict[str, str]:
    """The variables that runs get. A secret is left out, since a run's files are stored."""
    variables = {}
    for name, value in as_object(settings.get("env")).items():
        is_own = _NAME.fullmatch(name) and not _RESERVED.fullmatch(name) and not environment.is_access(name)
        if is_own and type(value) in (str, int):
            variables[name] = str(value)
    return variables


def secret_names(settings: Mapping[str, Any]) -> tuple[str, ...]:
    """The secrets that `own_variables` leaves out."""
    names = as_object(settings.get("env")).keys() - own_variables(settings).keys()
    return tuple(sorted(name for name in names if _NAME.fullmatch(name) and environment.is_secret(name)))


def export_line(variables: Mapping[str, str]) -> str:
    return shlex.join(["export", *_assignments(variables)])


def hooks_with(variables: Mapping[str, str], hooks: dict[str, Any]) -> dict[str, Any]:
    """A copy of the hooks, in which each command sets the variables first."""
    if not variables:
        return hooks
    hooks = copy.deepcopy(hooks)
    for groups in hooks.values():
        for group in listed(groups):
            for hook in listed(as_object(group).get("hooks")):
                if isinstance(hook, dict) and hook.get("command") and isinstance(hook["command"], str):
                    _set_variables(hook, variables)
    return hooks


def _set_variables(hook: dict[str, Any], variables: Mapping[str, str]) -> None:
    if isinstance(hook.get("args"), list):  # it is started without a shell
        hook["args"] = [*_assignments(variables), hook["command"], *hook["args"]]
        hook["command"] = "env"
    else:
        hook["command"] = f"{export_line(variables)}; {hook['command']}"


def _assignments(variables: Mapping[str, str]) -> list[str]:
    return [f"{name}={value}" for name, value in variables.items()]
