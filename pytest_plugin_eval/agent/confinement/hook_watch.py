"""Has the Bash and the Python of a run's hooks note what they do not find, and reads those notes."""

from __future__ import annotations

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from pytest_plugin_eval.agent.confinement import python_start_up
from pytest_plugin_eval.host.run_folder import RunFolder

_FIELDS = 5


@dataclass(frozen=True)
class Note:
    """One thing that a hook did not find."""

    kind: str  # `bash` or Python's `call` for a program, `module` for a module, or `old-bash`
    name: str
    script: str
    line: int
    text: str  # Python's error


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
