"""Reads and checks a case's `mocks/` folders, before any run is paid for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_plugin_eval.errors import LoadError, Problem, did_you_mean, gathering, has_error, shown_path
from pytest_plugin_eval.mocks.files import (
    NAME_RULE,
    Mock,
    ServerFolder,
    Signature,
    is_plain_name,
    listing,
    read_server_folder,
)
from pytest_plugin_eval.mocks.mock_set import Declared, MockServer, MockSet
from pytest_plugin_eval.mocks.programs.files import PROGRAMS_FOLDER, Program, read_programs
from pytest_plugin_eval.mocks.recordings import replay_folder, unusable_recordings
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.plugin.components import mcp_servers
from pytest_plugin_eval.settings import Settings

__all__ = ["MockSet", "load_mocks"]


def load_mocks(case: Case, settings: Settings) -> MockSet:
    """The mocks of a case. If it finds an error, it raises `LoadError`, with the warnings too."""
    declared = _declared_servers(case)
    problems: list[Problem] = []
    layers = {}
    programs: tuple[Program, ...] = ()
    if settings.mocks != "off":
        layers = _layers(case.mock_dirs, problems)
        programs = read_programs(case.mock_dirs, problems)
    servers: list[MockServer] = []
    for name, folders in layers.items():
        server = _merge(name, folders, _match(folders[-1].path, declared, problems))
        problems += _server_problems(server, folders, servers)
        if server.mocks:
            servers.append(server)
    mocked = [server.stands_in_for for server in servers]
    unmocked = [each for each in declared if each not in mocked]
    for server in servers:
        if unmocked and not server.stands_in_for:
            problems.append(_stray(server, unmocked))
    if has_error(problems):
        raise LoadError(*problems)
    return MockSet(
        servers=tuple(servers),
        programs=programs,
        unmocked=tuple(unmocked),
        real_servers_allowed=settings.real_servers,
        warnings=tuple(problems),
    )


def _declared_servers(case: Case) -> list[Declared]:
    declared = []
    for plugin in case.plugins_with_dependencies:
        for server, settings in mcp_servers(plugin).items():
            declared.append(Declared(plugin=plugin.name, server=server, is_remote="url" in settings))
    return declared


def _layers(mock_dirs: Sequence[Path], problems: list[Problem]) -> dict[str, list[ServerFolder]]:
    """Read each server's folders, by its name. The suite's folder comes first, and the case's last."""
    layers: dict[str, list[ServerFolder]] = {}
    for root in mock_dirs:
        for path in _entries(root, problems):
            if os.path.isdir(path) and path.name == PROGRAMS_FOLDER:
                continue
            if os.path.isdir(path):
                with gathering(problems):
                    folder = read_server_folder(Path(os.path.abspath(path)))
                    layers.setdefault(path.name, []).append(folder)
            elif os.path.islink(path) and not os.path.exists(path):
                problems.append(Problem(path=path, message="links to nothing; mend the link"))
            elif path.suffix.lower() == ".md" and path.stem.lower() != "readme":
                problems.append(_warning(path, f"is not used here; move it to mocks/<server>/{path.name}"))
            elif path.suffix.lower() in (".yaml", ".yml"):
                way_out = f"to stand in for a program, move it to mocks/{PROGRAMS_FOLDER}/"
                problems.append(_warning(path, f"is not used here; {way_out}"))
    return layers


def _entries(folder: Path, problems: list[Problem]) -> list[Path]:
    with gathering(problems):
        return [folder / name for name, _ in listing(folder)]
    return []


def _match(folder: Path, declared: Sequence[Declared], problems: list[Problem]) -> Declared | None:
    """The server that a folder stands in for. It has the server's own name, or `plugin_<plugin>_<server>`."""
    if not is_plain_name(folder.name):
        message = f"a server's folder is named with only {NAME_RULE}; rename it to {_plain(folder.name)}"
        problems.append(Problem(path=folder, message=message))
    matches = [each for each in declared if each.segment == folder.name]
    if not matches:
        matches = [each for each in declared if _plain(each.server) == _plain(folder.name)]
    if not matches:
        return None
    if len(matches) > 1:
        names = " or ".join(each.segment for each in matches)
        problems.append(Problem(path=folder, message=f"several servers have this name; rename it to {names}"))
    return matches[0]


