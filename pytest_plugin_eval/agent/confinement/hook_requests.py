"""Has the network clients that hooks call record their requests, and reads those records.

The watchers of Python and Node write to the same file.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from pytest_plugin_eval.agent.confinement import hook_watch
from pytest_plugin_eval.agent.scripts.started import Script
from pytest_plugin_eval.host.run_folder import RunFolder

CLIENTS = ("curl", "wget", "gh", "glab")
_OF_SERVICES = ("aws", "gcloud", "az", "kubectl", "claude", "codex", "gemini", "ollama")
# These need the network for only some of their work. They are wrapped only if a hook has such a command.
_SUBCOMMANDS = {
    "git": ("fetch", "pull", "push", "clone", "ls-remote"),
    "npm": ("install", "ci", "view"),
    "pip": ("install",),
    "pip3": ("install",),
    "uv": ("sync", "install"),
}
WRAPPED = (*CLIENTS, *_OF_SERVICES, *_SUBCOMMANDS)


class Record(NamedTuple):
    """One step of a request.

    | `outcome` | Meaning                                                |
    |-----------|--------------------------------------------------------|
    | `begun`   | the answer is awaited                                  |
    | a number  | the HTTP status of the answer                          |
    | `done`    | it succeeded, or failed by its own mistake             |
    | `failed`  | no whole answer came, or the caller stopped waiting    |
    | `unseen`  | an answer came, but its status is not known            |
    | `serves`  | no request: a hook began to listen on the port of `url` |
    """

    process: str
    caller: str  # a script's path, or the name of a client
    url: str  # empty if a client was given none
    outcome: str


def wrap_clients(folder: RunFolder, scripts: Iterable[Script], path: str, but: Collection[str]) -> Path:
    """Write a wrapper for each client on `path`, and return the folder that must come first on PATH."""
    text = "\n".join(script.text for script in scripts)
    wanted: dict[str, tuple[str, ...]] = dict.fromkeys([*CLIENTS, *_OF_SERVICES], ())
    for name, subcommands in _SUBCOMMANDS.items():
        if re.search(rf"\b{name}\b.{{1,100}}\b({'|'.join(subcommands)})\b", text):
            wanted[name] = subcommands
    wrappers = hook_watch.place(folder) / "clients"
    wrappers.mkdir(parents=True, exist_ok=True)
    for name, subcommands in wanted.items():
        program = shutil.which(name, path=path)
        if program is None or name in but:
            continue
        write_wrapper(wrappers / name, program, hook_watch.requests_file(folder), subcommands)
    return wrappers


def write_wrapper(
    file: Path, program: str, records: Path, subcommands: Iterable[str] = (), *, in_sandbox: bool = False
) -> None:
    first_line, *lines = Path(__file__).with_name("watch_client.sh").read_text("utf-8").splitlines()
    values = {
        "NAME": file.name,
        "PROGRAM": os.path.abspath(program),
        "SUBCOMMANDS": " ".join(subcommands),
        "RECORDS": str(records),
        "IN_SANDBOX": "yes" if in_sandbox else "",
    }
    assignments = [f"_W_{key}={shlex.quote(value)}" for key, value in values.items()]
    file.write_bytes(os.fsencode("\n".join([first_line, *assignments, *lines, ""])))
    file.chmod(0o755)


def read_records(folder: RunFolder) -> list[Record]:
    return records_in(hook_watch.requests_file(folder))


def records_in(file: Path) -> list[Record]:
    try:
        lines = file.read_text("utf-8", "replace").split("\n")
    except OSError:
        return []
    rows = [line.split("\t") for line in lines]
    return [Record(*row) for row in rows if len(row) == len(Record._fields)]
