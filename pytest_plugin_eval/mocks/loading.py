"""A case's `mocks/` folders, checked before any run is paid for."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_plugin_eval.errors import LoadError, Problem, did_you_mean, has_error, shown_path
from pytest_plugin_eval.mocks.files import (
    NAME_RULE,
    ServerFolder,
    is_plain_name,
    listing,
    read_server_folder,
)
from pytest_plugin_eval.mocks.mock_set import Declared, MockServer, MockSet
from pytest_plugin_eval.mocks.recordings import replay_folder, unusable_recordings
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.plugin.finding import mcp_server_names
from pytest_plugin_eval.settings import Settings

__all__ = ["MockSet", "load_mocks"]


def load_mocks(case: Case, settings: Settings) -> MockSet:
    """Raises `LoadError` with every problem, warnings too, if any is an error."""
    declared = [
        Declared(plugin=plugin.name, server=server)
        for plugin in case.plugins_with_dependencies
        for server in mcp_server_names(plugin)
    ]
    problems: list[Problem] = []
    layers = _layers(case.mock_dirs if settings.mocks != "off" else (), problems)
    servers: list[MockServer] = []
    for name, folders in layers.items():
        server = _merge(name, folders, _match(folders[-1].path, declared, problems))
        problems += _server_problems(server, folders, servers)
        if server.mocks:
            servers.append(server)
    unmocked = [each for each in declared if all(server.stands_in_for != each for server in servers)]
    problems += [_stray(server, unmocked) for server in servers if unmocked and not server.stands_in_for]
    if has_error(problems):
        raise LoadError(*problems)
    return MockSet(
        servers=tuple(servers),
        unmocked=tuple(unmocked),
        real_servers_allowed=settings.real_servers,
        warnings=tuple(problems),
    )


def _layers(mock_dirs: Sequence[Path], problems: list[Problem]) -> dict[str, list[ServerFolder]]:
    """Each server's folders, the suite's first."""
    layers: dict[str, list[ServerFolder]] = {}
    for root in mock_dirs:
        with _noting(problems):
            for name, _ in listing(root):
                if os.path.isdir(path := root / name):
                    with _noting(problems):
                        layers.setdefault(name, [])
                        layers[name].append(read_server_folder(Path(os.path.abspath(path))))
                elif os.path.islink(path) and not os.path.exists(path):
                    problems.append(Problem(path=path, message="links to nothing; mend the link"))
                elif path.suffix.lower() == ".md" and path.stem.lower() != "readme":
                    problems.append(_warning(path, f"is not used here; move it to mocks/<server>/{name}"))
    return {name: folders for name, folders in layers.items() if folders}


def _match(folder: Path, declared: Sequence[Declared], problems: list[Problem]) -> Declared | None:
    """A folder goes by the server's own name, or by `plugin_<plugin>_<server>`."""
    if not is_plain_name(folder.name):
        message = f"a server's folder is named with only {NAME_RULE}; rename it to {_plain(folder.name)}"
        problems.append(Problem(path=folder, message=message))
    matches = [each for each in declared if each.segment == folder.name]
    matches = matches or [each for each in declared if _plain(each.server) == _plain(folder.name)]
    if len(matches) > 1:
        names = " or ".join(each.segment for each in matches)
        problems.append(Problem(path=folder, message=f"several servers have this name; rename it to {names}"))
    return matches[0] if matches else None


def _merge(name: str, folders: Sequence[ServerFolder], declared: Declared | None) -> MockServer:
    """A later file replaces an earlier one of its name, and any `<tool>.md` beats `_server.md`."""
    shared = next((folder.shared for folder in reversed(folders) if folder.shared), None)
    mocks = dict.fromkeys(shared.tools, shared) if shared else {}
    return MockServer(
        name=name,
        stands_in_for=declared,
        folders=tuple(folder.path for folder in folders),
        mocks=mocks | {tool: mock for folder in folders for tool, mock in folder.mocks.items()},
        signatures={tool: each for folder in folders for tool, each in folder.signatures.items()},
    )


def _server_problems(
    server: MockServer, folders: Sequence[ServerFolder], earlier: Sequence[MockServer]
) -> Iterator[Problem]:
    place = server.folders[-1]
    problems = [problem for folder in folders for problem in folder.problems]
    yield from problems
    if not server.mocks and not problems:
        yield _warning(place, "mocks no tool; add a <tool>.md file for each")
    for other in earlier:
        if server.mocks and other.config_name == server.config_name:
            message = f"{shown_path(other.folders[-1])} mocks the same server; give both folders one name"
            yield Problem(path=place, message=message)
    spare = [tool for tool in server.signatures if tool not in server.mocks]
    for tool, mock in server.mocks.items():
        if signature := server.signatures.get(tool):
            yield from filter(None, [signature.flaw])
        elif close := did_you_mean(tool, spare):
            yield _warning(mock.path, f"_tools.json has no tool {tool!r}{close}")
    shared = next((folder.shared for folder in reversed(folders) if folder.shared), None)
    for tool in shared.tools if shared and shared.abort_when else ():
        if shared and (own := server.mocks[tool]) is not shared:
            message = f"{shown_path(own.path)} answers {tool}, so this `abort_when` does not cover it"
            yield _warning(shared.path, f"{message}; take it out of `tools`")
    for folder in dict.fromkeys(mock.path.parent for mock in server.mocks.values() if mock.type == "agent"):
        yield from unusable_recordings(replay_folder(folder))


def _stray(server: MockServer, unmocked: Sequence[Declared]) -> Problem:
    names = [_plain(declared.server) for declared in unmocked]
    advice = did_you_mean(server.name, names) or f"; to stand in for one, rename it to {' or '.join(names)}"
    message = f"the plugin has no server {server.name!r}, so both arms get this as a server of its own"
    return _warning(server.folders[-1], message + advice)


def _plain(name: str) -> str:
    return re.sub(r"_{2,}", "_", re.sub(r"[^A-Za-z0-9_-]", "_", name))


def _warning(path: Path, message: str) -> Problem:
    return Problem(path=path, message=message, severity="warning")


@contextlib.contextmanager
def _noting(problems: list[Problem]) -> Iterator[None]:
    try:
        yield
    except LoadError as error:
        problems += error.problems