def _merge(name: str, folders: Sequence[ServerFolder], declared: Declared | None) -> MockServer:
    """Make one server of its folders.

    A later file replaces an earlier one of the same name. Any `<tool>.md` wins over `_server.md`.
    """
    mocks: dict[str, Mock] = {}
    signatures: dict[str, Signature] = {}
    shared = _shared_mock(folders)
    if shared:
        mocks = dict.fromkeys(shared.tools, shared)
    for folder in folders:
        mocks.update(folder.mocks)
        signatures.update(folder.signatures)
    return MockServer(
        name=name,
        stands_in_for=declared,
        folders=tuple(folder.path for folder in folders),
        mocks=mocks,
        signatures=signatures,
    )


def _shared_mock(folders: Sequence[ServerFolder]) -> Mock | None:
    """The `_server.md` that is nearest to the case."""
    for folder in reversed(folders):
        if folder.shared:
            return folder.shared
    return None


def _server_problems(
    server: MockServer, folders: Sequence[ServerFolder], earlier: Sequence[MockServer]
) -> list[Problem]:
    place = server.folders[-1]
    problems: list[Problem] = []
    for folder in folders:
        problems += folder.problems
    if not server.mocks and not problems:
        way_out = "add a <tool>.md file for each"
        if server.name.strip("_").lower() == "bin" or any(place.glob("*.y*ml")):
            way_out = f"stand-ins for programs go in mocks/{PROGRAMS_FOLDER}/"
        problems.append(_warning(place, f"mocks no tool; {way_out}"))
    for other in earlier:
        if server.mocks and other.config_name == server.config_name:
            message = f"{shown_path(other.folders[-1])} mocks the same server; give both folders one name"
            problems.append(Problem(path=place, message=message))
    problems += _signature_problems(server)
    problems += _tools_that_escape_abort_when(server, _shared_mock(folders))
    with_agents = [mock.path.parent for mock in server.mocks.values() if mock.type == "agent"]
    for path in dict.fromkeys(with_agents):
        problems += unusable_recordings(replay_folder(path))
    return problems


def _signature_problems(server: MockServer) -> Iterator[Problem]:
    """The flaws that `_tools.json` has for the mocked tools, and mocks whose names nearly match it."""
    spare = [tool for tool in server.signatures if tool not in server.mocks]
    for tool, mock in server.mocks.items():
        signature = server.signatures.get(tool)
        if signature is None:
            advice = did_you_mean(tool, spare)
            if advice:
                yield _warning(mock.path, f"_tools.json has no tool {tool!r}{advice}")
        elif signature.flaw:
            yield signature.flaw


def _tools_that_escape_abort_when(server: MockServer, shared: Mock | None) -> Iterator[Problem]:
    if shared is None or not shared.abort_when:
        return
    for tool in shared.tools:
        own = server.mocks[tool]
        if own is not shared:
            message = f"{shown_path(own.path)} answers {tool}, so this `abort_when` does not cover it"
            yield _warning(shared.path, f"{message}; take it out of `tools`")


def _stray(server: MockServer, unmocked: Sequence[Declared]) -> Problem:
    """The warning for a folder that stands in for none of the plugin's servers."""
    names = [_plain(declared.server) for declared in unmocked]
    advice = did_you_mean(server.name, names) or f"; to stand in for one, rename it to {' or '.join(names)}"
    message = f"the plugin has no server {server.name!r}, so both arms get this as a server of its own"
    return _warning(server.folders[-1], message + advice)


def _plain(name: str) -> str:
    """The name as it would be in `mcp__<server>__<tool>`."""
    return re.sub(r"_{2,}", "_", re.sub(r"[^A-Za-z0-9_-]", "_", name))


def _warning(path: Path, message: str) -> Problem:
    return Problem(path=path, message=message, severity="warning")
