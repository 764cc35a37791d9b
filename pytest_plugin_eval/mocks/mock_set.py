"""The mocks of one case, laid over each other and matched to the plugins' servers."""

from __future__ import annotations

import functools
import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_plugin_eval.errors import Problem
from pytest_plugin_eval.mocks.recordings import replay_folder
from pytest_plugin_eval.plugin.stray_files import is_editors_file
from pytest_plugin_eval.plugin.survey import hash_file
from pytest_plugin_eval.suite.lint.tool_names import mcp_prefix

if TYPE_CHECKING:
    from pytest_plugin_eval.mocks.files import Mock, Signature


@dataclass(frozen=True, kw_only=True)
class Declared:
    """A server in a plugin's MCP configuration."""

    plugin: str
    server: str

    @property
    def config_name(self) -> str:
        """A server of this name in `--mcp-config` takes the place of the real one."""
        return f"plugin:{self.plugin}:{self.server}"

    @property
    def segment(self) -> str:
        """The middle of its tools' full names."""
        return mcp_prefix(self.plugin, self.server)[len("mcp__") : -len("__")]


@dataclass(frozen=True, kw_only=True)
class MockServer:
    name: str  # of its folders
    stands_in_for: Declared | None
    folders: tuple[Path, ...]
    mocks: Mapping[str, Mock]  # by tool
    signatures: Mapping[str, Signature] = field(default_factory=dict)

    @property
    def config_name(self) -> str:
        return self.stands_in_for.config_name if self.stands_in_for else self.name

    @functools.cached_property
    def recordings(self) -> int:
        return sum(len(list(replay_folder(folder).glob("*.json"))) for folder in self.folders)

    def full_name(self, tool: str) -> str:
        return f"mcp__{self.stands_in_for.segment if self.stands_in_for else self.name}__{tool}"


@dataclass(frozen=True, kw_only=True)
class MockSet:
    servers: tuple[MockServer, ...] = ()
    unmocked: tuple[Declared, ...] = ()
    real_servers_allowed: bool = False
    warnings: tuple[Problem, ...] = ()

    def for_arm(self, with_plugin: bool) -> MockSet:
        """Without the plugin there are none of its servers, real or mocked."""
        return self if with_plugin else self._baseline

    @functools.cached_property
    def tool_names(self) -> frozenset[str]:
        return frozenset(server.full_name(tool) for server in self.servers for tool in server.mocks)

    @property
    def plugin_only(self) -> bool:
        """There are mocks, and the baseline gets none of them."""
        return bool(self.servers) and all(server.stands_in_for for server in self.servers)

    @property
    def has_agent(self) -> bool:
        return any(mock.type == "agent" for server in self.servers for mock in server.mocks.values())

    @property
    def starts_real_servers(self) -> bool:
        return self.real_servers_allowed and bool(self.unmocked)

    @functools.cached_property
    def digest(self) -> str:
        """Of every file that can change an answer, wherever the suite lives."""
        total = hashlib.sha256()
        for server in self.servers:
            total.update(os.fsencode(f"{server.config_name}\0{server.name}\0"))
            for folder in server.folders:
                for place in (folder, replay_folder(folder)):
                    total.update(os.fsencode("\0".join(_contents(place)) + "\0\0"))
        return total.hexdigest()

    @property
    def note(self) -> str:
        """What follows `mocked:` in a progress line; empty when there is nothing to say."""
        fate = "real server" if self.real_servers_allowed else "not started: no mock"
        mocked = (f"{server.name}[{', '.join(server.mocks)}]" for server in self.servers)
        return " ".join([*mocked, *(f"{declared.segment}[{fate}]" for declared in self.unmocked)])

    def idle_summary(self, called: Iterable[str] = ()) -> dict[str, Any] | None:
        """A run's `mocks` in the JSON result, before any call is answered.

        `called` are the names of all the run's tool calls: Claude Code refuses those to a tool
        with no mock by itself, so only the trace knows of them.
        """
        withheld = () if self.real_servers_allowed else self.unmocked
        if not (self.servers or withheld):
            return None
        servers: list[dict[str, Any]] = [
            {
                "server": server.name,
                "kind": "shadow" if server.stands_in_for else "standalone",
                "tools": [{"tool": tool, "responder": mock.type} for tool, mock in server.mocks.items()],
                **({"replayPinned": server.recordings} if server.recordings else {}),
            }
            for server in self.servers
        ]
        servers += [
            {"server": it.segment, "kind": "shadow", "withheld": True, "tools": []} for it in withheld
        ]
        names = {server.full_name(""): server.name for server in self.servers}
        names |= {f"mcp__{declared.segment}__": declared.segment for declared in withheld}
        refused = Counter(
            f"{name}/{tool.removeprefix(prefix)}"
            for tool in called
            for prefix, name in names.items()
            if tool.startswith(prefix) and tool not in self.tool_names
        )
        calls = {
            "total": 0,
            "errors": 0,
            "unmocked": [{"tool": tool, "count": count} for tool, count in refused.items()],
            "costUsd": 0,
            "replay": {"hits": 0, "misses": 0},
        }
        return {"servers": servers, "warnings": list(self._remarks()), "calls": calls}

    @functools.cached_property
    def _baseline(self) -> MockSet:
        servers = tuple(server for server in self.servers if not server.stands_in_for)
        return replace(self, servers=servers, unmocked=())

    def _remarks(self) -> Iterator[str]:
        for declared in self.unmocked:
            if self.real_servers_allowed:
                yield f"{declared.config_name} has no mock, so the real server ran, outside the sandbox"
            else:
                yield (
                    f"{declared.config_name} has no mock, so the run had none of its tools; "
                    "mock it, or pass --eval-allow-real-servers"
                )
        for server in self.servers:
            if bare := [tool for tool in server.mocks if tool not in server.signatures]:
                yield (
                    f"the model saw no description or schema for {', '.join(bare)}; "
                    f"add them to mocks/{server.name}/_tools.json"
                )


def _contents(folder: Path, prefix: str = "", above: frozenset[str] = frozenset()) -> Iterator[str]:
    """Links are followed, as they are for a fixture, but not round in a circle."""
    real = os.path.realpath(folder)
    if real in above or not os.path.isdir(folder):
        return
    try:
        paths = sorted(folder.iterdir())
    except OSError:
        paths = []
    for path in paths:
        if os.path.isdir(path):
            yield from _contents(path, f"{prefix}{path.name}/", above | {real})
        elif os.path.isfile(path) and os.access(path, os.R_OK) and not is_editors_file(path):
            yield f"{prefix}{path.name}\0{hash_file(path)}"
