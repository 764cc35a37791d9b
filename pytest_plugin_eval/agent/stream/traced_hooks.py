"""Reads in the system calls of traced hooks what they looked for in vain, and whom they called."""

from __future__ import annotations

import functools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pytest_plugin_eval.agent.scripts.missing_programs import DESKTOP_PROGRAMS
from pytest_plugin_eval.agent.scripts.unwatched_programs import WATCHED, interpreter_of
from pytest_plugin_eval.agent.stream.failed_requests import Hindrance, address_of

_CALL = re.compile(r"(?P<process>\d+) +(?P<name>\w+)\((?P<arguments>.*?)(?:\) += (?P<result>\S+ ?\w*).*)?")
_PATH = re.compile(r'"([^"]+)"')
_ADDRESS = re.compile(r'sin6?_port=htons\((\d+)\).*?"([\da-f.:]+)"')
_LIBRARY = re.compile(r".*/([\w-]+)\.(?:rb|pm|php|lua|so)|.*/node_modules/((?:@[\w.-]+/)?[\w.-]+).*")
_ISOLATED = re.compile(r'\["[^"]*"(\.\.\.)?, "-[a-zA-Z]*[IES]')  # as Python's first argument
_FORKS = ("clone", "clone3", "fork", "vfork")
_DNS_PORT = "53"


@dataclass(frozen=True)
class _Process:
    program: str  # the base name, of its interpreter if it is a script
    is_watched: bool  # in another way, which sees more
    is_wrapper: bool = False


@dataclass
class _Seen:
    """What the processes that nothing else watches have done."""

    missed: dict[str, str] = field(default_factory=dict)  # the program that looked for each path
    found: set[str] = field(default_factory=set)
    not_started: set[str] = field(default_factory=set)
    called: dict[str, str] = field(default_factory=dict)  # the program that connected to each address
    served: set[str] = field(default_factory=set)


class TracedHooks:
    """The traces of one run. `own_text` gives the text of a file of the plugin, and nothing for others."""

    def __init__(self, traces: Path, own_text: Callable[[str], str]) -> None:
        self._own_text = own_text
        self._watchers = str(traces.parent)
        self._interpreter_of = functools.cache(interpreter_of)
        self._seen = _Seen()
        for file in sorted(traces.glob("*.log")):
            self._read(file.read_text("utf-8", "replace").splitlines())

    @property
    def own_servers(self) -> Collection[str]:
        return self._seen.served

    def hindrances(
        self, path: str, commands: Iterable[str], own_servers: Collection[str]
    ) -> Iterator[Hindrance]:
        """`path` is the hooks' PATH, and `commands` are their own lines."""
        for name, program in [*self._missing_programs(path), *self._missing_libraries(commands)]:
            how = f"a hook's {program} looked for {name}, which is not installed"
            yield Hindrance(name, how, "install it")
        for address, program in self._seen.called.items():
            if address not in own_servers:
                how = f"a hook's {program} called {address}, and what it was answered cannot be seen"
                yield Hindrance(program, how, "have it make its requests with `curl`")

    def _missing_programs(self, path: str) -> Iterator[tuple[str, str]]:
        folders = set(map(os.path.normpath, path.split(os.pathsep)))
        found = set(map(os.path.basename, self._seen.found))
        for file, program in self._seen.missed.items():
            folder, name = os.path.split(file)
            is_program = folder in folders or (file in self._seen.not_started and folder.endswith("/bin"))
            # A program's start-up looks for files beside it, and those have a dot in their names.
            is_wanted = is_program and (file in self._seen.not_started or "." not in name)
            if not is_wanted or name in found or name in DESKTOP_PROGRAMS:
                continue
            if not any(os.path.exists(os.path.join(each, name)) for each in folders):
                yield name, program

    def _missing_libraries(self, commands: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Those that the plugin's own code names, and that were sought in several folders."""
        found = set(map(_library_in, self._seen.found))
        places = defaultdict(set)
        programs = {}
        for file, program in self._seen.missed.items():
            name = _library_in(file)
            if name and name not in found and not file.endswith(".so"):
                places[name].add(os.path.dirname(file))
                programs[name] = program
        sought = [name for name in places if len(places[name]) > 1]
        code = "\n".join([*commands, *map(self._own_text, self._seen.found)]) if sought else ""
        for name in sought:
            if re.search(rf"(\b(require|use|import|from|load)|-[Mr]).{{0,80}}\b{re.escape(name)}\b", code):
                yield name, programs[name]

    def _read(self, lines: Iterable[str]) -> None:
        calls = [call for call in map(_CALL.fullmatch, lines) if call]
        # A child's calls may be written before the call that made it.
        parents = {call["result"]: call["process"] for call in calls if call["name"] in _FORKS}
        processes: dict[str, _Process] = {}
        for call in calls:
            number = call["process"]
            if number not in processes:
                processes[number] = _inherited(number, parents, processes)
            process = processes[number]
            file = _PATH.search(call["arguments"])
            if call["name"] in ("connect", "bind"):
                self._see_socket(process, call["name"], call["arguments"])
            elif file and call["name"] == "execve" and call["result"] == "0":
                self._seen.found.add(file[1])
                processes[number] = self._started(file[1], call["arguments"], process)
            elif file and not process.is_watched:
                self._see_file(process, call["name"], file[1], call["result"] or "")

    def _started(self, file: str, arguments: str, starter: _Process) -> _Process:
        program = self._interpreter_of(file)
        if file.startswith(self._watchers):
            return _Process(program, is_watched=True, is_wrapper=True)
        if starter.is_wrapper:  # the real client, and all that it starts
            return starter
        if program == "sh" and not starter.is_watched and starter.program not in ("env", "timeout"):
            return starter  # as for `system("jq .")`
        ignores_watcher = program.startswith("python") and _ISOLATED.search(arguments)
        return _Process(program, is_watched=bool(WATCHED.fullmatch(program)) and not ignores_watcher)

    def _see_file(self, process: _Process, call: str, file: str, result: str) -> None:
        if result == "-1 ENOENT":
            self._seen.missed[os.path.normpath(file)] = process.program
            if call == "execve":
                self._seen.not_started.add(os.path.normpath(file))
        elif not result.startswith("-"):
            self._seen.found.add(file)

    def _see_socket(self, process: _Process, call: str, arguments: str) -> None:
        found = _ADDRESS.search(arguments)
        if found:
            port, host = found.groups()
            address = address_of(f"//[{host}]:{port}" if ":" in host else f"//{host}:{port}")
        elif "io.systemd.Resolve" in arguments:
            port, address = _DNS_PORT, ""
        else:
            return
        if call == "bind":
            self._seen.served.add(f"localhost:{port}")
        elif not process.is_watched:
            self._seen.called["a name server" if port == _DNS_PORT else address] = process.program


def _inherited(number: str, parents: dict[str, str], processes: dict[str, _Process]) -> _Process:
    for _ in parents:  # numbers are used again, so there may be a circle
        number = parents.get(number, "")
        if number in processes:
            return processes[number]
    return _Process("sh", is_watched=True)


def _library_in(file: str) -> str | None:
    found = _LIBRARY.fullmatch(file)
    return found and (found[1] or found[2])
