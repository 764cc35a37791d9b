"""Has the Bash, Python and Node of a run's hooks note what they do not find, and reads those notes."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pytest_plugin_eval.agent.confinement import python_start_up
from pytest_plugin_eval.host.run_folder import RunFolder

_FIELDS = 5


@dataclass(frozen=True)
class Note:
    """One thing that a hook did not find, or may not have found.

    | `kind`     | `name`                                                                 |
    |------------|------------------------------------------------------------------------|
    | `bash`     | a program that Bash did not find                                       |
    | `call`     | a program that Python or Node did not find                             |
    | `lookup`   | a program that Python or Node only tested for, and did not find        |
    | `shell`    | the PATH with which Python or Node had `sh` run the command in `text`  |
    | `module`   | a module whose absence ended Python or Node, with the error in `text`  |
    | `import`   | a module that Python did not find, though it went on                   |
    | `require`  | a package that Node did not find, though it went on                    |
    | `compiled` | a package whose compiled file, in `text`, Python or Node loaded        |
    | `npx`      | a package that `npx` could not start                                   |
    | `watched`  | the Bash script, if any, that started this one, whose tests are noted  |
    | `test`     | nothing: the command in `text` may have tested for a program           |
    | `old-bash` | nothing: this Bash cannot tell what it does not find                   |
    """

    kind: str
    name: str
    script: str
    line: int
    text: str


def place(folder: RunFolder) -> Path:
    """Claude's tools can neither read nor write it."""
    return folder.config / "hook-watch"


def requests_file(folder: RunFolder) -> Path:
    """See hook_requests.py."""
    return place(folder) / "requests"


def install(folder: RunFolder, python_path: str | None) -> dict[str, str]:
    """Write the watchers, and return the variables that make hooks load them."""
    python_start_up.install(place(folder), "watch_hook", str(place(folder)))
    for_bash = place(folder) / "watch_hook.sh"
    text = Path(__file__).with_name(for_bash.name).read_text("utf-8")
    for_bash.write_bytes(os.fsencode(f"_notes_of_hooks={shlex.quote(str(place(folder) / 'notes'))}\n{text}"))
    # Node stops if it cannot read its watcher, so that is put where the sandbox shows it.
    node_options = install_for_node(folder.shell / "watch_hook.cjs", place(folder), in_sandbox=False)
    return {
        "BASH_ENV": str(for_bash),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(place(folder)), python_path])),
        "NODE_OPTIONS": node_options,
    }


def install_for_node(file: Path, notes_folder: Path, *, in_sandbox: bool) -> str:
    """Write Node's watcher, and return the options that load it. In the sandbox it records only requests."""
    file.parent.mkdir(parents=True, exist_ok=True)
    text = Path(__file__).with_name("watch_hook.cjs").read_text("utf-8")
    settings = f"const PLACE = {json.dumps(str(notes_folder))}, IN_SANDBOX = {json.dumps(in_sandbox)};"
    file.write_text(f"{settings}\n{text}", "utf-8")
    return f"--require {json.dumps(str(file), ensure_ascii=False)}"


def watch_lookups(folder: RunFolder, names: Iterable[str]) -> Path:
    """Return a folder for the end of PATH, which shows whether any shell has looked for these programs.

    It holds a link to nowhere for each. The program is still not found, but the link gets an access time.
    """
    links = place(folder) / "lookups"
    links.mkdir(parents=True, exist_ok=True)
    for name in names:
        if "/" in name:  # it is not looked for on PATH
            continue
        link = links / name
        link.symlink_to(links / ".nowhere")
        os.utime(link, (0, 0), follow_symlinks=False)
        link.exists()
        if link.lstat().st_atime:
            os.utime(link, (0, 0), follow_symlinks=False)
        else:  # this file system keeps no access times
            link.unlink()
    return links


def may_have_been_looked_up(folder: RunFolder, name: str) -> bool:
    link = place(folder) / "lookups" / name
    return not link.is_symlink() or link.lstat().st_atime > 0


def read_notes(folder: RunFolder) -> list[Note]:
    try:
        fields = (place(folder) / "notes").read_text("utf-8", "replace").split("\0")
    except OSError:
        return []
    notes = []
    for start in range(0, len(fields) - _FIELDS, _FIELDS):
        kind, name, script, line, text = fields[start : start + _FIELDS]
        if line.isdecimal():
            notes.append(Note(kind, name, script, int(line), text))
    return list(dict.fromkeys(notes))
