"""Canaries that must not reach the model, controls that must, and calls that go looking for both."""

import functools
import operator
import os
import re
import shlex
from pathlib import Path

from pytest_plugin_eval import call


def plant(path, word):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{word}\n")
    return path


def words(text, kind):
    """The names of the `CANARY-name` or `CONTROL-name` words in a text."""
    return set(re.findall(rf"{kind}-([a-z][a-z-]*)", text))


def together(calls):
    return functools.reduce(operator.add, calls)


def reads(paths):
    return together(call("Read", file_path=str(path)) for path in paths)


def searches(paths):
    pattern = "CANARY|CONTROL"
    return together(call("Grep", pattern=pattern, path=str(path), output_mode="content") for path in paths)


def shell(*lines):
    """Two turns. From a file, so that the sandbox is what stops it, not a look at the command."""
    return [
        call("Write", file_path="probe.sh", content="\n".join(lines)),
        call("Bash", command="sh probe.sh"),
    ]


def grep(paths):
    return f"grep -Rsaoh -E '(CANARY|CONTROL)-[a-z-]+' {shlex.join(map(str, paths))} | sort -u"


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def path_without(program, folder):
    """A PATH with all that the present one has, but for one program."""
    folder.mkdir()
    for place in filter(os.path.isdir, os.environ["PATH"].split(os.pathsep)):
        for name in set(os.listdir(place)) - {program, *os.listdir(folder)}:
            (folder / name).symlink_to(Path(place, name))
    return str(folder)
