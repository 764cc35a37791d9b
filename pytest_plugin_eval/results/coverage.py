"""Adds up which parts of the plugins the runs used."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

KINDS = ("skills", "commands", "agents", "hooks", "mcpTools")
ANY_TOOL = "*"  # after a server's prefix, it stands for the tools of a server that no run started
Counts = dict[str, dict[str, int]]


@dataclass(frozen=True, kw_only=True)
class PluginUse:
    """What one run did with one plugin."""

    plugin: str
    # By kind and name, whether the run used each part. None when the run cannot tell.
    parts: Mapping[str, Mapping[str, bool | None]]


def add_up(uses: Iterable[PluginUse]) -> tuple[Counts | None, list[str]]:
    """The number of runs that used each part, by kind, and the names of the parts that have no number.

    A part has none if no run is known to have used it and some run cannot tell. With no run, nothing has.
    """
    uses = list(uses)
    if not uses:
        return None, []
    has_several_plugins = len({use.plugin for use in uses}) > 1
    counts: Counts = {kind: {} for kind in KINDS}
    doubtful = set()
    for use in uses:
        for kind, parts in use.parts.items():
            for part, was_used in parts.items():
                name = part
                if kind == "hooks" and has_several_plugins:
                    name = f"{use.plugin}:{part}"
                counts[kind][name] = counts[kind].get(name, 0) + bool(was_used)
                if was_used is None:
                    doubtful.add((kind, name))
    unknown = []
    for kind, name in sorted(doubtful):
        if counts[kind][name] == 0:
            del counts[kind][name]
            unknown.append(name)
    _drop_servers_with_known_tools(counts["mcpTools"])
    return {kind: dict(sorted(counts[kind].items())) for kind in KINDS}, unknown


def _drop_servers_with_known_tools(tools: dict[str, int]) -> None:
    """One case may mock a server that another leaves out."""
    for server in [name for name in tools if name.endswith(ANY_TOOL)]:
        prefix = server.removesuffix(ANY_TOOL)
        if any(name != server and name.startswith(prefix) for name in tools):
            del tools[server]
