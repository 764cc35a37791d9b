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
from pytest_plugin_eval.mocks.programs.files import PROGRAMS_FOLDER, Program, data_folders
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
    is_remote: bool = False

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
    """One mocked server: its tools' mocks, and the plugin's server whose place it takes, if any."""

    name: str  # of its folders
    stands_in_for: Declared | None
    folders: tuple[Path, ...]
    mocks: Mapping[str, Mock]  # by tool
    signatures: Mapping[str, Signature] = field(default_factory=dict)

    @property
    def config_name(self) -> str:
        """Its name in `--mcp-config`."""
        if self.stands_in_for:
            return self.stands_in_for.config_name
        return self.name

    @functools.cached_property
    def recordings(self) -> int:
        """How many recorded answers it has."""
        return sum(len(list(replay_folder(folder).glob("*.json"))) for folder in self.folders)

    def full_name(self, tool: str) -> str:
        """The name under which the model sees one of its tools."""
        if self.stands_in_for:
            return f"mcp__{self.stands_in_for.segment}__{tool}"
        return f"mcp__{self.name}__{tool}"


@dataclass(frozen=True, kw_only=True)
class MockSet:
    """The mocked servers and programs of one case, and the plugins' servers that have no mock."""

    servers: tuple[MockServer, ...] = ()
    programs: tuple[Program, ...] = ()
    baseline_calls_programs: bool = True  # False if only the plugin's own hooks can
    unmocked: tuple[Declared, ...] = ()
    real_servers_allowed: bool = False
    warnings: tuple[Problem, ...] = ()

    def for_arm(self, with_plugin: bool) -> MockSet:
        """The mocks of one arm. Without the plugin there are none of its servers, real or mocked."""
        if with_plugin:
            return self
        return self._baseline

    @functools.cached_property
    def tool_names(self) -> frozenset[str]:
        """The full name of every mocked tool."""
        names: set[str] = set()
        for server in self.servers:
            names.update(map(server.full_name, server.mocks))
        return frozenset(names)

    @property
    def program_names(self) -> frozenset[str]:
        return frozenset(program.name for program in self.programs)

    @property
    def names(self) -> frozenset[str]:
        """All that `mock_calls` can name: the mocked tools and programs."""
        return self.tool_names | self.program_names

    @property
    def plugin_only(self) -> bool:
        """There are mocks, and the baseline gets none of them."""
        return bool(self.names) and not self._baseline.names

    @property
    def has_agent(self) -> bool:
        """Whether a model plays any of the mocks."""
        return any(mock.type == "agent" for server in self.servers for mock in server.mocks.values())

    @property
    def starts_real_servers(self) -> bool:
        return self.real_servers_allowed and bool(self.unmocked)

    @functools.cached_property
    def digest(self) -> str:
        """A hash of every file that can change an answer. It does not depend on where the suite is."""
        total = hashlib.sha256()
        for server in self.servers:
            total.update(os.fsencode(f"{server.config_name}\0{server.name}\0"))
            for folder in server.folders:
                for place in (folder, replay_folder(folder)):
                    total.update(os.fsencode("\0".join(_contents(place)) + "\0\0"))
        for program in self.programs:
            total.update(os.fsencode(f"{program.path.name}\0{hash_file(program.path)}\0"))
            for folder in data_folders(program):
                total.update(os.fsencode("\0".join(_contents(folder, f"{folder.name}/")) + "\0\0"))
        return total.hexdigest()

    @property
    def note(self) -> str:
        """What follows `mocked:` in a progress line; empty when there is nothing to say."""
        fate = "real server" if self.real_servers_allowed else "not started: no mock"
        parts = []
        for server in self.servers:
            parts.append(f"{server.name}[{', '.join(server.mocks)}]")
        if self.programs:
            parts.append(f"{PROGRAMS_FOLDER}[{', '.join(sorted(self.program_names))}]")
        for declared in self.unmocked:
            parts.append(f"{declared.segment}[{fate}]")
        return " ".join(parts)

    def idle_summary(self, called: Iterable[str] = ()) -> dict[str, Any] | None:
        """A run's `mocks` in the JSON result, before any call is answered.

        `called` are the names of all the run's tool calls: Claude Code refuses those to a tool
        with no mock by itself, so only the trace knows of them.
        """
        if not (self.servers or self.programs or self.withheld):
            return None
        servers = list(map(_server_summary, self.servers))
        if self.programs:
            servers.append(_programs_summary(self.programs))
        for declared in self.withheld:
            servers.append({"server": declared.segment, "kind": "shadow", "withheld": True, "tools": []})
        calls = {
            "total": 0,
            "errors": 0,
            "unmocked": self._unmocked_calls(called),
            "costUsd": 0,
            "replay": {"hits": 0, "misses": 0},
        }
        return {"servers": servers, "warnings": list(self._remarks()), "calls": calls}

    @property
    def withheld(self) -> tuple[Declared, ...]:
        """The plugins' servers that are neither mocked nor started."""
        if self.real_servers_allowed:
            return ()
        return self.unmocked

    def _unmocked_calls(self, called: Iterable[str]) -> list[dict[str, Any]]:
        """Count the calls to tools that have no mock, of servers that are mocked or withheld."""
        names = {}  # by the prefix of their tools
        for server in self.servers:
            names[server.full_name("")] = server.name
        for declared in self.withheld:
            names[f"mcp__{declared.segment}__"] = declared.segment
        refused: Counter[str] = Counter()
        for tool in called:
            for prefix, name in names.items():
                if tool.startswith(prefix) and tool not in self.tool_names:
                    refused[f"{name}/{tool.removeprefix(prefix)}"] += 1
        return [{"tool": tool, "count": count} for tool, count in refused.items()]

    @functools.cached_property
    def _baseline(self) -> MockSet:
        servers = tuple(server for server in self.servers if not server.stands_in_for)
        programs = self.programs if self.baseline_calls_programs else ()
        return replace(self, servers=servers, programs=programs, unmocked=())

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
            bare = [tool for tool in server.mocks if tool not in server.signatures]
            if bare:
                yield (
                    f"the model saw no description or schema for {', '.join(bare)}; "
                    f"add them to mocks/{server.name}/_tools.json"
                )


def _server_summary(server: MockServer) -> dict[str, Any]:
    summary: dict[str, Any] = {
        "server": server.name,
        "kind": "shadow" if server.stands_in_for else "standalone",
        "tools": [{"tool": tool, "responder": mock.type} for tool, mock in server.mocks.items()],
    }
    if server.recordings:
        summary["replayPinned"] = server.recordings
    return summary


def _programs_summary(programs: Iterable[Program]) -> dict[str, Any]:
    tools = []
    for program in programs:
        tools.append({"tool": program.name, "responder": "executable" if program.is_executable else "fixed"})
    return {"server": PROGRAMS_FOLDER, "kind": "programs", "tools": tools}


def _contents(folder: Path, prefix: str = "", above: frozenset[str] = frozenset()) -> Iterator[str]:
    """Give the name and hash of each file below a folder. Links are followed, but not round in a circle."""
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
