"""Gives the `env` of a project's settings to its hooks and to Bash.

Claude Code's own process gets little of it, since a variable there could open the sandbox. So ordinary
variables are written into each hook's command. Secrets cannot be, since the agent reads those commands.
They go through Claude Code's environment, like the model's credentials, which the sandbox keeps from Bash.
"""

from __future__ import annotations

import copy
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.secrets import names_a_secret
from pytest_plugin_eval.reading.loose_json import as_object, listed

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_IN_A_HEADER = re.compile(r"\$\{(\w+)\}|\$(\w+)", re.ASCII)
# A run has values of its own for these.
_OF_THE_MACHINE = re.compile(
    r"PATH|HOME|TMPDIR|BASH_ENV|(XDG_|GIT_CONFIG|CLAUDE_PLUGIN_)\w*|CLAUDE_(CONFIG_DIR|PROJECT_DIR|ENV_FILE)"
    r"|(?i:\w*_PROXY)"
)
_OF_THE_SESSION = re.compile(r"(ANTHROPIC|CLAUDE_CODE|EVAL)_\w*")
_SETS_UP_CLAUDE_CODE = re.compile(r"(CLAUDE|MCP|BASH|DISABLE|OTEL)_\w*|MAX_\w*_TOKENS")
# These tell Claude Code how to run commands, and open nothing.
_FOR_THE_BASH_TOOL = re.compile(
    r"BASH_((DEFAULT|MAX)_TIMEOUT_MS|MAX_OUTPUT_LENGTH)|CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR"
)


@dataclass(frozen=True)
class ProjectEnv:
    """The `env` of a project, a fixture or both, and who gets what of it."""

    written: Mapping[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> ProjectEnv:
        written = {}
        for name, value in as_object(settings.get("env")).items():
            if _NAME.fullmatch(name) and type(value) in (str, int) and "\0" not in str(value):
                written[name] = str(value)
        return cls(written)

    @property
    def ordinary(self) -> dict[str, str]:
        """Bash gets just these."""
        return {name: value for name, value in self._given() if not _is_private(name)}

    @property
    def secrets(self) -> dict[str, str]:
        return {name: value for name, value in self._given() if _is_private(name)}

    @property
    def for_claude_code(self) -> dict[str, str]:
        """Every hook inherits these."""
        given = {name: value for name, value in self.ordinary.items() if _FOR_THE_BASH_TOOL.fullmatch(name)}
        for name, value in self.secrets.items():
            given[_carrier(name)] = value
        return given

    @property
    def own_names(self) -> list[str]:
        """The names of which a script would expect the project's value."""
        return [name for name in self.written if not _OF_THE_MACHINE.fullmatch(name)]

    @property
    def not_applied(self) -> list[str]:
        """The names that are meant to set up Claude Code or the session, and do not."""
        given = dict(self._given())
        names = []
        for name in self.written.keys() - self.for_claude_code.keys():
            if name not in given or _SETS_UP_CLAUDE_CODE.fullmatch(name):
                names.append(name)
        return sorted(names)

    def cannot_send(self, hooks: Mapping[str, Any]) -> list[str]:
        """The names that an `http` hook may put in its headers, and that it would not get."""
        kept_back = set(self.own_names) - self.ordinary.keys() - self.for_claude_code.keys()
        names: set[str] = set()
        for handler in _handlers(hooks):
            names.update(map(str, listed(handler.get("allowedEnvVars"))))
        return sorted(name for name in names & kept_back if not name.startswith("EVAL_"))

    def in_hooks(self, hooks: dict[str, Any]) -> dict[str, Any]:
        """A copy of the hooks, in which each handler has the variables that it would not inherit."""
        hooks = copy.deepcopy(hooks)
        for handler in _handlers(hooks):
            if handler.get("command") and isinstance(handler["command"], str):
                self._set_in_command(handler)
            elif isinstance(handler.get("headers"), dict):
                self._set_in_headers(handler["headers"], listed(handler.get("allowedEnvVars")))
        return hooks

    def _given(self) -> Iterator[tuple[str, str]]:
        for name in self.own_names:
            if not _OF_THE_SESSION.fullmatch(name):
                yield name, self.written[name]

    def _set_in_command(self, handler: dict[str, Any]) -> None:
        inherited = self.for_claude_code
        plain = [f"{name}={value}" for name, value in self.ordinary.items() if name not in inherited]
        carried = [f'{name}="${{{_carrier(name)}}}"' for name in self.secrets if name not in inherited]
        if not (plain or carried):
            return
        if isinstance(handler.get("args"), list):  # it is started without a shell, so `env -S` expands
            expanding = ["-S", " ".join(carried)] if carried else []
            handler["args"] = [*expanding, *plain, handler["command"], *handler["args"]]
            handler["command"] = "env"
        else:
            words = " ".join([*map(shlex.quote, plain), *carried])
            handler["command"] = f"export {words}; {handler['command']}"

    def _set_in_headers(self, headers: dict[str, Any], allowed: list[Any]) -> None:
        def value_of(reference: re.Match[str]) -> str:
            name = reference[1] or reference[2]
            return self.ordinary.get(name, reference[0]) if name in allowed else reference[0]

        for header, text in headers.items():
            if isinstance(text, str):
                headers[header] = _IN_A_HEADER.sub(value_of, text)


def export_line(variables: Mapping[str, str]) -> str:
    return shlex.join(["export", *(f"{name}={value}" for name, value in variables.items())])


def _is_private(name: str) -> bool:
    """A cloud provider's variable counts whatever its name, as it does in the user's own environment."""
    return names_a_secret(name) or environment.is_providers(name)


def _carrier(secret: str) -> str:
    """The secret's name in Claude Code's environment. One that Claude Code would use itself gets another."""
    if environment.is_providers(secret) or secret.startswith(("CLAUDE_", "OTEL_")):
        return f"PROJECT_{secret}_SECRET"
    return secret


def _handlers(hooks: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for groups in hooks.values():
        for group in listed(groups):
            for handler in listed(as_object(group).get("hooks")):
                if isinstance(handler, dict):
                    yield handler
