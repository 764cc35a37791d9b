"""Has the Bash, Python and Node of a run's hooks note what they do not find, and reads those notes."""

from __future__ import annotations

import json
import os
import shlex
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
    | `shell`    | the PATH with which Python or Node had `sh` run the command in `text`  |
    | `module`   | a module whose absence ended Python or Node, with the error in `text`  |
    | `import`   | a module that Python did not find, though it went on                   |
    | `require`  | a package that Node did not find, though it went on                    |
    | `network`  | a host that Python or Node did not reach                               |
    | `npx`      | a package that `npx` could not start                                   |
    | `watched`  | nothing: this Bash script's tests for programs are noted               |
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


def install(folder: RunFolder, python_path: str | None) -> dict[str, str]:
    """Write the watchers, and return the variables that make hooks load them."""
    notes = place(folder) / "notes"
    python_start_up.install(place(folder), "watch_hook", str(notes))
    script = place(folder) / "watch_hook.sh"
    text = Path(__file__).with_name("watch_hook.sh").read_text("utf-8")
    script.write_bytes(os.fsencode(f"_notes_of_hooks={shlex.quote(str(notes))}\n{text}"))
    folders = filter(None, [str(place(folder)), python_path])
    return {"BASH_ENV": str(script), "PYTHONPATH": os.pathsep.join(folders)}


def install_for_node(folder: RunFolder) -> dict[str, str]:
    """As `install`. Node stops if it cannot read its watcher, so that is put where the sandbox shows it."""
    script = folder.shell / "watch_hook.cjs"
    script.parent.mkdir(parents=True, exist_ok=True)
    text = Path(__file__).with_name(script.name).read_text("utf-8")
    script.write_text(f"const NOTES = {json.dumps(str(place(folder) / 'notes'))};\n{text}", "utf-8")
    return {"NODE_OPTIONS": f"--require {json.dumps(str(script), ensure_ascii=False)}"}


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
